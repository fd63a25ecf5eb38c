"""The `work` command and the `work` tool."""

import json

import pytest
from click.testing import CliRunner

from agent_memory.cli.agents import mcp
from agent_memory.cli.work import work
from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.mcp import main, server
from agent_memory.mcp.definitions import WORK
from agent_memory.mcp.instructions import INSTRUCTIONS, WORK_INSTRUCTIONS
from agent_memory.mcp.profiles import PROFILES
from tests.support import call_tool, configure, run


@pytest.fixture(autouse=True)
def _in_a_project(home, monkeypatch):
    monkeypatch.chdir(home)


def run_work(*arguments):
    """Run `agent-memory work`, and return its output."""
    return CliRunner().invoke(work, arguments, catch_exceptions=False).stdout


def run_work_json(*arguments):
    """Run `agent-memory work --json`, and return the result."""
    return json.loads(run_work(*arguments, "--json"))


def test_a_script_works_through_a_task_and_a_person_reads_what_happened():
    later = '{"id": "fill", "title": "Fill it", "after": ["1"]}'
    id = run_work_json(
        "create_task", "--title", "Store cents", "--step", "[db] Add", "--step", later
    )["task"]["id"]
    run_work("claim_task", id, "--agent-id", "bot")
    run_work("--agent-id", "bot", "start_iteration", "--step", "1")
    run_work(
        "checkpoint-iteration", "--agent-id", "bot", "--summary", "Added", "--outcome", "completed"
    )
    assert run_work().splitlines()[1].split() == [
        id,
        "in_progress",
        "normal",
        "1/2",
        "bot",
        "Store",
        "cents",
    ]
    history = run_work("show_task", id[:10])
    assert all(part in history for part in ("> [x] 1. [db] Add", "> Added", "claim_task by bot"))


def test_dependencies_are_set_and_cleared_by_flags():
    a, b, c = (run_work_json("create_task", "--title", title)["task"]["id"] for title in "abc")
    assert run_work_json("update_plan", c, "--depends-on", f"{a},{b}")["task"][
        "depends_on"
    ] == sorted([a, b])
    assert len(run_work_json("update_plan", c, "--priority", "low")["task"]["depends_on"]) == 2
    assert run_work_json("update_plan", c, "--depends-on", "")["task"]["depends_on"] == []


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["finish"], "unknown_action"),
        (["create_task"], "missing_field"),
        (["heartbeat", "--x"], "unknown_field"),
    ],
)
def test_wrong_usage_is_a_typed_error_on_stdout(arguments, code):
    done = run("work", *arguments, "--json", check=False)
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"], bool(error["allowed"])) == (1, code, True)


def test_a_flag_beats_a_variable_which_beats_the_config(monkeypatch):
    def choices(*flags):
        CliRunner().invoke(mcp, flags, catch_exceptions=False)
        return served.pop()

    def owner(*flags):
        id = run_work_json("create_task", "--title", "T")["task"]["id"]
        return run_work_json("claim_task", id, *flags)["task"]["lease"]["owner"]

    served = []
    monkeypatch.setattr(
        main, "serve", lambda _, runtime, profile, __: served.append((runtime, profile))
    )
    assert choices() == (None, "coding")
    configure("mcp = {profile = 'general', runtime = 'codex'}\nwork.agent_id = 'config'")
    assert (choices(), owner()) == (("codex", "general"), "config")
    for name, value in {"PROFILE": "coding", "RUNTIME": "grok", "AGENT_ID": "variable"}.items():
        monkeypatch.setenv(f"AGENT_MEMORY_{name}", value)
    assert (choices(), owner()) == (("grok", "coding"), "variable")
    assert choices("--runtime", "devin", "--profile", "general") == ("devin", "general")
    assert owner("--agent-id", "flag") == "flag"
    assert [tool.name for tool in PROFILES["general"]] == ["search", "replay", "memory"]


def test_the_tool_and_the_instructions_are_short_and_teach_resume_work():
    assert (
        size(server.tool_definition(WORK).model_dump_json(exclude_none=True))
        <= 750 * BYTES_PER_TOKEN
    )
    instructions = INSTRUCTIONS + WORK_INSTRUCTIONS
    assert len(instructions) <= 2048  # all that Claude Code has always kept
    assert all("resume_work first" in text for text in (WORK.description, instructions))


@pytest.mark.parametrize("action", ["end_session", "finish", ["claim_task"]])
def test_the_tool_names_the_actions_that_there_are(action):
    assert call_tool("work", action=action).startswith("unknown_action: No action")


def test_two_servers_that_know_no_session_do_not_share_a_lease():
    id = run_work_json("create_task", "--title", "T")["task"]["id"]
    assert call_tool("work", action="claim_task", task=id, title="", steps=[]).startswith("Claimed")
    assert call_tool("work", action="start_iteration", task=id).startswith("lease_conflict: ")


def test_the_tools_readings_are_bounded(task_store, home):
    worker = task_store.worker(project=str(home))
    with task_store.store.knowledge.writing():
        ids = [worker.create("語" * 200) for _ in range(30)]
        worker("claim_task", ids[0])
        for _ in range(10):
            worker.attempt("partial", "語" * 4000)
    board = call_tool("work", action="list_tasks")
    history = call_tool("work", action="show_task", task=ids[0])
    assert max(size(board), size(history)) <= 3000 * BYTES_PER_TOKEN
    assert board.endswith(f"more: offset={board.count('> task_')}")
    assert "iteration 10 partial" in history
