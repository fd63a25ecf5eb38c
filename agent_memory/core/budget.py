"""Fits quotations into a budget of bytes. A token is taken to be four bytes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_memory.core.text import format_block_quote

BYTES_PER_TOKEN = 4
MIN_QUOTATION_BYTES = 60
ROOM_FOR_AN_ENDING = 600  # an excerpt with this many bytes keeps the text's end too


class BudgetItem(NamedTuple):
    """A label and the text to quote below it. Items are shown by section, and then by place."""

    section: int
    place: int
    label: str
    text: str


def fill(
    wanted: Iterable[tuple[BudgetItem, int]], room: int, headings: Sequence[str] = ()
) -> dict[int, list[str]]:
    """Take items until `room` bytes are used, each with up to the bytes that come with it.

    An item that comes again may grow. A section's heading takes room once the section has an item.
    Returns each section's items in order, with room left for a newline after each.
    """
    chosen: dict[BudgetItem, str] = {}
    heading_bytes = {section: size(heading) + 1 for section, heading in enumerate(headings)}
    for item, max_bytes in wanted:
        room -= heading_bytes.pop(item.section, 0)
        used_before = size(chosen[item]) + 1 if item in chosen else 0
        available = room + used_before - size(item.label) - 2
        if available < MIN_QUOTATION_BYTES:
            break
        quotation = excerpt(item.text, min(max(max_bytes, MIN_QUOTATION_BYTES), available))
        shown = f"{item.label}\n{quotation}"
        growth = size(shown) + 1 - used_before
        if growth > 0:
            chosen[item] = shown
            room -= growth
    sections: dict[int, list[str]] = {}
    for item in sorted(chosen):
        sections.setdefault(item.section, []).append(chosen[item])
    return sections


def size(text: str) -> int:
    """Return the text's length in UTF-8 bytes."""
    return len(text.encode())


def length_that_fits(text: str, room: int) -> int:
    """Return how many characters take at most `room` bytes once quoted. It is at least one."""
    length = min(len(text), max(1, room))
    while length > 1:
        taken = size(format_block_quote(text[:length]))
        if taken <= room:
            break
        length = max(1, min(length - 1, length * room // taken))
    return length


def excerpt(text: str, room: int) -> str:
    """Return the text as a quotation, cut short if it would take more than `room` bytes.

    Given room, its end is kept too: a question follows a pasted log, and a verdict a report.
    """
    text = text.strip()
    if length_that_fits(text, room) == len(text):
        return format_block_quote(text)
    ending = ""
    if room >= ROOM_FOR_AN_ENDING:
        end_reversed = text[-room:][::-1]
        length = length_that_fits(end_reversed, room // 3)
        ending = "\n" + format_block_quote("…" + text[-length:])
    return (
        format_block_quote(text[: length_that_fits(text, room - size("…" + ending))]) + "…" + ending
    )
