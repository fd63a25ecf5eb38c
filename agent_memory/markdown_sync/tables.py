"""A row for each entry that sync has met, which outlives the entry and its memories."""

import json
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from agent_memory.markdown_sync.entries import hashed
from agent_memory.memory import tables
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql, placeholders

ID_PREFIX = "sync"
_IDS_AT_ONCE = 500

Fate = Literal["forgotten", "deleted", "superseded", "edited"]


class Holding(NamedTuple):
    """A memory that was made from an entry."""

    memory: str
    source: str  # the hash of the body that it was made from
    written: str  # and of its own text, as sync wrote it
    is_note: bool  # else an agent recorded it


class Row(NamedTuple):
    """The migration describes each field."""

    id: str
    project: str
    file: str
    heading: str
    body: str | None = None
    read: str | None = None
    earlier: tuple[str, ...] = ()
    overruled: tuple[str, ...] = ()
    holdings: tuple[Holding, ...] = ()
    checkout: str | None = None
    at: int = 0


class Held(NamedTuple):
    """A holding's memory as it is now."""

    holding: Holding
    memory: Memory | None = None
    text: str = ""
    is_current: bool = False

    @property
    def fate(self) -> Fate | None:
        """What others have done to it."""
        if not self.memory:
            return "forgotten"
        # One with no origin is someone's own, written where ours was deleted.
        if self.memory.deleted or not self.memory.origin:
            return "deleted"
        if not self.is_current:
            return "superseded"
        return None if hashed(self.text) == self.holding.written else "edited"


def select(sql: Sql, where: str, *parameters: object) -> list[Row]:
    statement = f"SELECT {', '.join(Row._fields)} FROM sync_ledger WHERE {where} ORDER BY at, id"
    return [_decoded(*row) for row in sql.rows(statement, *parameters)]


def save(sql: Sql, row: Row) -> None:
    values = [json.dumps(value) if isinstance(value, tuple) else value for value in row]
    sql.run("DELETE FROM sync_ledger WHERE id = ?", row.id)
    sql.run(f"INSERT INTO sync_ledger VALUES {placeholders(len(values))}", *values)


def held(sql: Sql, rows: Collection[Row]) -> dict[str, list[Held]]:
    """By each row's id."""
    ids = [holding.memory for row in rows for holding in row.holdings]
    found: dict[str, tuple[Memory, str, bool]] = {}
    for start in range(0, len(ids), _IDS_AT_ONCE):
        some = ids[start : start + _IDS_AT_ONCE]
        for *fields, text, is_current in sql.rows(
            f"""SELECT {", ".join(f"memories.{name}" for name in Memory._fields)}, text,
                       {tables.IS_CURRENT}
                FROM memories JOIN memory_versions AS latest
                    ON latest.memory = id AND latest.version = memories.version
                WHERE id IN {placeholders(len(some))}""",
            *some,
        ):
            found[fields[0]] = Memory(*fields), text, bool(is_current)
    return {row.id: [Held(h, *found.get(h.memory, ())) for h in row.holdings] for row in rows}


def set_origin(sql: Sql, memory: str, file: str) -> None:
    sql.run("UPDATE memories SET origin = ? WHERE id = ? AND origin IS NOT NULL", file, memory)


def _decoded(*values: Any) -> Row:
    earlier, overruled, holdings = (tuple(json.loads(each)) for each in values[6:9])
    holdings = tuple(Holding(*each) for each in holdings)
    return Row(*values)._replace(earlier=earlier, overruled=overruled, holdings=holdings)
