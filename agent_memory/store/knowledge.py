"""The database of memory, work and anchors. Apart from history, it never waits for a backfill.

Subjects see only `Database` and `Sql`, and write SQL that SQLite and PostgreSQL both take.
"""

import sqlite3
import threading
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
    transaction,
)

Row = tuple[Any, ...]
Dialect = Literal["sqlite", "postgres"]


class Sql(Protocol):
    """One transaction. Parameters are written `?`."""

    dialect: Dialect  # for full-text search, which they spell differently

    def rows(self, statement: str, *parameters: object) -> list[Row]: ...

    def run(self, statement: str, *parameters: object) -> int:
        """Returns how many rows it changed."""

    def now(self) -> int:
        """The store's clock, in milliseconds."""


class Database(Protocol):
    def reading(self) -> AbstractContextManager[Sql]:
        """One consistent view."""

    def writing(self) -> AbstractContextManager[Sql]:
        """All or nothing, one writer at a time, and on disk once the block ends."""

    def exists(self) -> bool:
        """Whether anything may have been written."""

    def if_free(self) -> AbstractContextManager[None]:
        """For a write that can be left for later: it neither waits for others, nor fails."""

    def close(self) -> None: ...


class SqliteDatabase:
    """Long-lived, and safe to share between threads. The first write creates the file.

    A block inside another joins its transaction, so that several subjects can change as one.
    """

    def __init__(self, path: Path, clock: Clock = now) -> None:
        self.path = path
        self._clock = clock
        self._lock = threading.RLock()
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
        """For what only SQLite has, outside any transaction."""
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
        if self._db and self._db.in_transaction:
            return self._db
        inode = self.path.stat().st_ino if self.path.exists() else 0
        if self._db and inode == self._inode and (inode or not creating):
            return self._db
        self.close()  # first created, or restored from a backup
        if inode or creating:
            self._db, self._inode = connect(self.path, MIGRATIONS), self.path.stat().st_ino
            self._db.execute("PRAGMA synchronous = FULL")  # nothing here can be read again
        else:
            self._db, self._inode = connect_empty(MIGRATIONS), 0
        return self._db


class TemporaryDatabase(SqliteDatabase):
    """An empty database in memory, which lasts until it is closed."""

    def __init__(self) -> None:
        super().__init__(Path(":memory:"))

    def _open(self, creating: bool) -> sqlite3.Connection:
        self._db = self._db or connect_empty(MIGRATIONS)
        return self._db


class SqliteSql:
    dialect: Dialect = "sqlite"

    def __init__(self, db: sqlite3.Connection, clock: Clock) -> None:
        self._db = db
        self.now = clock

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self._db.execute(statement, parameters).fetchall()

    def run(self, statement: str, *parameters: object) -> int:
        return self._db.execute(statement, parameters).rowcount


def placeholders(count: int) -> str:
    """Placeholders, as in `id IN {marks(len(ids))}`."""
    return f"({', '.join('?' * count) or 'NULL'})"
