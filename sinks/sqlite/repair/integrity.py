"""Looks for damage in a database. Each check returns the first problem that it finds, or None."""

import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from itertools import starmap
from pathlib import Path

from pipeline.kinds import KINDS
from sinks import blocks
from sinks.history import DAMAGED_TEXT
from sinks.rows import SELECT_TURNS, TURN_COLUMNS, TurnRow
from sinks.sqlite.database import (
    check_version,
    connect_empty,
    is_at_rest,
    is_damage,
    open_unchanged,
    reading_unchanged,
    transaction,
)
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.migrations import Step
from sinks.sqlite.repair.schema import Table, quote_name, tables_of

Check = Callable[[sqlite3.Connection], str | None]

_IS_NO_TIME = "NOT BETWEEN -62135596800000 AND 253402300799999"  # the years 1 to 9999
_NOT_NUMBERS = " OR ".join(
    f"typeof({column}) != 'integer'" for column in TURN_COLUMNS if column not in ("kind", "layout")
)
# For some of history's tables, a condition that only a damaged row meets.
INVALID_HISTORY = {
    "turns": f"kind NOT IN {KINDS} OR at {_IS_NO_TIME} OR {_NOT_NUMBERS}",
    "sessions": f"started_at {_IS_NO_TIME} OR updated_at {_IS_NO_TIME}",
    "cursors": "NOT (json_valid(skipped) AND json_valid(census))",
}


def find_damage(path: Path, steps: Sequence[Step], checks: Sequence[Check]) -> str | None:
    """Check a file's structure, and then run `checks`. Raises StoreError if it is too new."""
    with closing(open_unchanged(path)) as db, reading_unchanged(db, path):
        try:
            version = check_version(db.execute("PRAGMA user_version").fetchone()[0], path, steps)
            problem = _check_pages(db) or _check_tables(db, steps[: max(version, 0)])
            return problem or next(filter(None, (check(db) for check in checks)), None)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if is_damage(error):
                return "part of it cannot be read"
            if _is_read_only_by_header(error, path):
                return "its header forbids writing"
            raise


def _is_read_only_by_header(error: Exception, path: Path) -> bool:
    """Return whether SQLite refused to write to a file that the file system lets us write to."""
    is_refused = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY
    return is_refused and os.access(path, os.W_OK)


def _check_pages(db: sqlite3.Connection) -> str | None:
    [(verdict,)] = db.execute("PRAGMA integrity_check(1)")
    return None if verdict == "ok" else str(verdict).splitlines()[-1]


def _check_tables(db: sqlite3.Connection, steps: Sequence[Step]) -> str | None:
    """Compare each table's definition with the one that the migrations create, and read it."""
    if not steps:
        return "it has no schema"
    found = tables_of(db)
    for name, table in _tables_made_by(tuple(steps)).items():
        if found.get(name) != table:
            return f"the definition of the table {name} is wrong"
    _read_texts(db, found.values())
    return None


@cache  # a team server checks many spaces
def _tables_made_by(steps: tuple[Step, ...]) -> dict[str, Table]:
    with closing(connect_empty(steps)) as db:
        return tables_of(db)


def _read_texts(db: sqlite3.Connection, tables: Iterable[Table]) -> None:
    """Read every text, which raises if one is not UTF-8."""
    for table in tables:
        if texts := [quote_name(column.name) for column in table.columns if column.type == "TEXT"]:
            deque(db.execute(f"SELECT {', '.join(texts)} FROM {quote_name(table.name)}"), maxlen=0)


def invalid_rows(conditions: Mapping[str, str]) -> Check:
    """Make a check that no row meets its table's condition. A table may not exist yet."""

    def check(db: sqlite3.Connection) -> str | None:
        existing = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        for table in sorted(conditions.keys() & {name for (name,) in existing}):
            if db.execute(f"SELECT 1 FROM {table} WHERE {conditions[table]}").fetchone():
                return f"a row of the table {table} is invalid"
        return None

    return check


def in_full_text_indexes(db: sqlite3.Connection) -> str | None:
    """Run FTS5's own check, which raises at damage. It needs the write lock, but writes nothing."""
    if is_at_rest(db):
        return None
    sql = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'virtual'"
    for (name,) in db.execute(sql).fetchall():
        try:
            db.execute(
                f"INSERT INTO {quote_name(name)} ({quote_name(name)}) VALUES ('integrity-check')"
            )
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return f"the full-text index {name} cannot be opened"
    return None


def in_turns(db: sqlite3.Connection) -> str | None:
    """Check every turn against its digest, and every block against its checksum."""
    with transaction(db, "DEFERRED"):
        if count := sum(text is DAMAGED_TEXT for _, text in all_texts(db)):
            return f"the text of {count:,} of its turns is not what was stored"
        if not all(blocks.is_sound(data) for (data,) in db.execute("SELECT data FROM blocks")):
            return "a block of text fails its checksum"
    return None


def all_texts(db: sqlite3.Connection) -> Iterator[tuple[TurnRow, str]]:
    """Yield every turn with its text, in an order that decompresses each block once."""
    turns = starmap(TurnRow, db.execute(f"{SELECT_TURNS} ORDER BY block, id"))
    return SqliteHistory(db).texts(turns)
