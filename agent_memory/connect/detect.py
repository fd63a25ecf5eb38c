"""Detects which agent, and which of its sessions, started this process."""

import os
from collections.abc import Mapping

from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.runtime.payload import short_string

UNKNOWN_AGENT = "agent"


def calling_agent() -> tuple[str | None, str | None]:
    """Return the runtime and session whose shell runs this command, or two Nones for a person."""
    for agent in AGENTS.values():
        session = _session(agent, {})
        if session or any(map(os.environ.get, agent.shell_variables)):
            return agent.runtime, session
    return None, None


def mcp_client(runtime: str | None, meta: Mapping[str, object]) -> tuple[str, str | None]:
    """Return the runtime and session that is calling an MCP tool, which is never a person.

    `runtime` is the one that the server was set up for, and `meta` is the call's `_meta`.
    """
    started_by = next((each for each in AGENTS.values() if each.server_session()), None)
    if agent := started_by or AGENTS.get(runtime or ""):
        return agent.runtime, _session(agent, meta)
    detected, session = (None, None) if runtime else calling_agent()
    return runtime or detected or UNKNOWN_AGENT, session


def _session(agent: Agent, meta: Mapping[str, object]) -> str | None:
    candidates = [meta.get(agent.session_meta), *map(os.environ.get, agent.session_variables)]
    native_id = next(filter(None, (short_string(each, 200) for each in candidates)), None)
    return native_id and f"{agent.runtime}:{native_id}"
