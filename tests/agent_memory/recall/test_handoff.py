"""Tests what a handoff brief quotes, and that it keeps to its budget."""

import random

import pytest

from agent_memory.recall.handoff import MIN_TOKENS, brief
from agent_memory.recall.service import find
from pipeline.refs import QUOTATION_NOTICE, REF
from tests.sources.homes import AntigravityLog, ClaudeLog, CodexLog
from tests.support import (
    Conversation,
    call_tool,
    every_byte,
    ingest,
    owner_store,
    run,
    run_json,
    turns,
)


def brief_of(id, tokens):
    """Return a session's brief within a budget of tokens."""
    with owner_store() as opened, opened.reading() as history:
        session, _ = find(history, id)
        return brief(history, session, tokens)


def sections(text):
    """Return the lines of each section of a brief by its heading, with the refs removed."""
    parts = (part.partition(":\n") for part in text.split("\n\n")[1:-1])
    return {heading: REF.sub("", body).split("\n") for heading, _, body in parts}


def test_a_brief_says_what_was_asked_concluded_changed_and_run(home, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    talk = Conversation(home, "a").say("Round the totals.", "Let me look.")
    talk.call("Edit", {"file_path": "/home/dev/shop/cart.py"}, "Done.")
    talk.call("Edit", {"file_path": "/home/dev/shop/tax.py"}, "No match.", failed=True)
    talk.call("Bash", {"command": "ruff check"}, "All good")
    talk.call("Bash", {"command": "pytest"}, "..F\n1 failed, 2 passed\n", failed=True)
    talk.record("assistant", "Totals use cents now.\nOne test still fails.")
    talk.say("ok", "Anything else?", "Mend that test.")
    started = {"type": "tool_use", "id": "last", "name": "Bash", "input": {"command": "make"}}
    talk.record("assistant", [started])
    ingest()
    text = run("handoff", "a").stdout
    assert text.startswith(f"{QUOTATION_NOTICE}\nHandoff of claude-code:a: /home/dev/shop, branch")
    assert sections(text) == {
        "Asked (2 of 3)": [
            " 2026-03-02 09:00",
            "> Round the totals.",
            " 2026-03-02 09:00",
            "> Mend that test.",
        ],
        "Concluded": [
            " 2026-03-02 09:00",
            "> Totals use cents now.",
            "> One test still fails.",
            " 2026-03-02 09:00",
            "> Anything else?",
        ],
        "Files changed": [" 1 edit", "> cart.py"],
        "Last commands": [
            " succeeded",
            "> $ ruff check",
            " failed",
            "> $ pytest",
            "> ..F",
            "> 1 failed, 2 passed",
            " no result recorded",
            "> $ make",
        ],
    }
    assert "The last request has no reply." in text
    assert {ref[0] for ref in REF.finditer(text)} <= {turn["ref"] for turn in turns("a")}
    assert run_json("handoff", turns("a")[3]["ref"])["brief"] + "\n" == text


def test_results_that_arrive_out_of_order_go_with_their_own_commands(home):
    talk = Conversation(home, "a").say("Check it.")
    for id in ("slow", "quick"):
        talk.record(
            "assistant", [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}]
        )
    for id in ("quick", "slow"):
        talk.record("user", [{"type": "tool_result", "tool_use_id": id, "is_error": id == "slow"}])
    ingest()
    assert sections(brief_of("a", 500))["Last commands"] == [
        " failed",
        "> $ slow",
        " succeeded",
        "> $ quick",
    ]


def test_a_failure_is_quoted_from_above_the_agents_own_closing_lines(home):
    output = "Compiling\nLinking\nld: no main\n\nStop.\nExit Code: 2\nProcess Group PGID: 7"
    Conversation(home, "a").say("Build.").call("Bash", {"command": "make"}, output, failed=True)
    ingest()
    assert sections(brief_of("a", 1500))["Last commands"][1:3] == ["> $ make", "> ld: no main"]


def test_a_scripts_output_is_not_put_down_to_one_of_its_commands(home):
    log = CodexLog(home)
    script = {"call_id": "c1", "name": "exec", "input": "run(both)"}
    log.append(*log.header(history_mode="paginated"), log.user("Check."))
    log.append(log.record("response_item", type="custom_tool_call", **script))
    for command, code in (("false", 1), ("echo fine", 0)):
        item = {"type": "CommandExecution", "command": command, "exit_code": code}
        log.append(log.event("item_completed", item=item))
    output = {"call_id": "c1", "output": "fine"}
    log.append(log.record("response_item", type="custom_tool_call_output", **output))
    ingest()
    assert sections(brief_of("s1", 500))["Last commands"] == [
        " failed",
        "> $ false",
        " succeeded",
        "> $ echo fine",
    ]


def test_a_command_that_was_only_started_is_shown_as_in_the_background(home):
    arguments = {"command": "make", "run_in_background": True}
    Conversation(home, "a").say("Build.").call("Bash", arguments, "Running with ID b1")
    ingest()
    assert "> $ make &" in sections(brief_of("a", 500))["Last commands"]


def test_a_background_command_has_the_outcome_that_comes_later(home):
    log, task = AntigravityLog(home), "s1/task-1"
    log.append(log.user("Build."), log.call("run_command", {"CommandLine": "make"}))
    started = f"Tool is running as a background task with task id: {task}"
    log.append(log.step("MODEL", "GENERIC", started, status="RUNNING"))
    ingest()
    assert sections(brief_of("s1", 500))["Last commands"][0] == " no result recorded"
    ended = f"<SYSTEM_MESSAGE>\n[Message] sender={task} content=Command exited with code 2."
    log.append(log.step("SYSTEM", "SYSTEM_MESSAGE", ended))
    ingest()
    assert sections(brief_of("s1", 500))["Last commands"][0] == " failed"


def test_a_subagent_was_asked_its_task_even_where_that_is_context(home):
    log, parent = AntigravityLog(home), "a6700000-0000-4000-8000-000000000001"
    task = f"<SYSTEM_MESSAGE>\n[Message] sender={parent} content=Count the herons."
    log.append(log.step("SYSTEM", "SYSTEM_MESSAGE", task), log.assistant("Nine."))
    ingest()
    assert sections(brief_of("s1", 500))["Asked"][1:] == ["> Count the herons."]


def test_a_long_message_keeps_its_end_and_thanks_do_not_displace_it(home):
    asked, told = "A log:\n" + "line\n" * 9000 + "Why?", "So. " * 9000 + "It is the disk."
    Conversation(home, "a").say(asked, told, "Thanks!", "You are welcome.")
    ingest()
    text = brief_of("a", 1500)
    assert all(part in text for part in ("A log:", "Why?", "It is the disk."))
    assert "welcome" not in text


def test_praise_that_led_to_more_work_hides_no_conclusion(home):
    talk = Conversation(home, "a").say("Plan it.", "Use cents.", "Great")
    talk.call("Bash", {"command": "make"}, "Built.").record("assistant", "Cents are in.")
    ingest()
    assert "Cents are in." in brief_of("a", 500)


def test_what_was_rewound_is_left_out(home):
    log = ClaudeLog(home)
    log.append(log.user("Start."), log.assistant("Started."))
    fork_point = log.last
    log.append(log.user("Use floats."), log.call("Write", {"file_path": "floats.py"}))
    log.last = fork_point
    log.append(log.user("Use cents."))
    ingest()
    assert "floats" not in brief_of("s1", 500)
    assert "Use cents." in brief_of("s1", 500)


def test_a_brief_of_a_40_mb_session_stays_within_its_budget(home):
    rng = random.Random(0)
    talk = Conversation(home, "big", "/home/" + "深" * 80).say("First of all, " + "计划\n" * 5000)
    while talk.path.stat().st_size < 40e6:
        number = rng.randrange(10**6)
        talk.say(f"Step {number}. " + "\x1b\n" * rng.randrange(500))
        talk.call("Write", {"file_path": f"src/{'é' * rng.randrange(200)}{number}.py"}, "Done.")
        output = "a line of output\n" * rng.randrange(10_000) + "x" * 2000
        talk.call("Bash", {"command": f"make {number} " * 100}, output, failed=number % 2 == 0)
        talk.record("assistant", f"Did {number}. " + "🙂 " * rng.randrange(3000))
    ingest()
    for tokens in [MIN_TOKENS, *(rng.randrange(MIN_TOKENS, 3000) for _ in range(20)), 50_000]:
        text = brief_of("big", tokens)
        assert 0.6 * tokens < len(f"{text}\n".encode()) / 4 <= tokens
        assert f"Step {number}." in text
        assert f"Did {number}." in text
    text = run("handoff", "big").stdout
    assert len(text.encode()) <= 4 * 1500
    assert len(sections(text)) == 4
    assert "First of all" in text
    assert "\x1b" not in text


def test_a_budget_too_small_for_a_brief_is_refused():
    assert run("handoff", "a", "--max-tokens", "10", check=False).returncode == 2


@pytest.mark.parametrize("way", ["command", "prompt"])
def test_a_brief_that_reaches_another_session_does_not_outlive_its_source(home, way):
    Conversation(home, "old").say("Remember the word nightjar.", "Noted.")
    ingest()
    text = call_tool("replay", id="old", handoff=True)
    assert "nightjar" in text
    new = Conversation(home, "new")
    if way == "command":
        new.say("Carry on.").call(
            "Bash", {"command": "agent-memory handoff old | tail -n+2"}, text[60:]
        )
    else:
        new.say(f"Carry on.\n{text}\nAnd be quick.")
    ingest()
    run("forget", "old", "--yes")
    assert b"nightjar" not in every_byte()
    assert turns("new")[0]["text"].startswith("Carry on.")
    assert turns("new")[0]["text"].endswith("And be quick." if way == "prompt" else ".")
