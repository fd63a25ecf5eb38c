"""Which agent, and which of its sessions, has started this process."""

import os
from collections.abc import Mapping

from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.runtime.payload import text

UNKNOWN_AGENT = "agent"


def calling_agent() -> tuple[str | None, str | None]:
    """No agent means the person."""
    for agent in AGENTS.values():
        session = _session(agent, {})
        if session or any(map(os.environ.get, agent.shell_variables)):
            return agent.runtime, session
    return None, None


def mcp_client(runtime: str | None, meta: Mapping[str, object]) -> tuple[str, str | None]:
    """Never the person. `meta` is that of the tool call."""
    borrower = next((each for each in AGENTS.values() if each.server_session()), None)
    if agent := borrower or AGENTS.get(runtime or ""):
        return agent.runtime, _session(agent, meta)
    named, session = (None, None) if runtime else calling_agent()
    return runtime or named or UNKNOWN_AGENT, session


def _session(agent: Agent, meta: Mapping[str, object]) -> str | None:
    given = [meta.get(agent.session_meta), *map(os.environ.get, agent.session_variables)]
    native = next(filter(None, (text(each, 200) for each in given)), None)
    return native and f"{agent.runtime}:{native}"
