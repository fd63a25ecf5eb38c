"""Checks that a history database has its indexes, since a query that names one fails without it."""

import sqlite3
from contextlib import closing

from sinks.sqlite.database import connect_empty
from sinks.sqlite.migrations import MIGRATIONS


def missing_index(db: sqlite3.Connection) -> str | None:
    """Look for each index that the migrations up to the database's version create."""
    [(version,)] = db.execute("PRAGMA user_version")
    with closing(connect_empty(MIGRATIONS[:version])) as model:
        missing = sorted(_index_names(model) - _index_names(db))
    return f"the index {missing[0]} is missing" if missing else None


def _index_names(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'index'")}
