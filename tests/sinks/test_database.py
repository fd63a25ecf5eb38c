"""Migrating the history file, and what happens when it is too new, damaged or out of space."""

import resource
import sqlite3
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from sinks.errors import StoreError
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import automatic_backups, connect
from sinks.sqlite.migrations import MIGRATIONS
from sinks.sqlite.writer import SqliteSink
from tests.older_stores import downgrade_history
from tests.support import Conversation, contents, ingest, run, search


@pytest.fixture
def conversation(home):
    """A conversation of two messages, which has been captured."""
    talk = Conversation(home, "one").say("hello", "hi")
    ingest()
    return talk


@pytest.fixture
def add_migration():
    """A function that adds one step to the migrations until the test ends."""
    yield MIGRATIONS.append
    MIGRATIONS.pop()


def test_a_migration_backs_up_first(conversation, add_migration):
    before = contents()
    add_migration(lambda db: db.execute("CREATE TABLE novelty (x)"))
    assert contents() == before
    [backup] = automatic_backups(Home().history)
    with closing(sqlite3.connect(backup)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS) - 1,)
        assert db.execute("SELECT count(*) FROM messages").fetchone() == (2,)


def test_a_windows_project_whose_files_are_gone_gets_its_one_spelling(home):
    talk = Conversation(home, "one").say("hello", "hi")
    ingest()
    talk.path.unlink()
    with closing(sqlite3.connect(Home().history, isolation_level=None)) as db:
        db.execute("UPDATE sessions SET cwd = ?1, project = ?1", ("c:\\dev\\shop",))
    downgrade_history(Home().history, 3)
    Conversation(home, "two", cwd="C:\\dev\\shop").say("again")
    ingest()
    assert [session["project"] for session in contents().values()] == ["/C:/dev/shop"] * 2


def test_a_migration_that_fails_changes_nothing(conversation, add_migration):
    def failing(db):
        db.execute("DELETE FROM messages")
        raise RuntimeError

    add_migration(failing)
    with pytest.raises(RuntimeError):
        connect(Home().history)
    with closing(sqlite3.connect(Home().history)) as db:
        assert db.execute("SELECT count(*) FROM messages").fetchone() == (2,)


@pytest.mark.parametrize("command", [["ingest"], ["search", "x"], ["reindex"], ["forget", "one"]])
def test_a_store_from_a_newer_version_is_refused_untouched(conversation, command):
    with closing(sqlite3.connect(Home().history)) as db:
        db.execute("PRAGMA user_version = 99")
    before = Home().history.read_bytes()
    assert "Upgrade agent-memory" in run(*command, check=False).stderr
    assert Home().history.read_bytes() == before


@pytest.mark.anyio
async def test_a_running_writer_stops_once_a_newer_version_has_migrated():
    async with open_connection(Home().history) as db:
        with closing(sqlite3.connect(Home().history)) as newer:
            newer.execute("PRAGMA user_version = 99")
        with pytest.raises(StoreError):
            await SqliteSink(db).commit([], [])


@pytest.mark.parametrize("command", [["ingest"], ["search", "hello"], ["status"]])
@pytest.mark.parametrize("start", [0, 20_000])
def test_a_damaged_store_gives_the_next_step(conversation, command, start):
    data = Home().history.read_bytes()
    Home().history.write_bytes(data[:start] + b"junk" * ((len(data) - start) // 4))
    done = run(*command, check=False)
    assert done.returncode == 1
    assert "The store is damaged. Run `agent-memory repair`" in done.stderr


def test_a_full_disk_gives_the_next_step_and_loses_nothing(home, conversation, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    conversation.say(*(f"filler{n} " * 2000 for n in range(80)))
    done = run("ingest", "--no-embed", check=False, preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert "Free some space" in done.stderr
    assert search("hello")
    ingest()
    ingest(tmp_path / "clean")
    assert contents() == contents(tmp_path / "clean")


def test_each_change_gets_a_later_sequence_number(conversation):
    def latest():
        sql = "SELECT max(seq) FROM turns UNION ALL SELECT max(seq) FROM sessions"
        with closing(connect(Home().history)) as db:
            [(turns,), (sessions,)] = db.execute(sql)
        assert turns == sessions
        return turns

    seen = [latest()]
    conversation.say("more")
    ingest()
    seen.append(latest())
    run("forget", search("hello")[0].ref, "--yes")
    seen.append(latest())
    assert seen == sorted(set(seen))


def test_a_file_with_tables_and_no_version_is_migrated_and_not_replaced(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.execute("CREATE TABLE kept AS SELECT 'row'")
    with closing(connect(tmp_path / "old.db")) as old, closing(connect(tmp_path / "new.db")) as new:
        assert old.execute("SELECT * FROM kept").fetchall() == [("row",)]
        schema = "SELECT sql FROM sqlite_schema WHERE name != 'kept'"
        assert new.execute(schema).fetchall() == old.execute(schema).fetchall()
