"""The knowledge database in PostgreSQL. It has the same tables, and takes the same statements."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from psycopg import RawCursor

from agent_memory.store.knowledge import Dialect, Row, Sql
from agent_memory.store.migrations.postgres import STEPS
from sinks.errors import StoreError
from sinks.postgres.database import Postgres, Tables
from sinks.postgres.pool import BUSY_SECONDS, Connection
from sinks.postgres.statements import number_placeholders, replace_nuls


class _ThreadState(threading.local):
    """One thread's open transaction, and how long it waits for the write lock."""

    sql: Sql | None = None
    is_writing = False
    wait_seconds = BUSY_SECONDS


class PostgresDatabase:
    """One space's knowledge. Safe to share between threads.

    A transaction begun inside another joins it.
    """

    def __init__(self, postgres: Postgres, space: str) -> None:
        self._tables = Tables(postgres, space, "knowledge", STEPS)
        self._thread = _ThreadState()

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
        """Do nothing, since the connections belong to the pool."""

    @contextmanager
    def _transaction(self, is_writing: bool) -> Iterator[Sql]:
        thread = self._thread
        tables = self._tables
        if thread.sql:
            assert thread.is_writing or not is_writing, "a reading cannot become a writing"
            yield thread.sql
            return
        if is_writing:
            transaction = tables.writing(wait_seconds=thread.wait_seconds)
        else:
            transaction = tables.reading()
        with transaction as db:
            thread.sql = _PostgresSql(db)
            thread.is_writing = is_writing
            try:
                yield thread.sql
            finally:
                thread.sql = None


class _PostgresSql:
    """The `Sql` of one PostgreSQL transaction."""

    dialect: Dialect = "postgres"

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._now = 0

    def rows(self, statement: str, *parameters: object) -> list[Row]:
        return self._execute(statement, parameters).fetchall()

    def run(self, statement: str, *parameters: object) -> int:
        return self._execute(statement, parameters).rowcount

    def now(self) -> int:
        """Return the database's time. Its own `now()` is from before the wait for the lock."""
        if not self._now:
            [(self._now,)] = self.rows(
                "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
            )
        return self._now

    def _execute(self, statement: str, parameters: tuple[object, ...]) -> RawCursor[Row]:
        return RawCursor(self._db).execute(
            number_placeholders(statement), list(map(_to_parameter, parameters))
        )


def _to_parameter(value: object) -> object:
    """Adapt a value for PostgreSQL, which takes no boolean as a number and no NUL in a text."""
    if isinstance(value, bool):
        return int(value)
    return replace_nuls(value)
