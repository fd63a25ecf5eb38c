"""Embeds memories, and compares their vectors with a query's.

Memories are few, so their vectors are made when a search or `ingest` finds them missing, and all
are compared with each query.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from agent_memory.store.knowledge import Database, Sql
from pipeline.embedding.chunks import chunks
from sinks.quantization import Vectors, quantize

MAX_CHUNKS = 8  # what lies beyond is found by keyword only


class Encoder(Protocol):
    """Turns texts into unit vectors, in this process or in another."""

    def encode_query(self, text: str) -> Vectors: ...

    def encode_passages(self, texts: Sequence[str]) -> Vectors:
        """Return a matrix with one row for each text, in order."""


def embed(
    db: Database,
    model: str,
    encoder: Encoder,
    waiting: list[tuple[int, str]],
    max_chunks: int,
) -> int:
    """Embed numbered texts in order, up to about `max_chunks`, and return how many were done."""
    chosen: dict[int, list[str]] = {}
    for number, text in waiting:
        chosen[number] = [chunk for _, chunk in chunks(text)[:MAX_CHUNKS]]
        max_chunks -= len(chosen[number])
        if max_chunks <= 0:
            break
    vectors = iter(
        encoder.encode_passages([chunk for passages in chosen.values() for chunk in passages])
    )
    with db.writing() as sql:
        for number, passages in chosen.items():
            sql.run("DELETE FROM memory_vectors WHERE number = ?", number)
            is_there = sql.run("UPDATE memory_index SET model = ? WHERE number = ?", model, number)
            quantized = [quantize(next(vectors), None) for _ in passages]
            if not is_there:  # the memory changed while it was being embedded
                continue
            for _, scale, data in quantized:
                insert = "INSERT INTO memory_vectors (number, scale, data) VALUES (?, ?, ?)"
                sql.run(insert, number, scale, data)
    return len(chosen)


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
