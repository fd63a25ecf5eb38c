"""An agent's sandbox, which hides processes and keeps the store read-only, stops no reading."""

import io
import os
import shutil
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner

from agent_memory.app.transfer import export_to_stream
from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.cli.main import app
from agent_memory.core.home import Home
from agent_memory.mcp.dispatcher import ToolDispatcher
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.tool import ToolCall
from agent_memory.runtime import processes
from agent_memory.runtime.call_context import CallContexts
from sinks.errors import StoreError
from tests.sandbox import read_only
from tests.support import Conversation, call_tool, configure, ingest, owner_store

NOTE = "/memories/style.md"


@pytest.fixture
def on_a_mac(monkeypatch):
    """Look up processes as on macOS."""
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))


@pytest.fixture
def stored(home, monkeypatch):
    monkeypatch.chdir(home)
    Conversation(home, "one", home).say("Why did the zeppelin leak?")
    ingest()
    call_tool("memory", command="create", path=NOTE, file_text="Indent with tabs.")


def assert_tools_read():
    assert "leak" in call_tool("search", query="zeppelin")
    assert "Indent with tabs" in call_tool("memory", command="view", path=NOTE)


def test_a_program_is_known_though_its_path_has_spaces(on_a_mac, monkeypatch):
    program = "/Users/dev/Library/Application Support/Claude/claude.app/Contents/MacOS/claude"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [program, "-c", "echo; read _"]
    with subprocess.Popen(command, executable=shutil.which("bash"), **pipes) as agent:
        agent.stdout.readline()
        monkeypatch.setattr(os, "getppid", lambda: agent.pid)
        assert processes.AgentProcess().words == command
        assert processes.AgentProcess().runs(["claude"])
    assert processes.AgentProcess().words == [""]


@pytest.mark.parametrize("error", [psutil.AccessDenied(), PermissionError()])
def test_tools_work_when_no_process_may_be_looked_up(stored, on_a_mac, monkeypatch, error):
    def deny(*_, **__):
        raise error

    monkeypatch.setattr(psutil, "Process", deny)
    assert not processes.AgentProcess().runs(["claude"])
    assert_tools_read()


@pytest.mark.parametrize("config", ["", '[privacy]\nsealed_projects = ["example.com/client/*"]'])
@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_a_read_only_store_can_be_searched_and_viewed(stored, home, config, is_open_elsewhere):
    configure(config)
    CallContexts(str(Home().folder), "search", {"query": "zeppelin"}).record("codex:a", str(home))
    with owner_store() as other:
        if is_open_elsewhere:
            with other.reading(), other.knowledge.reading():
                assert os.path.exists(f"{Home().history}-wal")
        with read_only(Home().folder):
            assert_tools_read()
            for command, text in (
                (["search", "zeppelin"], "leak"),
                (["replay", "claude-code:one"], "leak"),
                (["memory", "show", NOTE], "tabs"),
                (["status"], "claude-code"),
            ):
                assert text in CliRunner().invoke(app, command, catch_exceptions=False).output


@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_a_read_only_store_can_be_exported_and_backed_up(stored, tmp_path, is_open_elsewhere):
    def invoke(*command):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    expected = invoke("export")
    with owner_store() as other:
        if is_open_elsewhere:
            with other.reading(), other.knowledge.reading():
                assert os.path.exists(f"{Home().history}-wal")
        with read_only(Home().folder):
            assert invoke("export") == expected
            invoke("backup", str(tmp_path / "copy.db"))
    assert b"Indent with tabs" in (tmp_path / "copy.knowledge.db").read_bytes()


def test_an_idle_read_only_store_is_not_taken_for_a_damaged_one(stored):
    with read_only(Home().folder):
        assert list(damaged_files(Home())) == []


def test_an_export_that_cannot_follow_a_writer_says_so(stored, home):
    class Interrupting(io.BytesIO):
        def writelines(self, lines):
            sandbox.close()
            Conversation(home, "two", home).say("The blimp is patched.")
            ingest()
            super().writelines(lines)

    with owner_store() as store, ExitStack() as sandbox:
        sandbox.enter_context(read_only(Home().folder))
        with pytest.raises(StoreError, match="changed while it was being read"):
            export_to_stream(store, Interrupting())


def test_a_server_that_may_only_read_refuses_writes_and_sees_later_ones(stored, home):
    with owner_store() as store:
        dispatcher = ToolDispatcher(store, None, CODING)

        def call(tool, **arguments):
            with read_only(Home().folder):
                reply = dispatcher.call(ToolCall(tool, arguments))
            return reply.text

        assert "sandbox" in call("memory", command="create", path="/memories/a.md", file_text="A")
        Conversation(home, "two", home).say("The blimp is patched.")
        ingest()
        call_tool("memory", command="create", path="/memories/b.md", file_text="Use helium.")
        assert "patched" in call("search", query="blimp")
        assert "helium" in call("memory", command="view", path="/memories/b.md")
