"""Works out each entry's state: whether the file, memory or both have changed since a sync."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from agent_memory.markdown_sync import tables
from agent_memory.markdown_sync.entries import Entry, Scan, hash_text
from agent_memory.markdown_sync.matcher import match
from agent_memory.markdown_sync.tables import HeldMemory, MemoryChange, Row
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql

State = Literal["new", "changed", "moved", "conflict", "behind", "synced", "skipped"] | MemoryChange
MEMORY_CHANGES: tuple[MemoryChange, ...] = get_args(MemoryChange)
PENDING: tuple[State, ...] = ("new", "changed", "moved")  # an import would write these


@dataclass(frozen=True)
class Item:
    """An entry, with its row and the memories that were made from it."""

    entry: Entry
    checkout: str
    row: Row | None = None
    held: Sequence[HeldMemory] = ()

    @cached_property
    def state(self) -> State:
        """The entry's state, under the name that reports use."""
        row = self.row
        if not row:
            return "new"
        body = self.entry.hashes.body
        diverged = [
            each for each in self.held if each.memory_change and not self._has_same_edit(each)
        ]
        changes = {each.memory_change for each in diverged}
        change = next((change for change in MEMORY_CHANGES if change in changes), None)
        if change and (change == "forgotten" or body in (row.body, *row.overruled)):
            return change
        if body == row.body:
            if any(self._has_same_edit(each) for each in self.held):
                return "changed"  # in the same way on both sides
            if not self.held:
                return "skipped"
            return "moved" if self.has_moved else "synced"
        is_from_other_checkout = (
            row.checkout is not None
            and row.checkout != self.checkout
            and os.path.isdir(row.checkout)
        )
        if body in row.earlier and is_from_other_checkout:
            return "behind"
        if any(each.holding.source != body for each in diverged):
            return "conflict"
        return "changed" if row.body else "new"

    @property
    def has_moved(self) -> bool:
        """Whether the entry's file or heading has changed since the last sync."""
        return self.row is not None and not self.row.is_in_place_of(self.entry)

    @property
    def is_unread(self) -> bool:
        """Whether an agent has yet to record knowledge from the entry's present text."""
        is_read = self.row and self.row.read == self.entry.hashes.body
        return not is_read and self.is_open

    @property
    def is_open(self) -> bool:
        """Whether knowledge may be recorded from the entry.

        A change to a memory that was already recorded from it does not prevent that.
        """
        if self.state in ("conflict", "behind", "forgotten"):
            return False
        return self.state not in MEMORY_CHANGES or bool(self.recorded)

    @property
    def note(self) -> HeldMemory | None:
        """The note that an import made from the entry, if any."""
        return next((each for each in self.held if each.holding.is_note), None)

    @property
    def recorded(self) -> list[HeldMemory]:
        """The memories that an agent has recorded from the entry's present text."""
        body = self.entry.hashes.body
        return [
            each for each in self.held if not each.holding.is_note and each.holding.source == body
        ]

    def _has_same_edit(self, held: HeldMemory) -> bool:
        """Return whether the note was edited to exactly the text that the file now has."""
        return (
            held.memory_change == "edited" and held.holding.is_note and held.text == self.entry.text
        )


class Comparison(NamedTuple):
    """The result of comparing a checkout's entries with memory."""

    items: list[Item]
    missing: list[Memory]  # whose entries this checkout does not have


def compare(sql: Sql, project: str, checkout: str, scan: Scan) -> Comparison:
    """Pair the scanned entries with the project's rows and memories."""
    # Nothing is known of a file that cannot be read, so its entries do not count as gone or moved.
    unreadable = {hash_text(problem.path) for problem in scan.problems}
    rows = [row for row in tables.select(sql, "project = ?", project) if row.file not in unreadable]
    held_by_row = tables.held_memories(sql, rows)
    texts = {id: "\n".join(each.text for each in held) for id, held in held_by_row.items()}
    row_by_entry = match(scan.entries, rows, texts)
    items = []
    for entry in scan.entries:
        row = row_by_entry.get(entry.id)
        items.append(Item(entry, checkout, row=row, held=held_by_row.pop(row.id) if row else ()))
    missing = [
        each.memory
        for held in held_by_row.values()
        for each in held
        if each.memory and each.memory_change in (None, "edited")
    ]
    return Comparison(items, missing)
