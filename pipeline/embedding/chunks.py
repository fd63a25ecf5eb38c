"""A message is embedded in pieces, and scores as its best one."""

import math

CHUNK_CHARS = 500
MAX_MESSAGE_CHARS = 32_000  # what lies beyond is found by keyword only

_BREAKS = ("\n\n", "\n", ". ", "。", " ")


def chunks(text: str) -> list[tuple[int, str]]:
    """Each piece with its start. They are of about equal length, and end at the best break near."""
    text = text[:MAX_MESSAGE_CHARS]
    pieces = []
    start = 0
    while (left := len(text) - start) > CHUNK_CHARS:
        length = min(CHUNK_CHARS, left // math.ceil(left / CHUNK_CHARS) + CHUNK_CHARS // 10)
        found = (
            (text.rfind(mark, start + length * 2 // 3, start + length), mark) for mark in _BREAKS
        )
        end = next((at + len(mark) for at, mark in found if at >= 0), start + length)
        pieces.append((start, text[start:end]))
        start = end
    return [*pieces, (start, text[start:])]
