"""Fixtures for memory: an agent with the MCP tool, the person, and a project."""

from contextlib import ExitStack

import pytest

from agent_memory.mcp.dispatcher import ToolDispatcher
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.tool import ToolCall
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.support import git, owner_store


class Agent:
    """One Codex session with its own MCP server. Calling it runs a `memory` command."""

    def __init__(self, store, session):
        self._dispatcher = ToolDispatcher(store, "codex", CODING)
        self._meta = {"threadId": session}

    def tool(self, name, /, refused=False, **arguments):
        """Call a tool, check whether it was refused, and return its text."""
        call = ToolCall(name, arguments, meta=self._meta)
        result = self._dispatcher.call(call)
        assert result.is_error == refused, result.text
        return result.text

    def __call__(self, command, path=None, **arguments):
        return self.tool("memory", command=command, path=path, **arguments)

    def create(self, path, text, **more):
        return self("create", path, file_text=text, **more)


@pytest.fixture
def start_agent():
    """A function that starts an `Agent` with a session id."""
    with ExitStack() as stack:
        yield lambda session: Agent(stack.enter_context(owner_store()), session)


@pytest.fixture
def agent(start_agent, shop):
    """An `Agent` that works in the shop project."""
    return start_agent("one")


@pytest.fixture
def person():
    """The memories, as the person may change them."""
    with owner_store() as store:
        yield Memories(store, Caller())


@pytest.fixture
def shop(home, monkeypatch):
    """A clone, whose memories are in /memories/projects/example.com_acme_shop."""
    git("init", "-q", "shop")
    git("-C", "shop", "remote", "add", "origin", "git@example.com:acme/shop.git")
    monkeypatch.chdir(home / "shop")
    return home / "shop"
