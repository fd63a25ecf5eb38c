"""Works out which schema a damaged file has, and on which page each table and index starts."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from sinks.sqlite.database import set_file_format
from sinks.sqlite.migrations import Step
from sinks.sqlite.pages import INDEX_KINDS, TABLE_KINDS, Pages, Tree
from sinks.sqlite.tables import tables_of


class Layout(NamedTuple):
    version: int
    roots: dict[str, int]  # by the name of the table or index
    definitions: dict[str, str]  # the CREATE statements of the tables in the file's own schema


def layout_of(pages: Pages, steps: Sequence[Step]) -> Layout:
    schema, roots, definitions = Tree(pages, 1), {}, {}
    for record in schema.records():
        match record.values:
            case [kind, str(name), _, int(root), sql]:
                roots[name] = root
                if kind == "table" and isinstance(sql, str):
                    definitions[name] = sql
    if roots and not schema.is_damaged and pages.version > 0:
        return Layout(_version(pages.version, set(roots), steps), roots, definitions)
    # The same steps always give the same pages to the same tables, so there are few possibilities.
    scored = ((_score(db, pages), version, _roots(db)) for version, db in _possibilities(steps))
    _, version, likely_roots = max(scored, key=lambda each: each[:2])
    return Layout(version, likely_roots | roots, definitions)


def _version(stated: int, names: set[str], steps: Sequence[Step]) -> int:
    """Return the stated version, unless the file has tables that only a later one has."""
    version = stated
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        for number, step in enumerate(steps, 1):
            before = set(_roots(db))
            step(db)
            if number > stated and names & (set(_roots(db)) - before):
                version = number
    return version


def _possibilities(steps: Sequence[Step]) -> Iterator[tuple[int, sqlite3.Connection]]:
    """Yield an empty database of each version, for each time that VACUUM may have reordered it."""
    for vacuumed_at in range(len(steps) + 1):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            set_file_format(db)
            for version, step in enumerate(steps, 1):
                step(db)
                if version == vacuumed_at:
                    db.execute("VACUUM")
                if version >= vacuumed_at:
                    yield version, db


def _score(db: sqlite3.Connection, pages: Pages) -> int:
    """Count the roots that hold in the file what they would in `db`, less those that do not."""
    tables, score = tables_of(db), 0
    for name, root in _roots(db).items():
        table, kind = tables.get(name), pages.kind(root)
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
    for name, sql in layout.definitions.items():
        if name not in tables_of(db) and sql.startswith("CREATE TABLE"):
            with suppress(sqlite3.Error, ValueError):  # its name or its statement is damaged
                db.execute(sql)
