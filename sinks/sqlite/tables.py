"""Describes a database's tables, so that checking and salvage need not know the schema."""

import sqlite3
from typing import NamedTuple

from sinks.sqlite.pages import PageRow, Value

_TYPES: dict[str, type | tuple[type, ...]] = {
    "INTEGER": int,
    "BIGINT": int,
    "REAL": (int, float),
    "TEXT": str,
    "BLOB": bytes,
}


class Column(NamedTuple):
    name: str
    type: str
    is_required: bool
    has_default: bool
    place_in_key: int  # from 1; 0 if it is not in the primary key


class Table(NamedTuple):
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
        """Whether a record could be a row of this table. It may lack columns that were added."""
        rowid, missing = self.rowid_column, self.columns[len(record.values) :]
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


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
