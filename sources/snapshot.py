"""Copies rows out of an agent's live SQLite database, to be parsed once it is closed again."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.discovery import file_signature

BUSY_SECONDS = 2.0

_CONTENT_FAULTS = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NO_SIDE_FILES = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)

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
    copy = sqlite3.connect(
        "", timeout=BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )
    with closing(copy):
        copy.text_factory = lambda data: data.decode("utf-8", "replace")

        def columns(table: str) -> set[str]:
            return {row[1] for row in copy.execute(f"PRAGMA live.table_info({table})")}

        try:
            with _attached(copy, database):
                copy.execute("BEGIN")
                for table, query in plan(columns).items():
                    copy.execute(f"CREATE TABLE main.{table} AS {query}", parameters)
                copy.execute("COMMIT")
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF in _CONTENT_FAULTS:
                raise
            raise OSError(str(error)) from error  # locked or out of reach: worth another try
        yield copy


@contextmanager
def _attached(copy: sqlite3.Connection, database: str) -> Iterator[None]:
    """Attach a database for reading, as `live`.

    Apple's SQLite cannot open a WAL database read-only while it has no side files, and no SQLite
    can where it may not create them. Such a database is at rest, so it is read without locks, and
    OSError is raised if it turns out to have changed meanwhile.
    """
    uri = f"{Path(database).as_uri()}?mode=ro"
    at_rest = None
    try:
        copy.execute("ATTACH ? AS live", (uri,))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in _NO_SIDE_FILES or os.path.exists(f"{database}-wal"):
            raise
        at_rest = file_signature(database)
        copy.execute("ATTACH ? AS live", (f"{uri}&immutable=1",))
    try:
        yield
    finally:
        if at_rest and at_rest != file_signature(database):
            raise OSError("The database changed while it was being read")
    copy.execute("DETACH live")
