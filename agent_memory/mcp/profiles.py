"""The sets of tools that a server can offer."""

from agent_memory.mcp.history import REPLAY, SEARCH
from agent_memory.mcp.memory import MEMORY
from agent_memory.mcp.sync import SYNC

GENERAL = (SEARCH, REPLAY, MEMORY)
CODING = (*GENERAL, SYNC)
PROFILES = {"general": GENERAL, "coding": CODING}
