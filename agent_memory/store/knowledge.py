"""The knowledge database, which holds memories, tasks and anchors: its interface, and SQLite's.

It is separate from history, so a write never waits for a backfill. The subjects see only `Database`
and `Sql`, and write SQL that both SQLite and PostgreSQL accept.
"""

import _thread
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Protocol

from agent_memory.store.migrations import MIGRATIONS
from pipeline.clock import Clock, now
from sinks.errors import DamagedError, StoreError
from sinks.sqlite.database import (
    BUSY_SECONDS,
    connect,
    connect_empty,
    explain,
    is_damage,
    is_outdated,
    sync_every_commit,
    transaction,
)

Row = tuple[Any, ...]
Dialect = Literal["sqlite", "postgres"]


class Sql(Protocol):
    """Runs statements in one transaction. Parameters are written `?`."""

    dialect: Dialect  # for full-text search, which the two databases spell differently

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        """Run a statement and return its rows."""

    def run(self, statement: str, *parameters: object) -> int:
        """Run a statement and return how many rows it changed."""

    def now(self) -> int:
        """Return the time by the store's clock, in milliseconds."""


class Database(Protocol):
    """A knowledge database. A transaction begun inside another joins it."""

    def reading(self) -> AbstractContextManager[Sql]:
        """Begin a transaction that sees one consistent state."""

    def writing(self) -> AbstractContextManager[Sql]:
        """Begin an atomic write, as the only writer. It is on disk once the block ends."""

    def exists(self) -> bool:
        """Return whether anything may have been written."""

    def if_free(self) -> AbstractContextManager[None]:
        """Make writes in the block optional: they do not wait, and a StoreError is ignored."""

    def close(self) -> None: ...


class SqliteDatabase:
    """Knowledge in a SQLite file, which the first write creates. Safe to share between threads.

    A transaction begun inside another joins it, so that several subjects can change atomically.
    """

    def __init__(self, path: Path, clock: Clock = now) -> None:
        self.path = path
        self._clock = clock
        self._lock = _thread.RLock()  # as `threading` has it, which a hook need not load
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._mode = ""

    def reading(self) -> AbstractContextManager[Sql]:
        return self._transaction("DEFERRED")

    def writing(self) -> AbstractContextManager[Sql]:
        return self._transaction("IMMEDIATE")

    def exists(self) -> bool:
        return self.path.exists()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def connected(self, creating: bool = True) -> Iterator[sqlite3.Connection]:
        """Give the raw connection, without beginning a transaction, for SQLite's own features."""
        with self._lock:
            try:
                yield self._open(creating)
            except sqlite3.Error as error:
                kind = DamagedError if is_damage(error) else StoreError
                raise kind(explain(error, self.path)) from error

    @contextmanager
    def if_free(self) -> Iterator[None]:
        with self.connected() as db:
            db.execute("PRAGMA busy_timeout = 0")
            try:
                with suppress(StoreError):
                    yield
            finally:
                db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Sql]:
        with self.connected(creating=mode == "IMMEDIATE") as db:
            if db.in_transaction:
                assert self._mode in (mode, "IMMEDIATE"), "a reading cannot become a writing"
                yield SqliteSql(db, self._clock)
                return
            self._mode = mode
            with transaction(db, mode):
                yield SqliteSql(db, self._clock)

    def _open(self, creating: bool) -> sqlite3.Connection:
        """Return a connection, opening a new one if the file has appeared or been replaced."""
        if self._db and self._db.in_transaction:
            return self._db
        inode = self.path.stat().st_ino if self.path.exists() else 0
        is_same = inode == self._inode and (inode or not creating)
        if self._db and is_same and not is_outdated(self._db, self.path):
            return self._db
        self.close()  # first created, or restored from a backup
        if inode or creating:
            self._db = connect(self.path, MIGRATIONS)
            self._inode = self.path.stat().st_ino
            sync_every_commit(self._db)  # unlike history, it has no other copy
        else:
            self._db = connect_empty(MIGRATIONS)
            self._inode = 0
        return self._db


class TemporaryDatabase(SqliteDatabase):
    """An empty database in memory, which lasts until it is closed."""

    def __init__(self) -> None:
        super().__init__(Path(":memory:"))

    def _open(self, creating: bool) -> sqlite3.Connection:
        self._db = self._db or connect_empty(MIGRATIONS)
        return self._db


class SqliteSql:
    """The `Sql` of one SQLite transaction."""

    dialect: Dialect = "sqlite"

    def __init__(self, db: sqlite3.Connection, clock: Clock) -> None:
        self._db = db
        self.now = clock

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self._db.execute(statement, parameters).fetchall()

    def run(self, statement: str, *parameters: object) -> int:
        return self._db.execute(statement, parameters).rowcount


def placeholders(count: int) -> str:
    """Return a parenthesized list of placeholders, as in `id IN {placeholders(len(ids))}`."""
    return f"({', '.join('?' * count) or 'NULL'})"
