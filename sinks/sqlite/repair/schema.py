"""Describes a database's tables, and works out which schema a damaged file has.

Checking and salvage use these descriptions, so they work for any of our databases.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from sinks.sqlite.database import set_file_format
from sinks.sqlite.migrations import Step
from sinks.sqlite.repair.pages import INDEX_KINDS, TABLE_KINDS, PageRow, Pages, Tree, Value

_TYPES: dict[str, type | tuple[type, ...]] = {
    "INTEGER": int,
    "BIGINT": int,
    "REAL": (int, float),
    "TEXT": str,
    "BLOB": bytes,
}


class Column(NamedTuple):
    """One column of a table."""

    name: str
    type: str
    is_required: bool
    has_default: bool
    place_in_key: int  # from 1; 0 if it is not in the primary key


class Table(NamedTuple):
    """A table whose rows are stored in the file."""

    name: str
    columns: list[Column]  # in the order of a stored record
    has_rowid: bool
    is_internal: bool  # it is part of a full-text index

    @property
    def rowid_column(self) -> Column | None:
        """The INTEGER PRIMARY KEY, which is stored as the rowid and as NULL in the record."""
        key = [column for column in self.columns if column.place_in_key]
        return key[0] if self.has_rowid and [each.type for each in key] == ["INTEGER"] else None

    def fits(self, record: PageRow) -> bool:
        """Return whether a record could be a row of this table. It may lack later columns."""
        rowid = self.rowid_column
        missing = self.columns[len(record.values) :]
        return (
            len(record.values) <= len(self.columns)
            and all(column.has_default or not column.is_required for column in missing)
            and all(
                value is None if column is rowid else _fits(column, value)
                for column, value in zip(self.columns, record.values, strict=False)
            )
        )


def _fits(column: Column, value: Value) -> bool:
    if value is None:
        return not (column.is_required or column.place_in_key)
    return isinstance(value, _TYPES.get(column.type, object))


def tables_of(db: sqlite3.Connection) -> dict[str, Table]:
    """Return the tables that are stored, by name. Virtual tables and views are not."""
    sql = """SELECT name, NOT wr, type = 'shadow' FROM pragma_table_list
             WHERE schema = 'main' AND type IN ('table', 'shadow') AND name != 'sqlite_schema'"""
    return {
        name: Table(name, _columns(db, name, has_rowid), bool(has_rowid), bool(is_internal))
        for name, has_rowid, is_internal in db.execute(sql).fetchall()
    }


def _columns(db: sqlite3.Connection, table: str, has_rowid: bool) -> list[Column]:
    order = "cid" if has_rowid else "pk = 0, pk, cid"  # without a rowid, the key is stored first
    sql = f"""SELECT name, upper(type), "notnull", dflt_value NOTNULL, pk
              FROM pragma_table_info(?) ORDER BY {order}"""
    return list(map(Column._make, db.execute(sql, (table,))))


def quote_name(name: str) -> str:
    """Quote the name of a table or column for use in SQL."""
    return '"' + name.replace('"', '""') + '"'


class Layout(NamedTuple):
    """A damaged file's schema version, and the page on which each table and index starts."""

    version: int
    roots: dict[str, int]  # by the name of the table or index
    definitions: dict[str, str]  # the CREATE statements of the tables in the file's own schema


def layout_of(pages: Pages, steps: Sequence[Step]) -> Layout:
    """Read a file's layout from its schema table, or infer it if that is damaged."""
    schema = Tree(pages, 1)
    roots = {}
    definitions = {}
    for record in schema.records():
        match record.values:
            case [kind, str(name), _, int(root), sql]:
                roots[name] = root
                if kind == "table" and isinstance(sql, str):
                    definitions[name] = sql
    if roots and not schema.is_damaged and pages.version > 0:
        return Layout(
            _version(pages.version, {*roots, *definitions.values()}, steps), roots, definitions
        )
    # The same steps always give the same pages to the same tables, so there are few possibilities.
    likely = max(_candidates(tuple(steps)), key=lambda each: (_score(each, pages), each.version))
    return Layout(likely.version, likely.roots | roots, definitions)


def _version(stated: int, features: set[str], steps: Sequence[Step]) -> int:
    """Return the stated version, unless the file has `_features` that only a later one has."""
    if stated >= len(steps):
        return stated
    version = stated
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        for number, step in enumerate(steps, 1):
            before = _features(db)
            step(db)
            if number > stated and features & (_features(db) - before):
                version = number
    return version


def _features(db: sqlite3.Connection) -> set[str]:
    """Return the names of the tables and indexes, and the tables' definitions."""
    definitions = db.execute("SELECT sql FROM sqlite_schema WHERE type = 'table'")
    return {*_roots(db), *(sql for (sql,) in definitions)}


class _Candidate(NamedTuple):
    """The layout of an empty database."""

    version: int
    roots: dict[str, int]
    tables: dict[str, Table]


@cache
def _candidates(steps: tuple[Step, ...]) -> list[_Candidate]:
    """Return the layout of each version, for each time that VACUUM may have reordered it."""
    candidates = []
    tables: dict[int, dict[str, Table]] = {}  # by version, since VACUUM does not change them
    for vacuumed_at in range(len(steps) + 1):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            set_file_format(db)
            for version, step in enumerate(steps, 1):
                step(db)
                if version not in tables:
                    tables[version] = tables_of(db)
                if version == vacuumed_at:
                    db.execute("VACUUM")
                if version >= vacuumed_at:
                    candidates.append(_Candidate(version, _roots(db), tables[version]))
    return candidates


def _score(candidate: _Candidate, pages: Pages) -> int:
    """Count the roots that hold what they would in the candidate, less those that do not."""
    score = 0
    for name, root in candidate.roots.items():
        table = candidate.tables.get(name)
        kind = pages.kind(root)
        if kind not in (*TABLE_KINDS, *INDEX_KINDS):
            continue
        if table and table.has_rowid:
            first = islice(Tree(pages, root).records(), 1)
            agrees = kind in TABLE_KINDS and all(table.fits(record) for record in first)
        else:
            agrees = kind in INDEX_KINDS
        score += 1 if agrees else -2
    return score


def _roots(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT name, rootpage FROM sqlite_schema WHERE rootpage > 0"))


def create_other_tables(db: sqlite3.Connection, layout: Layout) -> None:
    """Create the tables that the file has and our migrations do not make."""
    existing = tables_of(db)
    for name, sql in layout.definitions.items():
        if name not in existing and sql.startswith("CREATE TABLE"):
            with suppress(sqlite3.Error, ValueError):  # its name or its statement is damaged
                db.execute(sql)
