"""Editors that start the MCP server in the home folder, and agents' shells."""

import json
import os

import pytest
from mcp import Client, StdioServerParameters, types

from agent_memory.connect.detect import calling_agent
from agent_memory.core.home import Home
from agent_memory.mcp.dispatcher import SessionTools
from agent_memory.mcp.main import enter_workspace
from agent_memory.mcp.server import build_server
from tests.support import git, run

pytestmark = pytest.mark.anyio


@pytest.fixture
def workspace(home, monkeypatch):
    monkeypatch.chdir(home)
    (folder := home / "my café").mkdir()
    git("init", folder)
    git("-C", folder, "remote", "add", "origin", "git@example.com:acme/shop.git")
    return folder


async def assert_works_in_the_shop(client):
    async with client:
        reply = await client.call_tool("memory", {"command": "view", "path": "/memories"})
    assert "example.com_acme_shop" in reply.content[0].text


async def test_the_server_that_setup_gives_cursor_works_in_the_workspace(
    home, workspace, bare_path
):
    (home / ".cursor").mkdir()
    run("setup", "--yes", "--no-service")
    entry = json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"]["agent-memory"]
    arguments = [each.replace("${workspaceFolder}", str(workspace)) for each in entry["args"]]
    server = StdioServerParameters(command=entry["command"], args=arguments, env=dict(os.environ))
    await assert_works_in_the_shop(Client(server))


@pytest.mark.parametrize("named", ["${workspaceFolder}", "", None, "/no/such/folder"])
def test_a_workspace_that_is_no_folder_is_ignored(home, workspace, named):
    enter_workspace(named)
    assert home.samefile(".")


@pytest.mark.filterwarnings("ignore:.*roots")
async def test_a_server_in_the_home_folder_asks_the_client_for_its_roots(workspace):
    async def list_roots(_):
        folders = (workspace / "gone", workspace)
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in folders])

    server = build_server(SessionTools(Home(), "cursor", "coding"))
    await assert_works_in_the_shop(Client(server, list_roots_callback=list_roots, mode="legacy"))


def test_antigravitys_shell_is_an_agents(monkeypatch):
    monkeypatch.setenv("ANTIGRAVITY_AGENT", "1")
    assert calling_agent() == ("antigravity-cli", None)
    monkeypatch.setenv("ANTIGRAVITY_CONVERSATION_ID", "abc")
    assert calling_agent() == ("antigravity-cli", "antigravity-cli:abc")
