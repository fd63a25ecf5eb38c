"""Stores memories' vectors, which are made when a search or `ingest` finds them missing."""

from collections.abc import Callable

from agent_memory.store.knowledge import Database
from pipeline.embedding.chunks import chunks

MAX_CHUNKS = 8  # what lies beyond is found by keyword only

StoredVector = tuple[float, bytes]  # its scale, and its int8 values


def embed(
    db: Database,
    model: str,
    encode: Callable[[list[str]], list[StoredVector]],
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
    vectors = iter(encode([chunk for passages in chosen.values() for chunk in passages]))
    with db.writing() as sql:
        for number, passages in chosen.items():
            sql.run("DELETE FROM memory_vectors WHERE number = ?", number)
            is_there = sql.run("UPDATE memory_index SET model = ? WHERE number = ?", model, number)
            quantized = [next(vectors) for _ in passages]
            if not is_there:  # the memory changed while it was being embedded
                continue
            for scale, data in quantized:
                insert = "INSERT INTO memory_vectors (number, scale, data) VALUES (?, ?, ?)"
                sql.run(insert, number, scale, data)
    return len(chosen)
