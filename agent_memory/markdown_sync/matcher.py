"""Pairs each entry with its row from an earlier sync, by text and place: sections have no ids."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from agent_memory.markdown_sync.entries import Entry
from agent_memory.markdown_sync.tables import Row

_MIN_SHARED_WORDS = 0.7  # the share of their words that two texts have in common
_MAX_COMPARISONS = 100_000

_Key = Callable[[str, str, str | None], Hashable]  # of the hashes of file, heading and body


def match(
    entries: Sequence[Entry], rows: Sequence[Row], texts: Mapping[str, str]
) -> dict[str, Row]:
    """Return each entry's row, by the entry's id. The strongest evidence is used first.

    `texts` is what memory holds for each row, by the row's id.
    """
    pairing = _Pairing(entries, rows)
    pairing.pair(lambda file, heading, body: (file, heading, body))
    pairing.pair(lambda file, heading, body: (heading, body))  # moved
    pairing.pair(lambda file, heading, body: (file, body))  # renamed
    pairing.pair(lambda file, heading, body: body)  # both
    pairing.pair(lambda file, heading, body: (file, heading), only_if_unique=True)  # edited
    pairing.pair_with_earlier_bodies()  # as another branch has it
    pairing.pair_by_shared_words(
        texts
    )  # edited, and also renamed, moved or under a repeated heading
    pairing.pair(lambda file, heading, body: (file, heading))
    return pairing.pairs


class _Pairing:
    """The pairs that have been made, and the entries and rows that are still unpaired."""

    def __init__(self, entries: Iterable[Entry], rows: Iterable[Row]) -> None:
        self.pairs: dict[str, Row] = {}
        self._entries = {entry.id: entry for entry in entries}
        self._rows = {row.id: row for row in rows}

    def pair(self, key: _Key, only_if_unique: bool = False) -> None:
        """Pair the entries and rows that have the same key, in order."""
        entries_by_key = defaultdict(list)
        rows_by_key = defaultdict(list)
        for entry in self._entries.values():
            hashes = entry.hashes
            entries_by_key[key(hashes.file, hashes.heading, hashes.body)].append(entry.id)
        for row in self._rows.values():
            rows_by_key[key(row.file, row.heading, row.body)].append(row.id)
        for value, entry_ids in entries_by_key.items():
            row_ids = rows_by_key[value]
            if not only_if_unique or len(entry_ids) == len(row_ids) == 1:
                self._add_pairs(zip(entry_ids, row_ids, strict=False))

    def pair_with_earlier_bodies(self) -> None:
        """Pair each entry with a row that once had its body."""
        row_by_body = {body: row.id for row in self._rows.values() for body in row.earlier}
        self._add_pairs(
            [(id, row_by_body.get(entry.hashes.body, "")) for id, entry in self._entries.items()]
        )

    def pair_by_shared_words(self, texts: Mapping[str, str]) -> None:
        """Pair entries and rows that share most of their words, or any if in the same place."""
        if not 0 < len(self._entries) * len(self._rows) <= _MAX_COMPARISONS:
            return
        known = {id: _words(texts[id]) for id in self._rows}
        candidates = []
        for entry in self._entries.values():
            words = _words(entry.text)
            for id, theirs in known.items():
                shared = len(words & theirs)
                share = shared / (len(words) + len(theirs) - shared or 1)
                is_in_place = self._rows[id].is_in_place_of(entry)
                if share >= _MIN_SHARED_WORDS or (is_in_place and shared):
                    candidates.append((-share, entry.id, id))
        self._add_pairs((entry, row) for _, entry, row in sorted(candidates))

    def _add_pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        for entry, row in pairs:
            if entry in self._entries and row in self._rows:
                del self._entries[entry]
                self.pairs[entry] = self._rows.pop(row)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
