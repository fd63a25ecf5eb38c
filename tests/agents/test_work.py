"""Real agents claim, checkpoint and take over tasks."""

import json

import pytest

from agent_memory.core.home import Home
from tests.agents.checks import with_agents
from tests.agents.drivers import (
    ClaudeCode,
    Codex,
    CopilotCli,
    GeminiCli,
    Grok,
    OpenCode1,
    OpenCode2,
)
from tests.agents.protocols import Reply, call
from tests.support import configure, eventually

TITLE = "Store prices in cents"
NEXT = "Fill the new column from the old one"
CHECKPOINT_REQUEST = "say that nothing durable changed"
ALL_AGENTS = (ClaudeCode, Codex, Grok, CopilotCli, GeminiCli, OpenCode1, OpenCode2)


def work(machine, *arguments):
    """Run a `work` command, and return its parsed output."""
    return json.loads(machine.agent_memory("work", *arguments, "--json"))


def new_task(machine):
    """Create a task, and return its id."""
    return work(machine, "create_task", "--title", TITLE)["task"]["id"]


def work_calls(agent, *actions):
    """Return the replies with which the agent's model calls the `work` tool for each action."""
    return [call for each in actions for call in agent.use("work", **each)]


def task_events(machine, id):
    """Return the action and the agent of each of the task's events."""
    return [(e["action"], e["agent"]) for e in work(machine, "show_task", id)["events"]]


def has_expired(machine, id):
    return not work(machine, "show_task", id)["task"]["lease"]["live"]


def work_tool_options(agent):
    """Return the options that the agent needs to use the `work` tool without asking."""
    return ("--allow-tool=agent-memory",) if isinstance(agent, CopilotCli) else ()


def test_codex_finishes_what_a_killed_claude_code_began(machine):
    claude = ClaudeCode(machine)
    codex = Codex(machine)
    claude.set_up()
    codex.set_up()
    codex.wait_longer_for_servers()
    id = new_task(machine)
    began = work_calls(
        claude,
        {"action": "claim_task", "task": id},
        {"action": "start_iteration"},
        {"action": "checkpoint_iteration", "summary": "Added the column", "next_action": NEXT},
        {"action": "start_iteration"},
    )
    with pytest.raises(AssertionError):
        claude.ask("Begin.", *began, claude.shell("kill -9 $PPID"), options=claude.allow_shell)
    eventually(lambda: has_expired(machine, id))  # long before the lease would have run out

    exchange = codex.ask(
        "Carry on.", *work_calls(codex, {"action": "complete_task", "summary": "Filled"})
    )
    assert f"Completed {id}" in exchange.last_request, exchange.last_request[-2000:]
    assert all(part in exchange.requests[0] for part in (TITLE, NEXT, "has taken it over"))
    assert task_events(machine, id) == [
        ("create_task", None),
        ("claim_task", "claude-code"),
        ("start_iteration", "claude-code"),
        ("checkpoint_iteration", "claude-code"),
        ("start_iteration", "claude-code"),
        ("end_session", "claude-code"),
        ("take_over", "codex"),
        ("complete_task", "codex"),
    ]
    machine.agent_memory("ingest")
    first, second = work(machine, "show_task", id)["iterations"]
    assert "Added the column" in machine.agent_memory("replay", first["turns"]["last"], "--tools")
    assert second["outcome"] == "interrupted"


@with_agents(*ALL_AGENTS)
def test_a_session_takes_over_as_itself_and_its_end_completes_nothing(agent, machine):
    agent.set_up()
    id = new_task(machine)
    work(machine, "claim_task", id, "--lease-seconds", "1")
    eventually(lambda: has_expired(machine, id))
    attempt = [{"action": "start_iteration"}, {"action": "checkpoint_iteration", "summary": "Half"}]
    exchange = agent.ask(
        "Carry on.", *work_calls(agent, *attempt), options=work_tool_options(agent)
    )
    assert TITLE in exchange.requests[0]
    session = machine.wait_for_session(exchange)["id"]
    eventually(lambda: has_expired(machine, id))
    shown = work(machine, "show_task", id)
    assert [(e["action"], e["session"]) for e in shown["events"][2:5]] == [
        (action, session) for action in ("take_over", "start_iteration", "checkpoint_iteration")
    ]
    assert shown["task"]["status"] == "in_progress"
    assert not list(Home().folder.glob("stamps/*"))  # the server found each


@with_agents(ClaudeCode, Codex, Grok, CopilotCli, GeminiCli)
def test_a_session_is_asked_once_to_checkpoint_its_iteration(agent, machine):
    agent.set_up()
    began = [{"action": "claim_task", "task": new_task(machine)}, {"action": "start_iteration"}]
    early = Reply("That is all.")
    exchange = agent.ask(
        "Begin.", *work_calls(agent, *began), early, options=work_tool_options(agent)
    )
    assert [CHECKPOINT_REQUEST in request for request in exchange.requests[-2:]] == [False, True]


@with_agents(ClaudeCode, Codex)
def test_a_tool_call_that_outlasts_the_lease_does_not_lose_it(agent, machine):
    configure("[embedding]\nenabled = false\n[work]\nlease_seconds = 6\n")
    agent.set_up()
    id = new_task(machine)
    rival = f"sleep 8; {machine.program} work claim_task {id} --agent-id rival --json > rival.json"
    claim = work_calls(agent, {"action": "claim_task", "task": id})
    waits = []
    if isinstance(agent, Codex):
        waits.append(agent.shell("until [ -s rival.json ]; do sleep 1; done"))
    agent.ask("Test it.", *claim, agent.shell(rival), *waits, options=agent.allow_shell)
    rival_reply = json.loads((machine.project / "rival.json").read_text())
    assert rival_reply["error"]["code"] == "lease_conflict"


@with_agents(ClaudeCode)
def test_a_script_that_edits_files_and_holds_no_task_gets_its_answer_unchanged(agent, machine):
    agent.set_up()
    machine.environment["CLAUDE_CODE_ENTRYPOINT"] = "cli"  # as when a person's session runs it
    edits = [call("Write", file_path=str(machine.project / name), content="x") for name in "abc"]
    agent.ask("Write them.", *edits, options=("--allowedTools", "Write"))
    [record] = [json.loads(path.read_text()) for path in Home().folder.glob("given/*")]
    assert (len(record["edits"]), record.get("was_prompted")) == (2, None)
