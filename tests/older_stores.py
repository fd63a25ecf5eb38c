"""Gives a history file the schema of an earlier version, to test upgrades."""

import sqlite3
from contextlib import closing

from sinks.sqlite.database import connect_empty
from sinks.sqlite.migrations import MIGRATIONS


def downgrade_history(path, version):
    """Drop the triggers, tables and columns that the steps after `version` added."""
    listing = "SELECT type, name FROM sqlite_schema WHERE type != 'index' ORDER BY sql DESC"
    columns = "SELECT name FROM pragma_table_info(?)"
    with closing(sqlite3.connect(path)) as db, closing(connect_empty(MIGRATIONS[:version])) as old:
        kept = set(old.execute(listing))
        for type, name in db.execute(listing).fetchall():
            if (type, name) not in kept:
                db.execute(f"DROP {type} IF EXISTS {name}")
                continue
            for (column,) in set(db.execute(columns, (name,))) - set(old.execute(columns, (name,))):
                db.execute(f"ALTER TABLE {name} DROP COLUMN {column}")
        db.execute(f"PRAGMA user_version = {version}")
