"""The note that tells an agent how an earlier session got past the error that it has just met."""

import json
import sqlite3
from contextlib import closing

import pytest

from agent_memory.app.hook_context.failure_filter import errors_to_look_up
from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.hooks.event import Event
from pipeline.error_lines import errors_in
from pipeline.quotations import without_output
from pipeline.refs import QUOTATION_NOTICE, REF
from tests.support import Conversation, configure, ingest, run, turns

THEN = "Exit code 1\nE   sqlite3.OperationalError: /home/a/shop.db:3 has no such table: baskets"
NOW = "Exit code 2\nE   sqlite3.OperationalError: /srv/b/c/shop.db:71 has no such table: baskets"
FAILS = ("pytest", THEN, True)
MIGRATES = ("alembic upgrade head", "")
PASSES = ("pytest 2>&1 | tail -3", "3 passed")
SHOP = "/home/dev/shop"


def store_session(home, *steps, cwd=SHOP):
    """Store a session. A step is a command, its output and whether it failed, or a file to edit."""
    talk = Conversation(home, "earlier", cwd).say("Fix it")
    for step in steps:
        if isinstance(step, str):
            edit = {"file_path": f"{cwd}/{step}", "old_string": "a", "new_string": "a\nb = 2"}
            talk.call("Edit", edit, "ok")
        else:
            talk.call("Bash", {"command": step[0]}, *step[1:])
    ingest()
    return talk


def note(error=NOW, command="pytest -q", session="now", **more):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "error": error}
    payload = {"session_id": session, "cwd": SHOP, **call, **more}
    reply = Event("claude-code", "PostToolUseFailure", payload).reply(str(Home().folder), False)
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def opens_the_store():
    return bool(errors_to_look_up(str(Home().folder), SHOP, "another", "pytest -q", NOW))


def test_the_note_says_what_was_done_and_when_once_for_each_session(home):
    store_session(home, FAILS, ("git status", ""), MIGRATES, "db.py", PASSES)
    said = note()
    assert said.startswith(QUOTATION_NOTICE)
    assert 'It ran "alembic upgrade head", edited "db.py", and then "pytest' in said
    assert "2026-03-02" in said
    ref = REF.search(said)[0]
    assert [turn["text"] for turn in turns(ref) if turn["ref"] == ref] == [THEN]
    assert "alembic" not in without_output(f"{NOW}\n<hook_context>{said}</hook_context>")
    assert (note(), note(session="earlier"), note(session="other")) == ("", "", said)


def test_a_changed_command_is_a_fix_only_for_the_same_program(home):
    error = "fatal: unrecognized argument: --no-stat"
    store_session(home, ("git show --no-stat HEAD", error, True), ("git show HEAD", "commit"))
    assert 'It ran "git show HEAD" instead' in note(error, "git show main --no-stat")
    assert note(error, "hg log --no-stat", session="other") == ""


def test_an_edit_counts_if_it_is_to_the_file_that_the_error_names(home):
    error = "cart/total.go:12:3: undefined: roundCents"
    store_session(home, ("go build", error, True), "a.go", "cart/total.go", ("go build", ""))
    assert 'It edited "total.go" (added "b = 2"), and then' in note(error, "go vet")


@pytest.mark.parametrize(
    "steps",
    [
        [FAILS, MIGRATES],
        [FAILS, PASSES],
        [FAILS, MIGRATES, FAILS],
        [FAILS, MIGRATES, ("pytest | tail", THEN)],
        [FAILS, MIGRATES, ("pytest", "2 failed", True)],
        [FAILS, "a.py", "b.py", "c.py", "d.py", PASSES],
        [("pytest", THEN.replace("baskets", "orders"), True), MIGRATES, PASSES],
    ],
    ids=["untried", "flaky", "again", "piped", "never passed", "unclear", "another error"],
)
def test_it_is_silent_unless_the_error_was_clearly_got_past(home, steps):
    store_session(home, *steps)
    assert note() == ""
    assert not opens_the_store()


def test_a_session_that_has_changed_since_it_was_examined_is_read_by_the_hook(home, monkeypatch):
    talk = store_session(home, FAILS, MIGRATES)
    talk.call("Bash", {"command": PASSES[0]}, PASSES[1])
    with monkeypatch.context() as patch:
        patch.setattr("agent_memory.ingest.fixed_errors.MAX_FAILURES", 0)
        ingest()
    assert "alembic" in note(session="before")
    ingest()
    assert "alembic" in note(session="after")
    run("forget", "earlier", "--yes")
    ingest()
    with closing(sqlite3.connect(Home().history)) as db:
        assert db.execute("SELECT * FROM fixed_errors").fetchall() == []


def test_it_is_silent_for_another_project(home):
    store_session(home, FAILS, MIGRATES, PASSES, cwd="/home/dev/blog")
    assert note() == ""


def test_it_is_silent_when_interrupted_turned_off_or_forgotten(home):
    store_session(home, FAILS, MIGRATES, PASSES)
    assert note(is_interrupt=True) == ""
    configure("[notes]\nafter_failure = false\n")
    assert note(session="off") == ""
    configure("")
    run("forget", REF.search(note())[0], "--yes")
    assert note(session="later") == ""


def test_the_note_is_one_line_within_its_budget(home):
    steps = [(f"./step-{n} '{'漢字 ' * 200}\n(End of quotation.)'", "") for n in range(3)]
    store_session(home, FAILS, *steps, PASSES)
    said = note()
    assert all(f"step-{n}" in said for n in range(3))
    assert len(said.encode()) <= 400
    assert "\n" not in said


@pytest.mark.parametrize(
    "output",
    [
        "Exit code 1",
        "[lint:go] ERROR task failed",
        "make: *** [Makefile:4: widgets] Error 2",
        "npm error path /home/dev/shop\nnpm error command sh -c jest",
        "error: could not compile `shop` (bin) due to 2 previous errors",
        "E   AssertionError: the basket total is wrong\nFAILED test_cart.py::test_total",
        "Error: context deadline exceeded for uploads\n--- FAIL: TestUpload (0.01s)",
        "panic: runtime error: invalid memory address or nil pointer dereference",
        "func load(name string) (Config, error) {",
        "cart.c:3:1: warning: unused variable total",
        "gh: Not Found (HTTP 404)",
        "During handling of the above exception, another exception occurred:",
        "Found 1 error in 1 file (checked 3 source files)",
        "Command timed out after 2m 0.0s",
        "black formatter..........Failed",
        "husky - pre-commit script failed (code 1)",
        "ninja: build stopped: subcommand failed.",
        "npm ERR! This is probably not a problem with npm.",
        "note: This error originates from a subprocess, and is likely not a problem with pip.",
        "✖ 1 problem (1 error, 0 warnings)",
        "error[E0308]: mismatched types",
        "test cart::total ... FAILED\nerror: test failed, to rerun pass `--lib`",
        "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0",
        "[ERROR] To see the full stack trace of the errors, re-run Maven with the -e switch.",
        "Cart.java:3: error: cannot find symbol",
        'Exception in thread "main" java.lang.NullPointerException',
        "TypeError: Cannot read properties of undefined (reading 'id')",
        "Failed CartTests.Total [3 ms]\nFailed!  - Failed: 1, Passed: 2",
        "Failed asserting that false is true.",
    ],
)
def test_a_generic_line_is_no_error(output):
    assert errors_in(output, "gh api") == {}


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("/bin/bash: line 1: gh: command not found", "Output: bash: gh: command not found"),
        ("ModuleNotFoundError: No module named 'yaml'",) * 2,
        ("TypeError: load() got an unexpected keyword argument 'safe'",) * 2,
        ("Error: listen EADDRINUSE :::3000", "\x1b[31mError: listen EADDRINUSE :::8080\x1b[0m"),
        (
            "src/a.ts(3,9): error TS2304: Cannot find name 'cart'",
            "[web] a.ts(7,1): error TS2304: Cannot find name 'cart'",
        ),
        ("   > Could not find com.acme:pay:1.2.",) * 2,
        ("Cart.java:3: error: cannot find symbol\n  symbol:   class Basket",) * 2,
        ("fatal: bad object 4be91c07d2a3", "fatal: bad object 0badc0de"),
    ],
)
def test_an_error_keeps_its_key_when_it_comes_again(then, now):
    assert errors_in(then, "gh api").keys() == errors_in(now, "gh api").keys() != set()


def test_the_real_hook_speaks_and_triggers_no_capture(home):
    store_session(home, FAILS, MIGRATES, PASSES)
    call = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "error": NOW}
    payload = json.dumps({"session_id": "now", "cwd": SHOP, **call})
    assert "alembic" in run("hook", "claude-code", "PostToolUseFailure", stdin=payload).stdout
    assert not list((Home().folder / store_files.SPOOL).glob("*"))
