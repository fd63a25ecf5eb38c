"""Devin's database is live: it is written to, locked and sometimes broken while we read."""

import json
import os
import sqlite3
import threading
from contextlib import closing

import pytest

from sources import snapshot, tailer
from sources.devin import Devin
from sources.lines import MALFORMED, NOT_JSON, REPAIRED
from tests.sources.homes import damage, expected_sessions, install, replay, stored_sessions
from tests.support import contents, ingest, search


@pytest.fixture
def path(home):
    """The path of the fixture's database, once installed."""
    install("devin", home)
    return home / ".local/share/devin/cli/sessions.db"


@pytest.fixture
def db(path):
    """Devin's own connection. While it is open, what it writes stays in the WAL."""
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute("INSERT INTO sessions (id, working_directory) VALUES ('new', '/shop')")
        yield db


def chat_message(role, text, **more):
    metadata = {"is_user_input": role == "user"}
    return {"message_id": text, "role": role, "content": text, "metadata": metadata} | more


def add(db, node, parent, message, session="new"):
    """Insert a node, and make it the session's head."""
    document = json.dumps(message) if isinstance(message, dict) else message
    db.execute("BEGIN")
    db.execute(
        "REPLACE INTO message_nodes (session_id, node_id, parent_node_id, chat_message)"
        " VALUES (?, ?, ?, ?)",
        (session, node, parent, document),
    )
    db.execute("UPDATE sessions SET main_chain_id = ? WHERE id = ?", (node, session))
    db.execute("COMMIT")


def chain(db, *messages, start=0, parent=None):
    """Insert messages as nodes, each the child of the one before."""
    for node, message in enumerate(messages, start):
        add(db, node, parent, message)
        parent = node


def test_rows_only_in_the_wal_are_read_and_left_there(db, path):
    chain(db, chat_message("user", "fresh"))
    wal = path.with_name("sessions.db-wal")
    before = path.read_bytes(), wal.read_bytes()
    assert b"fresh" not in before[0]
    assert replay("new") == ["fresh"]
    assert (path.read_bytes(), wal.read_bytes()) == before


def test_a_call_may_be_nested_under_function(db):
    call = {"id": "1", "function": {"name": "exec", "arguments": {"command": "make lint"}}}
    chain(db, chat_message("user", "Lint it"), chat_message("assistant", "", tool_calls=[call]))
    _, text = replay("new")
    assert text.startswith("exec")
    assert "make lint" in text


def test_a_message_that_is_not_flagged_as_typed_is_kept_as_context(db):
    unflagged = (chat_message("user", text, metadata={}) for text in ("continue", "Use cents"))
    chain(db, chat_message("user", "Round it"), *unflagged)
    ingest()
    stored = [(turn["kind"], turn["text"]) for turn in contents()["devin:new"]["turns"]]
    assert stored == [("user", "Round it"), ("context", "Use cents")]


def test_every_pass_under_a_busy_writer_sees_one_moment(db):
    chain(db, chat_message("user", "0"))
    stop, written = threading.Event(), [0]

    def write():
        while not stop.wait(0.001):
            add(db, len(written), written[-1], chat_message("user", str(len(written))))
            written.append(len(written))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        # A head older than the rows beside it would show the newest prompts as reverted.
        seen = [replay("new") for _ in range(10)]
    finally:
        stop.set()
        writer.join()
    assert len(seen[0]) < len(seen[-1])
    assert all(texts == [str(number) for number in range(len(texts))] for texts in seen)
    assert replay("new") == list(map(str, written))


def test_the_database_is_let_go_before_parsing(db):
    source = Devin(os.environ)
    with closing(source.read(next(source.discover()), None)) as batches:
        next(batches)
        [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert not is_busy


def test_only_a_renamed_session_is_read_again(db):
    ingest()
    db.execute("UPDATE sessions SET title = 'Renamed' WHERE id = 'calm-reef'")
    again = ingest()
    assert (again.transcripts, again.turns) == (1, 0)
    assert stored_sessions()["calm-reef"]["title"] == "Renamed"


def test_a_revert_with_no_new_row_is_seen_and_so_is_its_undoing(db):
    chain(
        db, chat_message("user", "one"), chat_message("assistant", "1"), chat_message("user", "two")
    )
    ingest()
    db.execute("UPDATE sessions SET main_chain_id = 1 WHERE id = 'new'")
    assert ingest().transcripts == 1
    assert replay("new") == ["one", "1", "~two"]
    db.execute("UPDATE sessions SET main_chain_id = 2 WHERE id = 'new'")
    assert replay("new") == ["one", "1", "two"]


def test_a_reply_saved_again_longer_replaces_itself(db):
    chain(db, chat_message("user", "one"), chat_message("assistant", "Hel"))
    ingest()
    add(db, 1, 0, chat_message("assistant", "Hel", content="Hello."))
    assert replay("new") == ["one", "Hello."]


def test_a_sub_agent_named_late_is_found(db):
    chain(db, chat_message("user", "task"), start=5)
    chain(db, chat_message("user", "one"))
    ingest()
    db.execute("INSERT INTO subagent_heads VALUES ('new', 'a1', 5, 0), ('new', 'a2', NULL, 0)")
    assert replay("new/a1") == ["task"]


def test_a_reverted_first_prompt_is_kept_after_a_resume(db):
    chain(db, chat_message("system", "rules"), chat_message("user", "first try"))
    add(db, 2, 0, chat_message("user", "second try"))
    chain(db, chat_message("system", "new rules"), chat_message("user", "second try"), start=3)
    assert replay("new") == ["~first try", "second try"]


def test_a_commit_that_shows_after_the_files_last_changed_is_not_missed(db, path):
    wal = path.with_name("sessions.db-wal")
    db.execute("PRAGMA wal_checkpoint(RESTART)")  # the WAL is now overwritten, and does not grow
    source = Devin(os.environ)
    before, status = list(source.discover()), wal.stat()
    db.execute("UPDATE sessions SET title = 'Renamed' WHERE id = 'new'")
    os.utime(wal, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert wal.stat().st_size == status.st_size
    assert list(source.discover()) != before


def test_an_idle_database_is_not_opened_again(db, path, monkeypatch):
    for file in path.parent.iterdir():
        os.utime(file, (1, 1))
    source = Devin(os.environ)
    before = list(source.discover())
    monkeypatch.delattr(sqlite3, "connect")
    assert list(source.discover()) == before


def test_batches_are_bounded_in_bytes(db, monkeypatch):
    monkeypatch.setattr(tailer, "BATCH_BYTES", 10_000)
    chain(db, *(chat_message("tool", str(number), content="x " * 3000) for number in range(10)))
    source = Devin(os.environ)
    [new] = [each for each in source.discover() if each.native_id == "new"]
    assert [len(batch.turns) for batch in source.read(new, None)] == [2, 2, 2, 2, 2, 0]


def test_damaged_nodes_are_counted_and_the_chain_through_them_holds(db):
    chain(
        db,
        chat_message("user", "one", images=7),
        '{"role": "assistant", "content": "cu',
        None,
        chat_message("assistant", "half \ud83d", tool_calls=[None, {"name": "ls"}]),
        chat_message("user", "two"),
    )
    assert replay("new") == ["one", "half \ufffd", "ls", "two"]
    assert damage() == {NOT_JSON: 1, REPAIRED: 1, MALFORMED: 2}


def test_a_loop_of_parents_ends(db):
    chain(db, chat_message("user", "one"), chat_message("assistant", "1"), parent=1)
    assert replay("new") == ["one", "1"]


def test_messages_with_no_id_are_not_taken_for_copies_across_sessions(db):
    for session in "new", "even-moor":
        add(db, 0, None, chat_message("user", "anonymous", message_id=None), session)
    ingest()
    assert len(search("anonymous")) == 2


def test_an_older_schema_is_read(db):
    chain(db, chat_message("user", "one"))
    db.execute("DROP TABLE subagent_heads")
    db.execute("ALTER TABLE message_nodes DROP COLUMN metadata")
    for column in "title", "main_chain_id", "hidden":
        db.execute(f"ALTER TABLE sessions DROP COLUMN {column}")
    assert replay("new") == ["one"]


def test_a_locked_database_is_named_and_tried_again_next_pass(db, path, monkeypatch):
    monkeypatch.setattr(snapshot, "BUSY_SECONDS", 0.01)
    db.execute("PRAGMA journal_mode = DELETE")
    db.execute("BEGIN EXCLUSIVE")
    assert ingest().failures == ingest().failures == [(str(path), "database is locked")]
    db.execute("ROLLBACK")
    assert ingest().failures == []
    assert stored_sessions() == expected_sessions("devin")


@pytest.mark.parametrize("kept", [0, 100, 9000])
def test_a_corrupt_database_is_named_and_takes_nothing_away(path, kept):
    ingest()
    before, whole = contents(), path.read_bytes()
    path.write_bytes(whole[:kept].ljust(len(whole), b"?"))
    assert [failed for failed, _ in ingest().failures] == [str(path)]
    assert ingest().failures == []  # deferred
    assert contents() == before
