"""The profiles: the named sets of tools that an MCP server can offer."""

from agent_memory.mcp.code import CODE
from agent_memory.mcp.history import REPLAY, SEARCH
from agent_memory.mcp.memory import MEMORY
from agent_memory.mcp.sync import SYNC
from agent_memory.mcp.work import WORK

GENERAL = (SEARCH, REPLAY, MEMORY)
CODING = (*GENERAL, WORK, CODE, SYNC)
PROFILES = {"general": GENERAL, "coding": CODING}
