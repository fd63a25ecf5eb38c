"""Compares memories' vectors with a query's. Memories are few, so all are compared."""

import numpy as np

from agent_memory.store.knowledge import Sql
from sinks.quantization import Vectors


class MemoryVectors:
    """One model's vectors, cached until the stored ones change."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._state: object = None
        self._numbers = np.empty(0, np.int64)
        self._scales = np.empty(0, np.float32)
        self._matrix = np.empty((0, 0), np.int8)

    def cosines(self, sql: Sql, query: Vectors) -> dict[int, float]:
        """Return the cosine of each embedded memory's best chunk, by its index number."""
        self._reload_if_changed(sql)
        if not len(self._numbers):
            return {}
        cosines = np.einsum("ij,j->i", self._matrix, query) * self._scales
        order = np.argsort(cosines)
        return dict(zip(self._numbers[order].tolist(), cosines[order].tolist(), strict=True))

    def _reload_if_changed(self, sql: Sql) -> None:
        state = sql.rows("SELECT count(*), max(id), sum(number) FROM memory_vectors")
        if state == self._state:
            return
        select = "SELECT number, scale, data FROM memory_vectors JOIN memory_index USING (number)"
        rows = sql.rows(f"{select} WHERE model || '' = ?", self.model)
        self._state = state
        self._numbers = np.array([number for number, _, _ in rows], np.int64)
        self._scales = np.array([scale for _, scale, _ in rows], np.float32)
        data = np.frombuffer(b"".join(data for _, _, data in rows), np.int8)
        self._matrix = data.reshape(len(rows), -1) if rows else self._matrix
