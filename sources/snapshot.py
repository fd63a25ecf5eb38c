"""Copies rows out of an agent's live SQLite database, to be parsed once it is closed again."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

BUSY_SECONDS = 2.0

_CONTENT_FAULTS = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Columns = Callable[[str], set[str]]


def optional(columns: set[str], name: str) -> str:
    """Return SQL for a column that not every version of the agent has."""
    return name if name in columns else "NULL"


@contextmanager
def snapshot(
    database: str, plan: Callable[[Columns], Mapping[str, str]], **parameters: object
) -> Iterator[sqlite3.Connection]:
    """Open a private database with a table for each query over `live.*`, all from one moment.

    `plan` names the tables and their queries. It is given a way to list a live table's columns,
    since agents' schemas grow. The copy is in memory, or past a few MB in a file with no name.
    """
    # The pipeline advances a source from whichever worker thread is free.
    with closing(
        sqlite3.connect("", BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False)
    ) as copy:
        copy.text_factory = lambda data: data.decode("utf-8", "replace")

        def columns(table: str) -> set[str]:
            return {row[1] for row in copy.execute(f"PRAGMA live.table_info({table})")}

        try:
            # Read-only, but not `immutable`, which would miss what is still in the WAL.
            copy.execute("ATTACH ? AS live", (f"{Path(database).as_uri()}?mode=ro",))
            copy.execute("BEGIN")
            for table, query in plan(columns).items():
                copy.execute(f"CREATE TABLE main.{table} AS {query}", parameters)
            copy.execute("COMMIT")
            copy.execute("DETACH live")
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF in _CONTENT_FAULTS:
                raise
            raise OSError(str(error)) from error  # locked or out of reach: worth another try
        yield copy
