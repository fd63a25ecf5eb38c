"""Splits a message into chunks to embed. A message scores as its best chunk."""

import math
import re

CHUNK_CHARS = 500
MAX_MESSAGE_CHARS = 32_000  # what lies beyond is found by keyword only

_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_EMPHASIS = re.compile(r"\*\*|`+")
_LAYOUT = re.compile(r"^#+ |[|\u2500-\u257f]+|[-=]{3,}", re.MULTILINE)  # headings, tables, rules


def chunks(text: str) -> list[tuple[int, str]]:
    """Return each chunk with its offset.

    Chunks are of about equal length, and each ends at the best break nearby.
    """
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


def condense(text: str) -> str:
    """Return a text without its indentation and Markdown, which cost tokens and mean little."""
    return " ".join(_LAYOUT.sub(" ", _EMPHASIS.sub("", text)).split())
