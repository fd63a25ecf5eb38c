"""`forget`, `redact --rescan` and `prune` remove what they say, from every byte, and no more."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from agent_memory.core.home import Home
from sinks.rows import ForgetRule
from sinks.sqlite import database, edits
from sinks.sqlite.database import connect
from sinks.sqlite.removal import forget
from tests.support import (
    START,
    Conversation,
    configure,
    contents,
    every_byte,
    ingest,
    run,
    run_json,
    search,
    snippets,
    turns,
)

# Alone in starting with their letters, so that the index cannot share a prefix and hide them.
WORDS = {"said": "xylograph", "thought": "yttrium", "printed": "zwieback", "title": "quokka"}


@pytest.fixture
def unwanted(home):
    """Write a session in `client` in April, among others that must survive, and return it."""
    for number in range(30):
        Conversation(home, f"keep{number}").say(*(f"ordinary talk {n} " * 30 for n in range(10)))
    talk = Conversation(home, "regret", "/home/dev/client", START + timedelta(days=40))
    talk.say("first", f"the {WORDS['said']} plan").think(WORDS["thought"])
    talk.call("Bash", {}, WORDS["printed"])
    talk.write({"type": "ai-title", "aiTitle": WORDS["title"]})
    return talk


def traces():
    """Return the keys of the WORDS that are still anywhere in the store's files."""
    held = every_byte()
    return {name for name, word in WORDS.items() if word[1:].encode() in held}


def read_everything_again(home):
    """Replace the agent's files with copies, so that a pass reads each from its start."""
    shutil.copytree(home / ".claude", home / "copy")
    shutil.rmtree(home / ".claude")
    (home / "copy").rename(home / ".claude")
    assert ingest().transcripts


@pytest.mark.parametrize(
    "what", [["regret"], ["--project", "client"], ["--since", "2026-04-01", "--until", "2026-04"]]
)
def test_forgotten_text_leaves_every_byte_and_does_not_return(home, unwanted, tmp_path, what):
    ingest()
    kept = {id: session for id, session in contents().items() if id != unwanted.name}
    run("export", tmp_path / "before.jsonl")
    shutil.copy(Home().history, Home().folder / "history.db.v1.backup")
    assert traces() == WORDS.keys()
    with closing(connect(Home().history)):  # as an MCP server would, it keeps the WAL in being
        assert run_json("forget", *what, "--yes")["turns"] == 5
        assert traces() == set()
    read_everything_again(home)
    run("import", tmp_path / "before.jsonl")
    assert traces() == set()
    assert contents() == kept


def test_a_turn_goes_with_its_copies_its_vectors_and_the_title(home, unwanted, model):
    for other in sorted(home.rglob("keep*.jsonl"))[2:]:  # which would be slow to embed
        other.unlink()
    fork = unwanted.fork("fork")
    run("ingest")
    assert run_json("forget", search(WORDS["said"])[0].ref, "--yes")["turns"] == 2
    unwanted.fork("later")
    read_everything_again(home)
    assert traces() == {"thought", "printed"}
    assert [turn["kind"] for turn in turns(fork.name)][:2] == ["user", "thinking"]
    with closing(connect(Home().history)) as db:
        assert (
            db.execute(
                "SELECT * FROM vectors WHERE turn NOT IN (SELECT turn FROM messages)"
            ).fetchall()
            == []
        )
        db.execute("INSERT INTO words (words) VALUES ('integrity-check')")
    assert search("the plan", "hybrid")


def test_one_tool_result_goes_and_its_block_mates_stay(unwanted):
    ingest()
    before = turns("regret")
    run("forget", before[-1]["ref"], "--yes")
    assert turns("regret") == before[:-1]
    assert "printed" not in traces()
    assert "may have been forgotten" in run("replay", before[-1]["ref"], check=False).stderr


def test_a_session_goes_with_its_subagents_and_leaves_what_a_fork_holds(home, unwanted):
    unwanted.fork("fork")
    helper = Conversation(home, "agent-helper", unwanted.cwd)
    helper.record("user", "delegated", sessionId="regret", isSidechain=True)
    ingest()
    assert "claude-code:fork holds copies of 5 turns" in run("forget", "regret", "--yes").stdout
    unwanted.say("said afterwards")
    ingest()
    assert search("delegated afterwards") == []
    assert [hit.session.native_id for hit in search(WORDS["said"])] == ["fork"]


def test_what_is_said_later_in_a_forgotten_project_or_open_range_is_captured(home, unwanted):
    ingest()
    run("forget", "--project", "client", "--yes")
    run("forget", "--since", "2026-03-15", "--yes")
    soon = datetime.now(UTC) + timedelta(seconds=1)
    Conversation(home, "new", unwanted.cwd, soon).say("fresh start")
    Conversation(home, "found-late", unwanted.cwd).say("fresh to us, but old")
    ingest()
    assert snippets("fresh") == ["fresh start"]


def test_a_preview_or_a_missing_yes_removes_nothing(unwanted):
    ingest()
    before = contents()
    assert "5 turns from 1 session" in run("forget", "regret", "--dry-run").stdout
    assert "add --yes" in run("forget", "regret", check=False).stderr
    assert "Name a ref, a session or a memory" in run("forget", "--yes", check=False).stderr
    assert "No captured project" in run("forget", "--project", "x", "--yes", check=False).stderr
    assert contents() == before


def test_a_removal_that_was_interrupted_shows_in_status_and_is_finished(unwanted):
    ingest()
    with closing(connect(Home().history)) as db:
        forget.forget(db, [ForgetRule(unwanted.name)])
    assert "said" in traces()
    assert run_json("status")["removal_unfinished"]
    run("forget")
    assert traces() == set()
    assert not run_json("status")["removal_unfinished"]


def test_a_rescan_applies_new_patterns_to_every_kind_of_turn(home, unwanted):
    ingest()
    refs = [turn["ref"] for turn in turns("regret")]
    configure(f"privacy.patterns = {list(WORDS.values())}")
    assert run("redact", stdin="a quokka\n").stdout == "a [REDACTED:custom]\n"
    assert run_json("redact", "--rescan")["turns"] == 4
    assert traces() == set()
    assert snippets("plan") == ["the [REDACTED:custom] plan"]
    after = contents()
    read_everything_again(home)
    assert contents() == after
    assert [turn["ref"] for turn in turns("regret")] == refs


def test_prune_drops_only_old_tool_output_and_gives_the_space_back(home):
    noise = random.Random(1).randbytes(600_000).hex(" ", 3)
    Conversation(home, "old").say("ask").think("thought").call("Read", {"path": "a"}, noise)
    Conversation(home, "new", start=datetime.now(UTC)).say("ask").call("Read", {}, "recent")
    ingest()
    size = Home().store_bytes()
    assert run_json("prune", "--dry-run") == {"turns": 1, "bytes_freed": 0, "done": False}
    assert run_json("prune", "--older-than", "30d", "--yes")["turns"] == 1
    read_everything_again(home)
    assert [turn["text"] for turn in turns("old")] == [
        "ask",
        "thought",
        "Read\npath: a",
        "[pruned]",
    ]
    assert turns("new")[-1]["text"] == "recent"
    assert Home().store_bytes() < size - 500_000
    run("forget", turns("old")[-1]["ref"], "--yes")
    assert len(turns("old")) == 3


def test_a_reader_that_pins_old_pages_is_reported_rather_than_ignored(unwanted, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    ingest()
    with closing(sqlite3.connect(Home().history)) as reader, closing(connect(Home().history)) as db:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchone()
        forget.forget(db, [ForgetRule(unwanted.name)])
        with pytest.raises(database.StoreError, match="keeping old pages"):
            edits.scrub(db, Home().history)
        assert edits.needs_scrub(db)


def test_a_fork_or_a_subagent_that_turns_up_later_brings_nothing_back(home, unwanted):
    ingest()
    run("forget", "regret", "--yes")
    unwanted.fork("fork").say("the fork's own words")
    helper = Conversation(home, "agent-helper", unwanted.cwd)
    helper.record("user", WORDS["said"], sessionId="regret", isSidechain=True)
    ingest()
    assert traces() == set()
    assert [turn["text"] for turn in turns("fork")] == ["the fork's own words"]


def test_a_session_with_no_message_left_can_still_be_forgotten(home):
    Conversation(home, "one").say("hello").call("Bash", {}, WORDS["printed"])
    ingest()
    run("forget", search("hello")[0].ref, "--yes")
    run("forget", "one", "--yes")
    assert traces() == set()


@pytest.mark.parametrize("since", ["1970-01-01", "9999y"])
def test_extreme_dates_are_just_all_of_time(unwanted, since):
    ingest()
    run("forget", "--since", since, "--until", "9999-12-31", "--yes")
    run("import", "-", stdin=run("export").stdout)
    assert contents() == {}


def stream(home, kind, text):
    """Append a chunk of a Grok turn, which has no id of its own, and capture it."""
    log = home / ".grok/sessions/%2Fshop/one/updates.jsonl"
    log.parent.mkdir(parents=True, exist_ok=True)
    update = {"sessionUpdate": f"{kind}_chunk", "content": {"type": "text", "text": text}}
    with log.open("a") as file:
        file.write(json.dumps({"timestamp": 1772000000, "params": {"update": update}}) + "\n")
    ingest()
    return log


def test_a_forgotten_reply_stays_so_though_it_grows_and_its_file_is_rewritten(home):
    stream(home, "user_message", "hello")
    stream(home, "agent_message", WORDS["said"])
    run("forget", search(WORDS["said"])[0].ref, "--yes")
    log = stream(home, "agent_message", " and more")
    shutil.copy(log, log.with_name("copy")).rename(log)
    assert ingest().transcripts
    assert traces() == set()


@pytest.mark.parametrize("kind", ["agent_message", "agent_thought"])
def test_a_secret_that_straddled_two_passes_leaves_no_trace(home, kind):
    stream(home, "user_message", "hello")
    with closing(connect(Home().history)):
        stream(home, kind, f"use postgres://app:{WORDS['said']}")
        assert traces() == {"said"}
        stream(home, kind, "@db.example.com/shop")
        assert traces() == set()
    assert turns("one")[1]["text"].endswith("]@db.example.com/shop")
