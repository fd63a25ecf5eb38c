"""How each entry stands to memory: which of the two has changed since they were last in step."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from agent_memory.markdown_sync import tables
from agent_memory.markdown_sync.entries import Entry, Scan, hashed
from agent_memory.markdown_sync.matcher import match
from agent_memory.markdown_sync.tables import Fate, Held, Row
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql

State = Literal["new", "changed", "moved", "conflict", "behind", "synced", "skipped"] | Fate
FATES: tuple[Fate, ...] = get_args(Fate)
PENDING: tuple[State, ...] = ("new", "changed", "moved")


@dataclass(frozen=True)
class Item:
    """An entry, with what the ledger and memory have of it."""

    entry: Entry
    checkout: str
    row: Row | None = None
    held: Sequence[Held] = ()

    @cached_property
    def state(self) -> State:
        row, body = self.row, self.entry.hashes.body
        if not row:
            return "new"
        touched = [each for each in self.held if each.fate and not self._agrees(each)]
        fate = next((fate for fate in FATES if any(each.fate == fate for each in touched)), None)
        if fate and (fate == "forgotten" or body in (row.body, *row.overruled)):
            return fate
        if body == row.body:
            if any(self._agrees(each) and each.fate for each in self.held):
                return "changed"  # in both, alike
            return "skipped" if not self.held else "moved" if self.has_moved else "synced"
        is_elsewhere = row.checkout not in (None, self.checkout) and os.path.isdir(
            row.checkout or ""
        )
        if body in row.earlier and is_elsewhere:
            return "behind"
        if any(each.holding.source != body for each in touched):
            return "conflict"
        return "changed" if row.body else "new"

    @property
    def has_moved(self) -> bool:
        return bool(self.row and (self.row.file, self.row.heading) != self.entry.hashes[:2])

    @property
    def is_unread(self) -> bool:
        """Whether an agent should be handed it."""
        is_read = self.row and self.row.read == self.entry.hashes.body
        return not is_read and self.is_open

    @property
    def is_open(self) -> bool:
        """Whether knowledge may be recorded from it. What is recorded may be changed meanwhile."""
        if self.state in ("conflict", "behind", "forgotten"):
            return False
        return self.state not in FATES or bool(self.recorded)

    @property
    def note(self) -> Held | None:
        return next((each for each in self.held if each.holding.is_note), None)

    @property
    def recorded(self) -> list[Held]:
        """What an agent has made of the entry as it is now."""
        body = self.entry.hashes.body
        return [h for h in self.held if not h.holding.is_note and h.holding.source == body]

    def _agrees(self, held: Held) -> bool:
        return held.fate == "edited" and held.holding.is_note and held.text == self.entry.text


class Survey(NamedTuple):
    items: list[Item]
    missing: list[Memory]  # whose entries this checkout does not have


def survey(sql: Sql, project: str, checkout: str, found: Scan) -> Survey:
    # Of a file that cannot be read, nothing is known: not that its entries have gone or moved.
    unreadable = {hashed(problem.path) for problem in found.problems}
    rows = [r for r in tables.select(sql, "project = ?", project) if r.file not in unreadable]
    held = tables.held(sql, rows)
    texts = {id: "\n".join(each.text for each in some) for id, some in held.items()}
    pairs = match(found.entries, rows, texts)
    items = [
        Item(entry, checkout, row := pairs.get(entry.id), held.pop(row.id) if row else ())
        for entry in found.entries
    ]
    left = [each for some in held.values() for each in some if each.fate in (None, "edited")]
    return Survey(items, [each.memory for each in left if each.memory])
