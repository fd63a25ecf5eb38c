"""Sections have no ids, so which row an entry belongs to is told from its text and its place."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from agent_memory.markdown_sync.entries import Entry
from agent_memory.markdown_sync.tables import Row

_MOSTLY_THE_SAME = 0.7  # the share of their words that two texts have in common
_MAX_COMPARISONS = 100_000

_Key = Callable[[str, str, str | None], Hashable]  # of the hashes of file, heading and body


def match(
    entries: Sequence[Entry], rows: Sequence[Row], texts: Mapping[str, str]
) -> dict[str, Row]:
    """By each entry's id, on the best evidence first. `texts` is what memory holds of each row."""
    pool = _Pool(entries, rows)
    pool.pair(lambda file, heading, body: (file, heading, body))
    pool.pair(lambda file, heading, body: (heading, body))  # moved
    pool.pair(lambda file, heading, body: (file, body))  # renamed
    pool.pair(lambda file, heading, body: body)  # both
    pool.pair(lambda file, heading, body: (file, heading), if_alone=True)  # edited
    pool.pair_with_earlier_bodies()  # as another branch has it
    pool.pair_alike(texts)  # edited, and also renamed, moved or under a repeated heading
    pool.pair(lambda file, heading, body: (file, heading))
    return pool.pairs


class _Pool:
    """The entries and rows that are still single."""

    def __init__(self, entries: Iterable[Entry], rows: Iterable[Row]) -> None:
        self.pairs: dict[str, Row] = {}
        self._entries = {entry.id: entry for entry in entries}
        self._rows = {row.id: row for row in rows}

    def pair(self, key: _Key, if_alone: bool = False) -> None:
        groups = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
        for entry in self._entries.values():
            groups[key(*entry.hashes)][0].append(entry.id)
        for row in self._rows.values():
            groups[key(row.file, row.heading, row.body)][1].append(row.id)
        for entries, rows in groups.values():
            if not if_alone or len(entries) == len(rows) == 1:
                self._join(zip(entries, rows, strict=False))

    def pair_with_earlier_bodies(self) -> None:
        had = {body: row.id for row in self._rows.values() for body in row.earlier}
        self._join([(id, had.get(entry.hashes.body, "")) for id, entry in self._entries.items()])

    def pair_alike(self, texts: Mapping[str, str]) -> None:
        if not 0 < len(self._entries) * len(self._rows) <= _MAX_COMPARISONS:
            return
        known = {id: _words(texts[id]) for id in self._rows}
        candidates = []
        for entry in self._entries.values():
            words = _words(entry.text)
            for id, theirs in known.items():
                shared = len(words & theirs)
                share = shared / (len(words) + len(theirs) - shared or 1)
                row = self._rows[id]
                is_in_place = (row.file, row.heading) == entry.hashes[:2]
                if share >= _MOSTLY_THE_SAME or (is_in_place and shared):
                    candidates.append((-share, entry.id, id))
        self._join((entry, row) for _, entry, row in sorted(candidates))

    def _join(self, pairs: Iterable[tuple[str, str]]) -> None:
        for entry, row in pairs:
            if entry in self._entries and row in self._rows:
                del self._entries[entry]
                self.pairs[entry] = self._rows.pop(row)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
