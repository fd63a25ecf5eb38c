"""Antigravity cases that its fixture does not cover."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from pipeline.kinds import COMPACTED
from sources import snapshot
from sources.antigravity import Antigravity
from sources.lines import MALFORMED, NOT_JSON
from tests.sources.homes import AntigravityLog, Log, damage, encode, replay, stored_sessions
from tests.support import eventually, ingest, search, turns, watching

BASE = ".gemini/antigravity-cli"
PARENT = "a6700000-0000-4000-8000-000000000001"
NINE_UTC = 1_772_442_000_000


class Steps(AntigravityLog):
    """An Antigravity log with helpers for commands and their results."""

    def run(self, *commands):
        calls = [{"name": "run_command", "args": {"CommandLine": each}} for each in commands]
        return self.assistant(tool_calls=calls)

    def result(self, text, **more):
        return self.step("MODEL", "GENERIC", text, **more)

    def message(self, sender, text):
        content = f"<SYSTEM_MESSAGE>\n[Message] sender={sender} content={text}\n</SYSTEM_MESSAGE>"
        return self.step("SYSTEM", "SYSTEM_MESSAGE", content)


def summaries(home):
    """Open Antigravity's database of conversation summaries, creating it if need be."""
    db = sqlite3.connect(home / BASE / "conversation_summaries.db", isolation_level=None)
    db.execute(
        """CREATE TABLE IF NOT EXISTS conversation_summaries (conversation_id PRIMARY KEY, title,
               workspace_uris, parent_conversation_id, nesting_depth)"""
    )
    return closing(db)


def add_summary(db, id, folder="/shop", title="", parent="", depth=0):
    row = (id, title, json.dumps([f"file://{folder}"]), parent, depth)
    db.execute("REPLACE INTO conversation_summaries VALUES (?, ?, ?, ?, ?)", row)


def stored_fields(*keys, id="s1"):
    """Return the named fields of a stored session."""
    return [stored_sessions()[id][key] for key in keys]


def test_a_row_that_is_written_late_reaches_a_watched_session(home):
    log = Steps(home)
    log.append(log.user("one"))
    with watching("--no-embed"), summaries(home) as db:
        assert stored_fields("cwd", "title") == [None, "one"]
        db.execute("PRAGMA journal_mode = WAL")
        add_summary(db, "s1", title="First")
        eventually(lambda: stored_fields("cwd", "project", "title") == ["/shop", "/shop", "First"])
        add_summary(db, "s1", title="Renamed")
        eventually(lambda: stored_fields("title") == ["Renamed"])


@pytest.mark.parametrize(
    ("prompts", "cwd"),
    [
        ([("one", 0, "/a"), ("two", 0, "/b"), ("one", 3600, "/c")], "/a"),
        ([("one", 0, "/a"), ("one", 5, "/b")], None),
        ([("one", 3600, "/a")], None),
    ],
)
def test_a_first_prompt_is_found_in_the_history_by_its_text_and_time(home, prompts, cwd):
    log = Steps(home)
    log.append(log.user("one"))
    ingest()
    for text, second, folder in prompts:
        line = {"display": text, "timestamp": NINE_UTC + 1000 * second, "workspace": folder}
        Log(home / BASE / "history.jsonl").append(line)
    ingest()
    assert stored_fields("cwd") == [cwd]


def test_the_summaries_outrank_the_history(home):
    log = Steps(home)
    log.append(log.user("one"))
    Log(home / BASE / "history.jsonl").append({"conversationId": "s1", "workspace": "/other"})
    with summaries(home) as db:
        add_summary(db, "s1")
    ingest()
    assert stored_fields("cwd") == ["/shop"]


def test_a_locked_database_holds_back_no_turn_and_is_tried_again(home, monkeypatch):
    monkeypatch.setattr(snapshot, "BUSY_SECONDS", 0)
    log = Steps(home)
    log.append(log.user("one"))
    with summaries(home) as db:
        add_summary(db, "s1")
        db.execute("BEGIN EXCLUSIVE")
        [(path, error)] = ingest().failures
    assert path.endswith("conversation_summaries.db")
    assert "locked" in error
    assert stored_fields("cwd", "turns") == [None, [["user", "one"]]]
    assert replay() == ["one"]
    assert stored_fields("cwd") == ["/shop"]


def test_the_full_transcript_mends_a_shortened_turn_for_good(home):
    short, full = Steps(home, name="transcript"), Steps(home)
    text = "start " * 400 + "middle " + "end " * 400 + "stop"
    short.append(short.user(text.replace("middle", "<truncated>")), short.assistant("two"))
    ingest()
    refs = [turn["ref"] for turn in turns("s1")]
    full.append(b"")
    assert "<truncated>" in replay()[0]
    full.append(full.user(text), full.assistant("two"))
    assert replay() == [text, "two"]
    assert [turn["ref"] for turn in turns("s1")] == refs
    full.path.unlink()
    assert replay() == [text, "two"]


def test_a_rewind_abandons_from_its_index_on_whether_or_not_a_step_had_it(home):
    log = Steps(home)
    log.append(log.user("a"), log.assistant("b"), log.user("c", index=4), log.assistant("d"))
    ingest()
    log.append(log.user("e", index=3), log.assistant("f"))
    assert replay() == ["a", "b", "~c", "~d", "e", "f"]
    log.append(log.user("a", index=0))
    assert replay() == ["~a", "~b", "~c", "~d", "~e", "~f", "a"]


def test_lines_written_twice_or_late_are_no_rewind(home):
    log = Steps(home)
    first = [log.user("a"), log.assistant("b")]
    log.append(*first, *first, log.user("d", index=3), log.assistant("c", index=2))
    assert replay() == ["a", "b", "d", "c"]


@pytest.mark.parametrize("kept", [0, 2])
def test_a_compaction_that_rewrites_the_file_abandons_nothing(home, kept):
    log = Steps(home)
    steps = [log.user("a"), log.assistant("b"), log.user("c"), log.assistant("d")]
    log.append(*steps)
    ingest()
    checkpoint = log.step("SYSTEM", "CHECKPOINT", "summary")
    log.path.write_bytes(encode(checkpoint, *steps[4 - kept :], log.user("e")))
    assert replay() == ["a", "b", "c", "d", "summary", COMPACTED, "e"]


def test_conversations_begun_in_one_second_share_no_turn(home):
    for id in ("s1", "s2"):
        log = Steps(home, id)
        log.append(log.user(f"task {id}"), log.assistant("kumquat"))
    ingest()
    assert len(search("kumquat")) == 2


@pytest.mark.parametrize(("depth", "relation"), [(0, "fork"), (1, "subagent")])
def test_the_summaries_may_name_a_parent(home, depth, relation):
    log = Steps(home)
    log.append(log.user("one"))
    with summaries(home) as db:
        add_summary(db, "s1", parent=PARENT, depth=depth)
    ingest()
    assert stored_fields("parent", "relation") == [PARENT, relation]


def test_only_an_opening_message_from_a_conversation_makes_a_subagent(home):
    child, other = Steps(home), Steps(home, "s2")
    child.append(child.message("system", "note"), child.message(PARENT, "task"))
    child.append(child.assistant("done"))
    other.append(other.message("system", "note"), other.user("one"), other.message(PARENT, "hi"))
    ingest()
    assert stored_fields("parent", "relation") == [PARENT, "subagent"]
    assert stored_fields("parent", "relation", id="s2") == [None, None]


@pytest.mark.parametrize(
    ("text", "more", "failed"),
    [
        ("Created At: now\n\n\t\tThe command failed with exit code: 1", {}, True),
        ("Command exited with code 127.", {}, True),
        ("No such file", {"status": "ERROR"}, True),
        ("Invalid call", {"source": "SYSTEM", "type": "ERROR_MESSAGE"}, True),
        ("Command exited with code 0.\nCommand exited with code 1.", {}, False),
    ],
)
def test_a_result_fails_by_its_status_or_its_exit_code(home, text, more, failed):
    log = Steps(home)
    log.append(log.user("one"), log.run("make"), log.result(text) | more)
    ingest()
    assert [(t["kind"], t["failed"]) for t in turns("s1")[2:]] == [("tool_result", failed)]


def test_our_own_output_is_known_by_order_and_when_it_ends_in_the_background(home):
    log, running = Steps(home), "running as a background task with task id: s1/task-3"
    log.append(log.run("never answered"), log.run("ls", "agent-memory search x"))
    ingest()
    log.append(log.result("a.py"), log.result(running, status="RUNNING"))
    ingest()
    log.append(log.assistant("wait"), log.message("s1/task-3", "k3f9_a8c2m0xq a quotation"))
    assert replay()[3:] == [
        "a.py",
        "[agent-memory result: no refs]",
        "wait",
        "[agent-memory result: k3f9_a8c2m0xq]",
    ]


def test_damage_costs_only_itself(home):
    log = Steps(home)
    mangled = log.assistant("a", tool_calls=[7, {"name": "list_dir"}])
    log.append(mangled, b'{"step_index": 1, "sou\n', log.user("b") | {"content": 7}, log.user("c"))
    assert replay() == ["a", "list_dir", "c"]
    assert damage() == {MALFORMED: 2, NOT_JSON: 1}


def test_a_conversation_can_be_resumed(home):
    Steps(home).append(b"")
    source = Antigravity(os.environ)
    assert list(map(source.resume, source.discover())) == [[["agy", "--conversation", "s1"]]]
