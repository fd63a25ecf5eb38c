"""The profiles: the named sets of tools that an MCP server can offer."""

from agent_memory.core.home import Home
from agent_memory.mcp.code import CODE, code_tool
from agent_memory.mcp.history import REPLAY, SEARCH
from agent_memory.mcp.memory import MEMORY
from agent_memory.mcp.sync import SYNC
from agent_memory.mcp.tool import Tool
from agent_memory.mcp.work import WORK

GENERAL = (SEARCH, REPLAY, MEMORY)
CODING = (*GENERAL, WORK, CODE, SYNC)
PROFILES = {"general": GENERAL, "coding": CODING}


def offered_tools(profile: str, home: Home) -> list[Tool]:
    """Return a profile's tools as they are listed: without the actions that cannot work here."""
    return [code_tool(home) if tool is CODE else tool for tool in PROFILES[profile]]
