"""Each real agent resumes a session that `restore` wrote, and its model is given all of it."""

import json
from pathlib import Path
from uuid import uuid4

from tests.agents.checks import with_agents
from tests.agents.conversations import assert_paired, conversation
from tests.agents.drivers import DRIVERS, ClaudeCode, Codex
from tests.agents.machine import texts
from tests.agents.model import Exchange
from tests.agents.protocols import Reply
from tests.support import Conversation, app_line, contents, ingest, search

SUMMARY = "This session is being continued from a previous conversation. We chose walnut."
# What the model must be given, in this order: the kind of each item, and some of its text.
EARLIER = [
    ("user", "Why is the total wrong?"),
    ("assistant", "I will look."),
    ("call", "cat prices.txt"),
    ("result", "apple 1.10"),
    ("call", "round(total)"),
    ("result", "No such line"),
    ("assistant", "quoted-ticket"),
    ("assistant", "orphan-output"),
    ("call", "sleep 1000"),
    ("result", "No result of this call is stored"),
    ("assistant", "Rounding came first."),
]
FORKS = {  # each is followed by a session's id and a prompt
    "claude-code": ("claude", "-p", "--fork-session", "--resume"),
    "codex": ("codex", "exec", "fork"),
}


def store_origin(machine):
    """Store another agent's session, with a compaction and calls of every sort. Return its id."""
    edit = {"file_path": "a.py", "old_string": "total", "new_string": "round(total)"}

    def call(id, tool, arguments):
        return {"kind": "tool_call", "id": id, "tool": tool, "arguments": arguments}

    turns = [
        {"text": "A prompt from before the compaction."},
        {"kind": "assistant", "text": "A reply from before the compaction."},
        {"kind": "context", "text": SUMMARY},
        {"text": "Why is the total wrong?"},
        {"kind": "assistant", "text": "I will look."},
        call("1", "Bash", {"command": "cat prices.txt"}),
        {"kind": "tool_result", "call": "1", "text": "apple 1.10"},
        call("2", "Edit", edit),
        {"kind": "tool_result", "call": "2", "text": "No such line", "failed": True},
        call("3", "lookup", {"ticket": "quoted-ticket"}),
        {"kind": "tool_result", "call": "9", "text": "orphan-output"},
        call("4", "Bash", {"command": "sleep 1000"}),
        {"kind": "assistant", "text": "Rounding came first."},
    ]
    lines = [app_line(f"turn-{n}", cwd=str(machine.project)) | turn for n, turn in enumerate(turns)]
    machine.run(machine.program, "record", stdin="\n".join(map(json.dumps, lines)))
    return "support-bot:123"


def restore(machine, *arguments):
    return json.loads(machine.agent_memory("restore", *arguments, "--json"))


def assert_given(exchange, expected):
    """Assert that the first request holds these items in order, then the prompt, validly paired."""
    items = conversation(exchange.documents[0])
    assert_paired(items)
    remaining = iter(items)
    for kind, text in [*expected, ("user", exchange.prompt)]:
        found = any(item.kind == kind and text in item.text for item in remaining)
        assert found, (kind, text, [(item.kind, item.text[-200:]) for item in items])


def assert_extended(before, after, exchange):
    """Assert that a session has its earlier turns as they were, and then only this exchange."""
    assert after["turns"][: len(before["turns"])] == before["turns"]
    new = {"turns": after["turns"][len(before["turns"]) :]}
    assert texts(new, "user", "assistant") == [exchange.prompt, exchange.answer]


@with_agents(*DRIVERS)
def test_an_agent_resumes_anothers_session_and_then_its_own_deleted_one(agent, machine):
    origin = store_origin(machine)
    copy = restore(machine, origin, "--to", agent.runtime)
    ingest()
    written = contents()[copy["session"]]
    assert written["parent"] == origin

    first = agent.ask(
        "Check it.",
        agent.shell("expr 40000 + 321"),
        options=agent.allow_shell,
        session=copy["native_id"],
    )
    assert_given(first, EARLIER)
    assert "We chose walnut." in first.requests[0]
    assert "A reply from before" not in first.last_request  # Copilot keeps the prompts
    ingest()
    continued = contents()[copy["session"]]
    assert_extended(written, continued, first)

    agent.delete(copy["native_id"], Path(copy["path"]))
    assert restore(machine, copy["session"])["session"] == copy["session"]
    assert ingest().turns == 0
    second = agent.ask("And now?", session=copy["native_id"])
    own = [("user", first.prompt), ("call", "expr 40000"), ("result", "40321")]
    assert_given(second, [*EARLIER, *own, ("assistant", first.answer)])
    ingest()
    assert_extended(continued, contents()[copy["session"]], second)


@with_agents(*DRIVERS)
def test_an_agent_resumes_a_session_that_ended_within_parallel_calls(agent, machine):
    talk = Conversation(machine.home, str(uuid4()), machine.project).say("Build both.")
    for id in ("one", "two"):
        use = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": f"make {id}"}}
        talk.record("assistant", [use])
    talk.record("user", [{"type": "tool_result", "tool_use_id": "two", "content": ""}])
    ingest()
    talk.path.unlink()
    copy = restore(machine, talk.name, "--to", agent.runtime)
    exchange = agent.ask("Go on.", session=copy["native_id"])
    calls = [("call", "make one"), ("call", "make two"), ("result", "No result"), ("result", "")]
    assert_given(exchange, [("user", "Build both."), *calls])


@with_agents(ClaudeCode, Codex)
def test_an_agents_own_fork_of_a_restored_session_shares_its_turns(agent, machine):
    origin = store_origin(machine)
    copy = restore(machine, origin, "--to", agent.runtime)
    exchange = Exchange("Branch off.", "Branched.", [Reply("Branched.")])
    machine.model.exchange = exchange
    machine.run(*FORKS[agent.runtime], copy["native_id"], exchange.prompt)
    ingest()
    [fork] = [each for each in contents().values() if each["parent"] == copy["session"]]
    assert texts(fork, "user")[-2:] == ["Why is the total wrong?", exchange.prompt]
    assert [hit.session.name for hit in search("Rounding")] == [origin]


def test_a_session_goes_from_claude_code_to_codex_and_back(machine):
    claude, codex = ClaudeCode(machine), Codex(machine)
    began = claude.ask_to_run("expr 100 + 11")
    ingest()
    [origin] = contents()
    there = restore(machine, origin, "--to", "codex")
    went_on = codex.ask(
        "Go on.",
        codex.shell("expr 200 + 22"),
        options=codex.allow_shell,
        session=there["native_id"],
    )
    start = [("user", began.prompt), ("result", "111"), ("assistant", began.answer)]
    assert_given(went_on, [start[0], ("call", "exec_command"), *start[1:]])

    ingest()
    back = restore(machine, there["session"], "--to", "claude-code")
    ended = claude.ask("Finish.", session=back["native_id"])
    middle = [
        ("user", "Go on."),
        ("call", "Bash"),
        ("result", "222"),
        ("assistant", went_on.answer),
    ]
    assert_given(ended, [start[0], ("call", "Bash"), *start[1:], *middle])
    ingest()
    hits = json.loads(machine.agent_memory("search", began.answer, "--mode", "keyword", "--json"))
    assert [hit["session"] for hit in hits["hits"] if began.answer in hit["snippet"]] == [origin]
