"""The SQL for sync's rows: one for each entry seen, which outlives the entry and its memories."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from agent_memory.markdown_sync.entries import Entry, hash_text
from agent_memory.memory import tables as memory_tables
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql, placeholders

ID_PREFIX = "sync"
_IDS_AT_ONCE = 500

# What someone other than sync has done to a memory, most drastic first.
MemoryChange = Literal["forgotten", "deleted", "superseded", "edited"]


class Holding(NamedTuple):
    """The record that a memory was made from an entry."""

    memory: str
    source: str  # the hash of the body that it was made from
    written: str  # the hash of the memory's text, as sync wrote it
    is_note: bool  # False if an agent recorded it


class Row(NamedTuple):
    """What the store keeps of an entry. It holds hashes of the entry's text, never the text."""

    id: str
    project: str
    file: str
    heading: str
    body: str | None = None  # the body that memory is in step with, once it has been
    read: str | None = None  # the body that an agent last finished recording from
    earlier: tuple[str, ...] = ()  # the bodies that the entry had before
    overruled: tuple[str, ...] = ()  # the bodies that lost a conflict to memory
    holdings: tuple[Holding, ...] = ()
    checkout: str | None = None  # where `body` was read
    at: int = 0

    def is_in_place_of(self, entry: Entry) -> bool:
        """Return whether the entry has this row's file and heading."""
        return self.file == entry.hashes.file and self.heading == entry.hashes.heading


class HeldMemory(NamedTuple):
    """A memory that was made from an entry, as it is now. `memory` is None once forgotten."""

    holding: Holding
    memory: Memory | None = None
    text: str = ""
    is_current: bool = False

    @property
    def memory_change(self) -> MemoryChange | None:
        """What others have done to the memory, or None if it is as sync wrote it."""
        if not self.memory:
            return "forgotten"
        # A memory with no origin is someone's own, written where ours was deleted.
        if self.memory.deleted or not self.memory.origin:
            return "deleted"
        if not self.is_current:
            return "superseded"
        return None if hash_text(self.text) == self.holding.written else "edited"


def select(sql: Sql, where: str, *parameters: object) -> list[Row]:
    """Return the rows that match an SQL condition, oldest first."""
    statement = f"SELECT {', '.join(Row._fields)} FROM sync_ledger WHERE {where} ORDER BY at, id"
    return [_decode_row(values) for values in sql.rows(statement, *parameters)]


def save(sql: Sql, row: Row) -> None:
    """Store a row, replacing any with its id."""
    values = [json.dumps(value) if isinstance(value, tuple) else value for value in row]
    sql.run("DELETE FROM sync_ledger WHERE id = ?", row.id)
    sql.run(f"INSERT INTO sync_ledger VALUES {placeholders(len(values))}", *values)


def held_memories(sql: Sql, rows: Collection[Row]) -> dict[str, list[HeldMemory]]:
    """Return the memories that were made from each row, by the row's id."""
    ids = [holding.memory for row in rows for holding in row.holdings]
    found: dict[str, tuple[Memory, str, bool]] = {}
    for start in range(0, len(ids), _IDS_AT_ONCE):
        batch = ids[start : start + _IDS_AT_ONCE]
        for *fields, text, is_current in sql.rows(
            f"""SELECT {", ".join(f"memories.{name}" for name in Memory._fields)}, text,
                       {memory_tables.IS_CURRENT}
                FROM memories JOIN memory_versions AS latest
                    ON latest.memory = id AND latest.version = memories.version
                WHERE id IN {placeholders(len(batch))}""",
            *batch,
        ):
            memory = Memory(*fields)
            found[memory.id] = memory, text, bool(is_current)

    def load(holding: Holding) -> HeldMemory:
        if holding.memory not in found:
            return HeldMemory(holding)
        memory, text, is_current = found[holding.memory]
        return HeldMemory(holding, memory=memory, text=text, is_current=is_current)

    return {row.id: [load(holding) for holding in row.holdings] for row in rows}


def set_origin(sql: Sql, memory: str, file: str) -> None:
    """Record that an imported memory's entry has moved to another file."""
    sql.run("UPDATE memories SET origin = ? WHERE id = ? AND origin IS NOT NULL", file, memory)


def _decode_row(values: Sequence[Any]) -> Row:
    columns = dict(zip(Row._fields, values, strict=True))
    columns["earlier"] = tuple(json.loads(columns["earlier"]))
    columns["overruled"] = tuple(json.loads(columns["overruled"]))
    columns["holdings"] = tuple(map(Holding._make, json.loads(columns["holdings"])))
    return Row(**columns)
