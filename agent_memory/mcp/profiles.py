"""The sets of tools that a server can offer."""

from agent_memory.mcp.history import REPLAY, SEARCH
from agent_memory.mcp.memory import MEMORY

GENERAL = (SEARCH, REPLAY, MEMORY)
CODING = (*GENERAL,)
PROFILES = {"general": GENERAL, "coding": CODING}
