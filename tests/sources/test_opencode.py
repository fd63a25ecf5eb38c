"""OpenCode's rows change in place, and its sessions move from layout to layout."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from sources import snapshot
from sources.lines import MALFORMED, NOT_JSON
from sources.opencode import OpenCode, database
from tests.sources.homes import damage, expected_sessions, install, replay, stored_sessions
from tests.support import contents, eventually, ingest, search, turns, watching

NOW = 1_772_443_000_000
V2_TABLES = ("session_v2", "session_part", "kv")


@pytest.fixture
def folder(home):
    """OpenCode's data folder, with the fixture installed."""
    install("opencode", home)
    return home / ".local/share/opencode"


@pytest.fixture
def db(folder):
    """OpenCode's own connection. While it is open, what it writes stays in the WAL."""
    with closing(connect(folder / "opencode.db")) as db:
        yield db


def connect(path):
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = OFF")
    db.execute("PRAGMA wal_autocheckpoint = 0")
    return db


def insert(db, table, **row):
    """Insert or replace a row, encoding dictionaries as JSON."""
    values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
    db.execute(
        f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({','.join('?' * len(row))})", values
    )


def text(words):
    return {"type": "text", "text": words}


class Writer:
    """Writes one session. Saving a message again changes its rows, and not the session's."""

    def __init__(self, db, id="new", **session):
        self.db, self.id, self.clock = db, id, 0
        insert(db, self.sessions, id=id, time_created=NOW, time_updated=NOW, **session)

    def save(self, number, role, *content, is_complete=True):
        self.clock += 1
        row = {"id": f"{self.id}_{number}", "session_id": self.id, "time_created": NOW + number}
        self.db.execute("BEGIN")
        self.write(row, role, content, {"time": {"completed": NOW} if is_complete else {}})
        self.db.execute("COMMIT")

    def say(self, *texts, start=0):
        for number, words in enumerate(texts, start):
            self.save(number, "assistant" if number % 2 else "user", text(words))

    def set_revert(self, **revert):
        sql = f"UPDATE {self.sessions} SET revert = ? WHERE id = ?"
        self.db.execute(sql, (json.dumps(revert) if revert else None, self.id))


class V1(Writer):
    """Writes a session to V1's tables."""

    sessions, messages = "session", "message"

    def write(self, row, role, content, data):
        insert(self.db, "message", **row, data=data | {"role": role})
        for number, part in enumerate(content):
            place = {"id": f"{row['id']}_{number}", "message_id": row["id"]}
            insert(self.db, "part", **place, time_updated=self.clock, data=part)

    def tool(self, name, status, output=None):
        state = {"status": status, "input": {}} | ({"output": output} if output else {})
        return {"type": "tool", "tool": name, "callID": name, "state": state}


class V2(Writer):
    """Writes a session to V2's tables."""

    sessions, messages = "session_v2", "session_message"

    def write(self, row, role, content, data):
        data |= {"text": content[0]["text"]} if role == "user" else {"content": content}
        more = {"type": role, "seq": row["time_created"], "time_updated": self.clock}
        insert(self.db, "session_message", **row, **more, data=data)

    def tool(self, name, status, output=None):
        state = {"status": status, "input": {}} | ({"content": [text(output)]} if output else {})
        return {"type": "tool", "name": name, "id": name, "state": state}


@pytest.fixture(params=[V1, V2])
def new(request, db):
    """A writer for a new session, in each layout in turn."""
    return request.param(db)


def test_a_reply_that_fills_in_place_ends_as_a_cold_read_gives_it(new, tmp_path):
    def reply(*content):
        new.save(1, "assistant", *content, is_complete=False)
        return replay("new")

    new.say("go")
    assert reply(text("")) == reply(text("On")) == ["go"]
    assert reply(text("On it."), new.tool("slow", "pending")) == ["go", "On it."]
    quick = new.tool("quick", "completed", "first")
    running = reply(text("On it."), new.tool("slow", "running"), quick)
    assert running == ["go", "On it.", "slow", "quick", "first"]
    ended = reply(text("On it."), new.tool("slow", "completed", "second"), quick)
    assert ended == ["go", "On it.", "slow", "second", "quick", "first"]
    ingest(tmp_path / "cold")
    assert contents(tmp_path / "cold") == contents()


def test_a_long_reply_grows_and_keeps_its_ref(new):
    opening = "There is a good deal to say about this"
    new.save(1, "assistant", text(opening), is_complete=False)
    ingest()
    [before] = turns("opencode:new")
    new.save(1, "assistant", text(opening + ", and more."))
    ingest()
    assert turns("opencode:new") == [before | {"text": opening + ", and more."}]


def test_a_prompt_queued_during_a_reply_stays_behind_it(new):
    new.say("one", "", "two")
    assert replay("new") == ["one", "two"]
    new.say("1", start=1)
    assert replay("new") == ["one", "1", "two"]


def test_the_count_of_writes_tells_of_a_change_far_back(new, db):
    new.say("one", "", "two", "2", "three")
    ingest()
    new.say("1", start=1)
    insert(db, "event_sequence", aggregate_id="new", seq=9)
    assert replay("new") == ["one", "1", "two", "2", "three"]


def test_a_busy_database_is_listed_in_full_once_it_settles(db, folder, monkeypatch):
    def changed():
        return {each.native_id for each in set(source.discover()) - before}

    monkeypatch.setattr(database, "RECENT_SESSIONS", 1)
    new, source = V1(db), OpenCode(os.environ)
    before = set(source.discover())
    new.say("one")
    db.execute("UPDATE part SET time_updated = 1 WHERE session_id = 'ses_stock'")
    assert changed() == {"new"}
    for file in folder.glob("opencode.db*"):
        os.utime(file, (1, 1))
    assert changed() == {"new", "ses_stock"}


def test_an_undo_is_seen_and_so_is_a_redo(new):
    new.say("one", "1", "two", "2")
    ingest()
    new.set_revert(messageID="new_2")
    assert replay("new") == ["one", "1", "~two", "~2"]
    new.set_revert(messageID="new_1", partID="new_1_1")
    assert replay("new") == ["one", "1", "~two", "~2"]
    new.set_revert()
    assert replay("new") == ["one", "1", "two", "2"]


def test_messages_that_an_undo_deleted_stay_as_abandoned(new, db):
    new.say("one", "1", "two", "2")
    ingest()
    db.execute(f"DELETE FROM {new.messages} WHERE id IN ('new_2', 'new_3')")
    new.say("two", start=4)
    assert replay("new") == ["one", "1", "~two", "~2", "two"]


def test_every_pass_under_a_busy_writer_sees_one_moment(new):
    new.say("0")
    stop, written = threading.Event(), ["0"]

    def write():
        while not stop.wait(0.001):
            new.say(str(len(written)), start=len(written))
            written.append(str(len(written)))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        seen = [replay("new") for _ in range(10)]
    finally:
        stop.set()
        writer.join()
    assert len(seen[0]) < len(seen[-1])
    assert all(texts == written[: len(texts)] for texts in seen)
    assert replay("new") == written


def test_a_locked_database_is_named_and_tried_again_next_pass(db, folder, monkeypatch):
    monkeypatch.setattr(snapshot, "BUSY_SECONDS", 0.01)
    db.execute("PRAGMA journal_mode = DELETE")
    db.execute("BEGIN EXCLUSIVE")
    locked = [(str(folder / "opencode.db"), "database is locked")]
    assert ingest().failures == ingest().failures == locked
    db.execute("ROLLBACK")
    assert ingest().failures == []
    assert stored_sessions() == expected_sessions("opencode")


@pytest.fixture
def copied(monkeypatch):
    """What each snapshot held when it was closed, as SQL with its blobs in hex."""
    dumps, real = [], sqlite3.connect

    class Watched(sqlite3.Connection):
        def close(self):
            dumps.append("\n".join(self.iterdump()))
            super().close()

    def spy(path, *arguments, **options):
        return real(path, *arguments, **options | ({} if path else {"factory": Watched}))

    monkeypatch.setattr(sqlite3, "connect", spy)
    return lambda word: sum(word in dump or word.encode().hex().upper() in dump for dump in dumps)


def test_only_the_changed_session_is_copied_and_listing_copies_no_text(new, copied):
    new.say("unchanging")
    ingest()
    assert (copied("unchanging"), copied("overcharge")) == (1, 1)
    new.say("1", start=1)
    assert ingest().transcripts == 1
    assert (copied("unchanging"), copied("overcharge")) == (2, 1)


def test_credentials_are_never_copied(db, copied):
    ingest()
    assert copied("pottery")
    assert not copied("unkept-key")
    assert not copied("unkept-token")


def test_sessions_that_share_a_millisecond_share_no_turn(db):
    V2(db, "a").say("shared apples")
    V2(db, "b").say("shared pears")
    for id in "c", "d":
        V2(db, id, parent_id="a").say("shared task")
    ingest()
    assert len(search("shared")) == 4


def test_refs_survive_the_upgrade_to_v2(db):
    for table in V2_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO later_{table}")
    db.execute("DELETE FROM message WHERE id = 'msg_u08'")
    ingest()
    before = turns("opencode:ses_upgraded")
    assert len(before) == 7
    for table in V2_TABLES:
        db.execute(f"ALTER TABLE later_{table} RENAME TO {table}")
    cleared = "replace(data, 'Wrote file.', '[Old tool result content cleared]')"
    db.execute(f"UPDATE session_message SET data = {cleared}")
    assert replay("ses_upgraded")[7:] == ["Asked in the new client."]
    assert turns("opencode:ses_upgraded")[:7] == before


def test_refs_survive_the_move_from_files_to_a_database(db):
    ingest()
    before = turns("opencode:ses_files")
    moved = V1(db, "ses_files")
    moved.save(1772441001000 - NOW, "user", text("\nHow do gift cards work?"))
    moved.save(1772441002000 - NOW, "assistant", text("They hold a balance."))
    moved.say("And now?")
    assert replay("ses_files")[2:] == ["And now?"]
    assert turns("opencode:ses_files")[:2] == before


def test_a_part_file_that_changes_in_place_is_read_again(folder):
    ingest()
    (folder / "storage/part/msg_g02/prt_g02.json").write_text(json.dumps(text("They expire.")))
    assert replay("ses_files")[-1] == "They expire."


def test_a_fork_in_files_is_linked_to_its_origin(folder):
    storage = folder / "storage"
    (storage / "session/shop/ses_copy.json").write_text(json.dumps({"time": {"created": NOW}}))
    shutil.copytree(storage / "message/ses_files", storage / "message/ses_copy")
    ingest()
    fork = stored_sessions()["ses_copy"]
    assert (fork["parent"], fork["relation"]) == ("ses_files", "fork")
    assert [turn[2:] for turn in fork["turns"]] == [["inherited"]] * 2


def test_a_fork_whose_origin_is_deleted_keeps_its_turns_and_their_keys(db):
    ingest()
    db.execute("DELETE FROM session WHERE id = 'ses_stock'")
    db.execute("UPDATE session SET title = 'Renamed' WHERE id = 'ses_stockfork'")
    assert replay("ses_stockfork") == ["Count the stock.", "Only the mugs."]
    assert len(search('"Count the stock"')) == 1


@pytest.mark.parametrize(
    ("layout", "changes"),
    [
        (V1, [f"DROP TABLE {t}" for t in (*V2_TABLES, "session_message", "event_sequence")]),
        (V2, [f"DROP TABLE {t}" for t in ("session", "message", "part", "session_part")]),
        (
            V2,
            [
                "DROP TABLE session",
                "DROP TABLE message",
                "ALTER TABLE session_v2 RENAME TO session",
            ],
        ),
    ],
    ids=["early V1", "V2 alone", "V2's preview"],
)
def test_each_schema_is_read(db, layout, changes):
    layout(db).say("one", "1")
    db.executescript(";".join(changes))
    assert replay("new") == ["one", "1"]


def test_an_unknown_schema_is_named(db, folder):
    db.executescript("DROP TABLE session_v2; DROP TABLE session; DROP TABLE message")
    assert [path for path, _ in ingest().failures] == [str(folder / "opencode.db")]


def test_a_channels_database_that_appears_is_followed_live(folder, tmp_path):
    staged = (folder / "opencode.db").rename(tmp_path / "staged.db")
    beta = folder / "opencode-beta.db"
    with watching("--no-embed"), closing(connect(staged.rename(beta))) as db:
        new = V2(db)
        # Enough to outlast the second look that a new file gets.
        for number in range(12):
            new.say(word := f"word{number}", start=number)
            eventually(partial(search, word))


def test_a_relative_database_is_in_opencodes_folder(folder, monkeypatch):
    (folder / "opencode.db").rename(folder / "work.db")
    monkeypatch.setenv("OPENCODE_DB", "work.db")
    ingest()
    assert stored_sessions() == expected_sessions("opencode")


def test_damage_costs_only_its_own_row_or_item(new, db):
    new.say("one", "cut", "two")
    new.save(3, "assistant", {"type": "text"}, text("2"))
    db.execute(f"UPDATE {new.messages} SET data = substr(data, 1, 9) WHERE id = 'new_1'")
    assert replay("new") == ["one", "two", "2"]
    assert damage() == {NOT_JSON: 1, MALFORMED: 1}


def test_a_session_is_resumed_by_its_id(folder):
    source = OpenCode(os.environ)
    [stock] = [each for each in source.discover() if each.native_id == "ses_stock"]
    assert source.resume(stock) == [["opencode", "--session", "ses_stock"]]
