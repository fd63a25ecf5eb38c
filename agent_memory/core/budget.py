"""Quoting within a budget. A token is taken to be four bytes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_memory.core.text import quoted

BYTES_PER_TOKEN = 4
SHORTEST_QUOTATION = 60
ROOM_FOR_AN_ENDING = 600


class BudgetItem(NamedTuple):
    """A line of ours, and then a quotation."""

    section: int
    place: int
    label: str
    text: str


def fill(
    wanted: Iterable[tuple[BudgetItem, int]], room: int, headings: Sequence[str] = ()
) -> dict[int, list[str]]:
    """Take entries until the room is gone, each with up to the bytes asked for.

    One that comes again may grow. A section's heading takes room once it has an entry. Returns
    each section's entries in order, with room for a newline after each.
    """
    chosen: dict[BudgetItem, str] = {}
    unpaid = {section: size(heading) + 1 for section, heading in enumerate(headings)}
    for entry, most in wanted:
        room -= unpaid.pop(entry.section, 0)
        held = size(chosen[entry]) + 1 if entry in chosen else 0
        if (available := room + held - size(entry.label) - 2) < SHORTEST_QUOTATION:
            break
        quotation = excerpt(entry.text, min(max(most, SHORTEST_QUOTATION), available))
        if size(shown := f"{entry.label}\n{quotation}") + 1 > held:
            chosen[entry], room = shown, room + held - size(shown) - 1
    sections: dict[int, list[str]] = {}
    for entry in sorted(chosen):
        sections.setdefault(entry.section, []).append(chosen[entry])
    return sections


def size(text: str) -> int:
    return len(text.encode())


def length_that_fits(text: str, room: int) -> int:
    """How many characters of the text take no more than `room` bytes once quoted; at least one."""
    length = min(len(text), max(1, room))
    while length > 1 and (taken := size(quoted(text[:length]))) > room:
        length = max(1, min(length - 1, length * room // taken))
    return length


def excerpt(text: str, room: int) -> str:
    """The text as a quotation, cut short if it would take more than `room` bytes.

    Given room, its end is kept too: a question follows a pasted log, and a verdict a report.
    """
    if length_that_fits(text := text.strip(), room) == len(text):
        return quoted(text)
    ending = ""
    if room >= ROOM_FOR_AN_ENDING:
        length = length_that_fits(text[: -room - 1 : -1], room // 3)
        ending = "\n" + quoted("…" + text[-length:])
    return quoted(text[: length_that_fits(text, room - size("…" + ending))]) + "…" + ending
