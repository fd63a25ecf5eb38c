"""The profiles: the named sets of tools that an MCP server can offer."""

from agent_memory.code.codegraph.program import find_program
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.mcp.definitions import (
    CODE,
    CODE_WITHOUT_CODEGRAPH,
    MEMORY,
    REPLAY,
    SEARCH,
    SYNC,
    WORK,
)
from agent_memory.mcp.tool import Tool

GENERAL = (SEARCH, REPLAY, MEMORY)
CODING = (*GENERAL, WORK, CODE, SYNC)
PROFILES = {"general": GENERAL, "coding": CODING}


def offered_tools(profile: str, home: Home) -> list[Tool]:
    """Return a profile's tools as they are listed: without the actions that cannot work here."""
    return [_code_tool(home) if tool is CODE else tool for tool in PROFILES[profile]]


def _code_tool(home: Home) -> Tool:
    """Return the tool to list. It has `expand` and `affected` only if codegraph is installed."""
    try:
        find_program(load_config(home.config).code)
    except UserError:  # or the config is invalid, which each call will say
        return CODE_WITHOUT_CODEGRAPH
    return CODE
