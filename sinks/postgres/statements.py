"""Runs history's SQL statements within a PostgreSQL transaction."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

from psycopg import RawCursor

from sinks.postgres.database import Postgres, Tables
from sinks.postgres.migrations import STEPS
from sinks.postgres.pool import Connection
from sinks.rows import FORGOTTEN


class Statements:
    """The `SqlReader` for PostgreSQL, which can also write. It lasts for one transaction."""

    among = "= ANY(?)"
    is_message = f"kind IN ('user', 'assistant') AND flags & {FORGOTTEN} = 0"
    kind = "kind"
    position_of = "strpos"
    arrival = "arrival"

    def __init__(self, db: Connection) -> None:
        self.db: Connection | None = db

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.run(sql, *parameters).fetchall()

    def run(self, sql: str, *parameters: object) -> RawCursor[tuple[Any, ...]]:
        assert self.db, "the transaction has ended, and its connection may be another's now"
        return RawCursor(self.db).execute(
            number_placeholders(sql), list(map(replace_nuls, parameters))
        )

    def rows_with(
        self, settings: Mapping[str, object], sql: str, *parameters: object
    ) -> list[tuple[Any, ...]]:
        """Run a query under other planner settings, because the planner misjudges its cost."""
        self.run("; ".join(f"SET LOCAL {name} = {value}" for name, value in settings.items()))
        rows = self.rows(sql, *parameters)
        self.run("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in settings))
        return rows

    def copy(self, table: str, columns: Iterable[str], rows: Sequence[Sequence[object]]) -> None:
        """Insert rows with COPY, which is the quickest way."""
        assert self.db
        if rows:
            with self.db.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


class HistoryTables:
    """Begins transactions on one space's history, as `Tables` does."""

    def __init__(self, postgres: Postgres, space: str) -> None:
        self._tables = Tables(postgres, space, "history", STEPS)
        self.exists = self._tables.exists

    def reading(self) -> AbstractContextManager[Statements]:
        return _within(self._tables.reading())

    def writing(self, exclusive: bool = True) -> AbstractContextManager[Statements]:
        return _within(self._tables.writing(exclusive))


@contextmanager
def _within(transaction: AbstractContextManager[Connection]) -> Iterator[Statements]:
    with transaction as db:
        statements = Statements(db)
        try:
            # Every query has its index, and a table's statistics lag far behind a first upload.
            db.execute(
                """SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;
                   SET LOCAL work_mem = '32MB'"""
            )
            yield statements
        finally:
            statements.db = None


@lru_cache(1024)
def number_placeholders(statement: str) -> str:
    """Return a statement with its `?` and `?1` placeholders rewritten as `$1`, `$2` and so on."""
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(numbers)}", statement)


def replace_nuls(value: Any) -> Any:
    """Replace each NUL in a text or a list of texts, since PostgreSQL cannot store one."""
    if isinstance(value, list) and value and isinstance(value[0], str):
        return list(map(replace_nuls, value))
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
