"""Copies every readable row of a damaged database into a new one, whatever its tables are."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from sinks.sqlite.database import set_file_format, transaction
from sinks.sqlite.migrations import Step
from sinks.sqlite.repair.pages import TABLE_LEAF, PageRow, Pages, Tree, Value
from sinks.sqlite.repair.schema import (
    Layout,
    Table,
    create_other_tables,
    layout_of,
    quote_name,
    tables_of,
)


class Salvage:
    """Fills an empty database from a damaged file's pages, and leaves its full-text indexes empty.

    Rows may then refer to others that were lost, which only the schema's owner can put right.
    """

    def __init__(self, pages: Pages, db: sqlite3.Connection, steps: Sequence[Step]) -> None:
        self.lost_rows: dict[str, int | None] = {}  # by table; None if it is not known how many
        self._pages = pages
        self._db = db
        self._steps = steps
        self._layout: Layout = layout_of(pages, steps)

    def run(self) -> None:
        """Copy the rows into the schema that the damaged file has, and then migrate."""
        db = self._db
        version = self._layout.version
        set_file_format(db)
        with transaction(db):
            for step in self._steps[:version]:
                step(db)
            create_other_tables(db, self._layout)
            triggers = dict(
                db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
            )
            for name in triggers:  # the rows that they wrote are copied too
                db.execute(f"DROP TRIGGER {quote_name(name)}")
            self._copy_tables()
            for sql in triggers.values():
                db.execute(sql)
            for step in self._steps[version:]:
                step(db)
            db.execute(f"PRAGMA user_version = {len(self._steps)}")

    def index_entries(self, name: str) -> Iterator[list[Value]]:
        """Yield the readable entries of one of the damaged file's indexes, each with its rowid."""
        return (record.values for record in self._tree(name, is_index=True).records())

    def _tree(self, name: str, is_index: bool) -> Tree:
        return Tree(self._pages, self._layout.roots.get(name, 0), is_index)

    def _copy_tables(self) -> None:
        tables = tables_of(self._db)
        trees = {name: self._tree(name, not table.has_rowid) for name, table in tables.items()}
        detached = self._detached_leaves(tables, trees)
        # SQLite writes to sqlite_sequence as the others are filled, so it goes last.
        for name in sorted(tables, key=lambda name: name == "sqlite_sequence"):
            if not tables[name].is_internal:
                self._copy(tables[name], [trees[name], *detached.get(name, [])])

    def _detached_leaves(
        self, tables: dict[str, Table], trees: dict[str, Tree]
    ) -> dict[str, list[Tree]]:
        """Find the leaves below damaged pages, each by the one damaged table that its rows fit.

        Free pages are not among them, since `secure_delete` fills those with zeros.
        """
        damaged = [t for t in tables.values() if t.has_rowid and trees[t.name].is_damaged]
        reached = {number for tree in trees.values() for number in tree.numbers}
        found: dict[str, list[Tree]] = {}
        if not damaged:
            return found
        for number in range(2, self._pages.count + 1):
            if number not in reached and self._pages.kind(number) == TABLE_LEAF:
                leaf = Tree(self._pages, number)
                if owner := _owner(list(leaf.records()), damaged):
                    found.setdefault(owner.name, []).append(leaf)
        return found

    def _copy(self, table: Table, trees: list[Tree]) -> None:
        """Copy one table's readable rows, and record how many were lost."""
        name = quote_name(table.name)
        initial = self._db.execute(f"SELECT * FROM {name}").fetchall()
        self._db.execute(f"DELETE FROM {name}")
        read, copied = self._insert(table, (record for tree in trees for record in tree.records()))
        is_damaged = copied < read or any(tree.is_damaged for tree in trees)
        if is_damaged and not copied:  # the rows that migrations put there are better than none
            for row in initial:
                self._db.execute(f"INSERT INTO {name} VALUES ({_placeholders(len(row))})", row)
        expected = self._rows_in_index(table)
        if expected is not None and expected > copied:
            self.lost_rows[table.name] = expected - copied
        elif expected is None and is_damaged:
            self.lost_rows[table.name] = None

    def _insert(self, table: Table, records: Iterable[PageRow]) -> tuple[int, int]:
        """Insert records, and return how many there were and how many could be stored."""
        read = copied = 0
        rowid = table.rowid_column
        for width, alike in groupby(records, lambda record: len(record.values)):
            columns = table.columns[:width]
            kept = [place for place, column in enumerate(columns) if column is not rowid]
            names = [quote_name(columns[place].name) for place in kept]
            names += ["rowid"] if table.has_rowid else []
            sql = f"""INSERT OR IGNORE INTO {quote_name(table.name)} ({", ".join(names)})
                      VALUES ({_placeholders(len(names))})"""
            for record in alike:
                read += 1
                if width == len(columns):
                    row = [record.values[place] for place in kept]
                    row += [record.rowid] if table.has_rowid else []
                    copied += self._db.execute(sql, row).rowcount
        return read, copied

    def _rows_in_index(self, table: Table) -> int | None:
        """Return how many rows a table had, if it has a sound index of them all."""
        sql = "SELECT name FROM pragma_index_list(?) WHERE NOT partial"
        for (name,) in self._db.execute(sql, (table.name,)).fetchall():
            index = self._tree(name, is_index=True)
            count = sum(1 for _ in index.records())
            if not index.is_damaged:
                return count
        return None


def _owner(records: list[PageRow], candidates: list[Table]) -> Table | None:
    """Return the only table that most of the records fit, preferring one with all their columns."""
    fitting = [table for table in candidates if 2 * sum(map(table.fits, records)) > len(records)]
    exact = [table for table in fitting if len(table.columns) == len(records[0].values)]
    owners = exact or fitting
    return owners[0] if len(owners) == 1 else None


def _placeholders(count: int) -> str:
    return ", ".join("?" * count)
