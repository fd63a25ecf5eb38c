"""Knowledge in PostgreSQL: the same tables and the same statements as in SQLite."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from psycopg import RawCursor

from agent_memory.store.knowledge import Dialect, Row, Sql
from agent_memory.store.migrations.postgres import STEPS
from sinks.errors import StoreError
from sinks.postgres.database import Postgres, Tables
from sinks.postgres.pool import BUSY_SECONDS, Connection
from sinks.postgres.statements import numbered, storable


class _Thread(threading.local):
    sql: Sql | None = None
    is_writing = False
    wait_seconds = BUSY_SECONDS


class PostgresDatabase:
    """Safe to share between threads. A block inside another joins its transaction."""

    def __init__(self, postgres: Postgres, space: str) -> None:
        self._tables = Tables(postgres, space, "knowledge", STEPS)
        self._thread = _Thread()

    def reading(self) -> AbstractContextManager[Sql]:
        return self._transaction(is_writing=False)

    def writing(self) -> AbstractContextManager[Sql]:
        return self._transaction(is_writing=True)

    def exists(self) -> bool:
        return self._tables.exists()

    @contextmanager
    def if_free(self) -> Iterator[None]:
        self._thread.wait_seconds = 0
        try:
            with suppress(StoreError):
                yield
        finally:
            self._thread.wait_seconds = BUSY_SECONDS

    def close(self) -> None:
        """Its connections are the pool's."""

    @contextmanager
    def _transaction(self, is_writing: bool) -> Iterator[Sql]:
        thread, tables = self._thread, self._tables
        if thread.sql:
            assert thread.is_writing or not is_writing, "a reading cannot become a writing"
            yield thread.sql
            return
        with tables.writing(True, thread.wait_seconds) if is_writing else tables.reading() as db:
            thread.sql, thread.is_writing = _PostgresSql(db), is_writing
            try:
                yield thread.sql
            finally:
                thread.sql = None


class _PostgresSql:
    dialect: Dialect = "postgres"

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._now = 0

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self._execute(statement, parameters).fetchall()

    def run(self, statement: str, *parameters: object) -> int:
        return self._execute(statement, parameters).rowcount

    def now(self) -> int:
        """Not PostgreSQL's `now()`, which is from before the wait for the lock."""
        if not self._now:
            [(self._now,)] = self.rows(
                "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
            )
        return self._now

    def _execute(self, statement: str, parameters: tuple[object, ...]) -> RawCursor[Row]:
        return RawCursor(self._db).execute(numbered(statement), list(map(_storable, parameters)))


def _storable(value: object) -> object:
    """PostgreSQL takes no truth value for a number, and no NUL in a text."""
    if isinstance(value, bool):
        return int(value)
    return storable(value)
