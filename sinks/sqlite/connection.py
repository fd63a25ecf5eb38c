"""The asynchronous connection through which the pipeline writes history."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import anyio
import orjson
from anyio import to_thread

from sinks.sqlite.database import BUSY_SECONDS, check_version, connect

MAX_ROWS_PER_STATEMENT = 256  # a larger statement is no quicker, and takes megabytes once compiled
# Room for a commit's pages, and for the journal that each statement of many rows keeps.
_WRITER_SETTINGS = (
    "PRAGMA cache_size = -8000; PRAGMA temp_store = MEMORY; PRAGMA busy_timeout = 1000"
)

T = TypeVar("T")


class Connection:
    """The one connection that a process writes through."""

    def __init__(self, db: aiosqlite.Connection, plain: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self._plain = plain
        self.path = path
        self.commits = 0
        self._write_lock = anyio.Lock()

    async def query(self, sql: str, *parameters: object) -> list[Any]:
        """Run a statement and return its rows. A list parameter becomes JSON, for `EACH`."""
        bound = [orjson.dumps(p).decode() if isinstance(p, list) else p for p in parameters]
        return list(await self._db.execute_fetchall(sql, bound))

    async def call(self, function: Callable[[sqlite3.Connection], T]) -> T:
        """Run blocking code on this connection, in a thread, within the open transaction."""
        return await to_thread.run_sync(function, self._plain)

    async def insert(
        self, into: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
    ) -> None:
        """Insert rows, many to a statement. `into` is the start, such as `REPLACE INTO turns`.

        `executemany` is not used because it waits for the GIL after each row.
        """
        if rows:
            await self.call(partial(_insert, into=into, columns=columns, rows=rows))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Run a block in a write transaction.

        Once it has begun it cannot be cancelled, since a running statement could not be stopped
        anyway.
        """
        async with self._write_lock:
            await self._begin()
            with anyio.CancelScope(shield=True):
                try:
                    [(version,)] = await self.query("PRAGMA user_version")
                    check_version(version, self.path)  # a newer program may have migrated it
                    yield
                    await self._db.commit()
                    self.commits += 1
                except BaseException:
                    await self._db.rollback()
                    raise

    async def _begin(self) -> None:
        """Take the write lock, waiting a second at a time so that the wait can be cancelled."""
        deadline = anyio.current_time() + BUSY_SECONDS
        while True:
            await anyio.lowlevel.checkpoint()
            try:
                with anyio.CancelScope(shield=True):
                    await self.query("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or anyio.current_time() > deadline:
                    raise

    async def empty_wal(self) -> None:
        """Empty the WAL, unless a reader is using it. In that case it is soon overwritten."""
        async with self._write_lock:
            await self.query("PRAGMA wal_checkpoint(TRUNCATE)")


def _insert(
    db: sqlite3.Connection, into: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    row = f"({', '.join('?' * len(columns))})"
    done = 0
    while left := len(rows) - done:
        # Powers of two, so that there are few statements to compile.
        count = min(MAX_ROWS_PER_STATEMENT, 1 << left.bit_length() - 1)
        sql = f"{into} ({', '.join(columns)}) VALUES {', '.join([row] * count)}"
        values: list[Any] = []
        for each in rows[done : done + count]:
            values += each
        db.execute(sql, values)
        done += count


@asynccontextmanager
async def open_connection(path: Path) -> AsyncIterator[Connection]:
    """Open a history file for writing, creating or migrating it if need be."""
    # Opened first, so that a store that cannot be opened leaves no thread behind.
    opened = await to_thread.run_sync(connect, path)
    # One damaged message must not stop capture or embedding. `doctor` reports it.
    opened.text_factory = methodcaller("decode", "utf-8", "replace")
    db = aiosqlite.Connection(lambda: opened, iter_chunk_size=64)
    try:
        with anyio.CancelScope(shield=True):
            await db
            await db.executescript(_WRITER_SETTINGS)
        yield Connection(db, opened, path)
    finally:
        with anyio.CancelScope(shield=True):
            await db.close()
