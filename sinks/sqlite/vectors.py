"""Vector search with numpy alone, since SQLite may be unable to load an extension.

Each vector is stored as int8 with a scale, and as one sign bit per dimension. The bits are held in
memory and give a shortlist. The shortlist's vectors are then read from the store and scored.
"""

import json
import sqlite3
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinks.index import Match
from sinks.quantization import Vectors, signs
from sinks.rows import EACH

SHORTLIST = 2000
_LOAD_ROWS = 4000  # as Python objects, rows take five times the room


class VectorIndex:
    """One model's sign bits in memory. Each search first loads any that are new."""

    def __init__(self, model: int, center: bytes | None) -> None:
        self.model = model
        self.center = center
        self._ids = self._turns = np.empty(0, np.int64)
        self._words = np.empty((0, 0), np.uint64)  # the sign bits: a row for each 64 dimensions

    def nearest(
        self, db: sqlite3.Connection, query: Vectors, count: int, among: Sequence[int] | None
    ) -> dict[int, Match]:
        """Return the `count` nearest messages, of all or of `among`, if so many exist."""
        self._catch_up(db)
        chosen = None if among is None else np.flatnonzero(np.isin(self._turns, among))
        ids = self._ids if chosen is None else self._ids[chosen]
        distances = self._distances(query, chosen) if len(ids) > SHORTLIST else None
        size = max(SHORTLIST, 2 * count)
        while True:
            is_all = distances is None or size >= len(ids)
            shortlist = ids if distances is None or is_all else ids[_smallest(distances, size)]
            matches = self._score(db, query, "id", np.sort(shortlist).tolist(), count)
            if is_all or len(matches) >= count:  # else long or deleted messages filled the list
                return matches
            size *= 4

    def score(self, db: sqlite3.Connection, query: Vectors, turns: list[int]) -> dict[int, Match]:
        """Return a match for each of these messages that has been embedded."""
        return self._score(db, query, "turn", turns, len(turns))

    def _score(
        self, db: sqlite3.Connection, query: Vectors, column: str, values: list[int], count: int
    ) -> dict[int, Match]:
        """Return the best `count` messages among the vectors whose `column` is in `values`."""
        sql = (
            f"SELECT turn, start, scale, data FROM vectors WHERE {column} IN {EACH} AND +model = ?"
        )
        rows = db.execute(sql, (json.dumps(values), self.model)).fetchall()
        if not rows:
            return {}
        turns, starts, scales, datas = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(datas), np.int8).reshape(len(datas), -1)
        # Not BLAS, which needs a copy in floats, and whose threads are slow to wake.
        cosines = np.einsum("ij,j->i", matrix, query) * np.array(scales, np.float32)
        listed = cosines.tolist()
        best: dict[int, Match] = {}
        for i in np.argsort(cosines)[::-1].tolist():
            if len(best) == count:
                break
            if turns[i] not in best:  # else it has a nearer chunk
                best[turns[i]] = Match(listed[i], starts[i])
        return best

    def _distances(
        self, query: Vectors, chosen: NDArray[np.intp] | None
    ) -> NDArray[np.uint16] | None:
        """Return the Hamming distances to the query, or None if there are no sign bits yet."""
        if self.center is None:
            return None
        distances = np.zeros(len(self._ids), np.uint16)
        wanted = np.frombuffer(signs(query, self.center), np.uint64)
        for words, word in zip(self._words, wanted, strict=True):
            distances += np.bitwise_count(words ^ word)
        return distances if chosen is None else distances[chosen]

    def _catch_up(self, db: sqlite3.Connection) -> None:
        last = int(self._ids[-1]) if len(self._ids) else 0
        sql = "SELECT id, turn, signs FROM vectors WHERE model = ? AND id > ? ORDER BY id"
        cursor = db.execute(sql, (self.model, last))
        parts = [(self._ids, self._turns, self._words)] if last else []
        known = len(parts)
        while rows := cursor.fetchmany(_LOAD_ROWS):
            ids, turns, bits = zip(*rows, strict=True)
            words = np.frombuffer(b"".join(bits), np.uint64).reshape(len(ids), len(bits[0]) // 8)
            parts.append((np.array(ids, np.int64), np.array(turns, np.int64), words.T))
        if len(parts) > known:
            joined = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
            self._ids, self._turns, self._words = map(np.ascontiguousarray, joined)


class SqliteVectorSearch(NamedTuple):
    """The `VectorSearch` of one search, over a `VectorIndex` that outlives it."""

    vectors: VectorIndex
    db: sqlite3.Connection
    selected: Callable[[], Sequence[int] | None]
    without: Collection[int]

    def nearest(self, query: Vectors, count: int) -> dict[int, Match]:
        found = self.vectors.nearest(self.db, query, count + len(self.without), self.selected())
        return {turn: match for turn, match in found.items() if turn not in self.without}

    def score(self, query: Vectors, turns: list[int]) -> dict[int, Match]:
        return self.vectors.score(self.db, query, turns)


def _smallest(distances: NDArray[np.uint16], count: int) -> NDArray[np.intp]:
    """Return the indexes of the `count` smallest distances, in no order."""
    return np.argpartition(distances, count)[:count]
