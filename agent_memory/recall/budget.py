"""Quoting within a budget. A token is taken to be four bytes."""

from agent_memory.plain import quoted

BYTES_PER_TOKEN = 4


def size(text: str) -> int:
    return len(text.encode())


def length_that_fits(text: str, room: int) -> int:
    """How many characters of the text take no more than `room` bytes once quoted; at least one."""
    length = min(len(text), max(1, room))
    while length > 1 and (taken := size(quoted(text[:length]))) > room:
        length = max(1, min(length - 1, length * room // taken))
    return length


def excerpt(text: str, room: int) -> str:
    """The text as a quotation, cut short if it would take more than `room` bytes."""
    if length_that_fits(text := text.strip(), room) == len(text):
        return quoted(text)
    return quoted(text[: length_that_fits(text, room - size("…"))]) + "…"
