"""The `doctor` command."""

import json
import os
import shutil
import subprocess

import pytest

from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from tests.support import COMMAND, Conversation, configure, eventually, run, tree

pytestmark = pytest.mark.usefixtures("bare_path")


def setup(*arguments):
    run("setup", "--yes", "--no-service", *arguments)


def findings(status, *runtimes):
    """Run `doctor`, and return the details of the checks with a status, by subject and name."""
    done = run("doctor", *runtimes, "--json", check=False)
    report = json.loads(done.stdout)
    has_failure = any(check["status"] == "failure" for check in report["checks"])
    assert (done.returncode, report["ok"]) == (has_failure, not has_failure)
    assert all(check["fix"] for check in report["checks"] if check["status"] != "ok")
    return {
        (c["subject"], c["name"]): c["detail"] for c in report["checks"] if c["status"] == status
    }


def test_after_setup_every_hook_and_server_works_and_no_trace_is_left(home, model):
    Conversation(home, "one", os.getcwd()).say("Earlier work.")
    setup(*AGENTS)
    before = tree(home)
    passed = findings("ok").keys()
    assert passed >= {(runtime, name) for runtime in AGENTS for name in ("hooks", "MCP server")}
    assert passed >= {("store", "open"), ("model", "embed")}
    assert tree(home) == before
    assert not {"spool", "given"} & {*os.listdir(Home().folder)}


def test_a_program_that_is_gone_fails_though_its_hooks_exit_0_and_the_fix_works(home):
    program = shutil.copy(COMMAND, home)
    subprocess.run([program, "setup", "--yes", "--no-service", "codex"], check=True)
    os.remove(program)
    failures = findings("failure")
    assert "its program is missing" in failures["codex", "hooks"]
    assert "No such file" in failures["codex", "MCP server"]
    assert "Run `agent-memory setup codex`." in run("doctor", check=False).stdout
    setup("codex")
    assert findings("failure") == {}


def test_wiring_that_leads_to_another_store_fails(home, monkeypatch, tmp_path):
    setup("grok")
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "other"))
    failures = findings("failure")
    assert failures.keys() == {("grok", "hooks"), ("grok", "MCP server")}
    assert all("another store" in detail for detail in failures.values())


def test_entries_that_have_gone_and_files_that_no_longer_parse_fail(home):
    setup("claude-code", "cursor")
    (home / ".claude/settings.json").write_text("{}")
    (home / ".cursor/mcp.json").write_text("{")
    failures = findings("failure")
    assert failures.keys() == {
        ("claude-code", "hooks"),
        ("claude-code", "allow list"),
        ("cursor", "settings"),
    }
    assert "line 1, column 2" in failures["cursor", "settings"]


def test_an_agent_that_is_not_connected_fails_if_it_is_named_or_none_is(home):
    (home / ".codex").mkdir()
    assert findings("failure").keys() == {("codex", "setup")}
    setup("grok", "--no-mcp")
    assert findings("warning").keys() >= {("codex", "setup"), ("grok", "MCP server")}
    assert findings("failure", "codex").keys() == {("codex", "setup")}


def test_a_wrong_config_a_damaged_store_and_a_broken_model_each_fail(home, model):
    setup("codex", "--no-mcp")
    Home().history.write_bytes(b"not a database" * 100)
    for graph in Home().models.rglob("model.onnx"):
        graph.unlink()  # a link to the one that other tests use
        graph.write_bytes(b"cut")
    configure("[notes]\nstrat = false")
    failures = findings("failure")
    assert failures.keys() == {
        ("config", "read"),
        ("store", "open"),
        ("model", "embed"),
        ("codex", "hooks"),
    }
    assert "notes.strat" in failures["codex", "hooks"]


def test_a_hooks_error_is_silent_to_the_agent_and_told_by_doctor():
    configure("[notes]\nsessions = 0")
    done = run("hook", "codex", "SessionStart", stdin='{"session_id": "a"}')
    assert (done.stdout, done.stderr) == ("", "")
    eventually(lambda: Home().log.exists() and "notes.sessions" in Home().log.read_text())
    assert "notes.sessions must be" in findings("warning")["hooks", "errors"]
