"""SQLite as other systems have it: an old version, and Apple's build."""

import sqlite3
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from agent_memory.store.knowledge import SqliteDatabase
from sinks.errors import StoreError
from sources.snapshot import snapshot
from tests.sandbox import read_only
from tests.support import ingest, search


@pytest.mark.parametrize("use", [ingest, lambda: search("anything")])
def test_an_old_sqlite_is_refused_before_anything_is_written(monkeypatch, use):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs 3\.40 or later"):
        use()
    assert not Home().history.exists()


def test_knowledge_is_flushed_past_the_cache_of_a_macs_drive():
    with closing(SqliteDatabase(Home().knowledge)) as knowledge, knowledge.writing() as sql:
        assert sql.rows("PRAGMA fullfsync") == sql.rows("PRAGMA checkpoint_fullfsync") == [(1,)]


@pytest.fixture
def resting(home):
    """A WAL database with no side files. In a read-only folder, any SQLite behaves as Apple's."""
    with closing(sqlite3.connect(home / "agent.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE said AS SELECT 'hello' AS text")
    return home / "agent.db"


def test_an_agents_database_is_read_at_rest(resting):
    def plan(_):
        return {"said": "SELECT * FROM live.said"}

    with read_only(resting.parent), snapshot(str(resting), plan) as copy:
        assert copy.execute("SELECT * FROM said").fetchall() == [("hello",)]


def test_what_was_read_without_locks_is_dropped_if_the_database_changed(resting):
    def plan(_):
        resting.touch()
        return {"said": "SELECT * FROM live.said"}

    with read_only(resting.parent), pytest.raises(OSError, match="changed"):
        snapshot(str(resting), plan).__enter__()
