"""Compares text in a way that a formatter's changes do not disturb."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

MIN_CHARS = 16  # less text than this, once reduced, is too common to identify its writer

_DROPPED = str.maketrans("", "", " \t\r\f\v\ufeff\"'`(),;\\")
_MAX_OCCURRENCES = 20


def reduced(text: str) -> str:
    """Return text without the spaces, quotes and punctuation that formatters add and remove."""
    return text.replace("\\n", "").translate(_DROPPED)


class Run(NamedTuple):
    """Lines of one text that another text has too, though it may break them elsewhere."""

    lines: range  # counted from 0
    shift: int  # from a place in the first text's `joined` to the same place in the other's
    text: str


class Text:
    """A text as its reduced lines, and as those lines joined with nothing between them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.lines = reduced(text.removesuffix("\n")).split("\n") if text else []
        self.joined = "".join(self.lines)
        self.starts = list(accumulate(map(len, self.lines), initial=0))
        self._breaks = set(self.starts)
        self._probes: dict[int, list[tuple[int, str]]] = {}

    @classmethod
    def of(cls, content: bytes | None) -> "Text":
        """Return the text of a file, which is empty if the file is missing."""
        return cls((content or b"").decode(errors="replace"))

    @cached_property
    def spelled(self) -> list[str]:
        """The lines as they are written."""
        return self._text.replace("\r\n", "\n").split("\n")

    @cached_property
    def distinct_lines(self) -> set[str]:
        """The reduced lines, for looking one up."""
        return set(self.lines)

    def line_at(self, place: int) -> int:
        """Return the line that holds a place in `joined`."""
        return bisect_right(self.starts, place) - 1

    def with_words(self, lines: Iterable[int]) -> list[int]:
        """Return those of some lines that have a letter or a digit."""
        return [line for line in lines if any(map(str.isalnum, self.lines[line]))]

    def shared_run(self, line: int, other: "Text") -> Run | None:
        """Return the longest run of lines around this one that the other text has, if any."""
        runs = (self._run(line, other, shift) for shift in self._shifts(line, other))
        return max(filter(None, runs), key=lambda run: len(run.text), default=None)

    def _shifts(self, line: int, other: "Text") -> Iterator[int]:
        """Yield each way to lay the other text over this one so that they agree at a line."""
        if line not in self._probes:
            self._probes[line] = self._probes_for(line)
        is_short = len(other.joined) < 2 * MIN_CHARS
        for start, probe in (
            [(self.starts[line], self.lines[line])] if is_short else self._probes[line]
        ):
            found = other.joined.find(probe)
            for _ in range(_MAX_OCCURRENCES):
                if found < 0:
                    break
                yield found - start
                found = other.joined.find(probe, found + 1)

    def _probes_for(self, line: int) -> list[tuple[int, str]]:
        """Return the texts to look for, each with its start. A short line takes some context."""
        start, end = self.starts[line : line + 2]
        lacking = max(0, MIN_CHARS - (end - start))
        starts = {max(0, start - before) for before in (0, lacking // 2, lacking)}
        return [(each, self.joined[each : each + end - start + lacking]) for each in sorted(starts)]

    def _run(self, line: int, other: "Text", shift: int) -> Run | None:
        """Return the lines around one that agree, ending where both texts end a line.

        Without that condition, a line that a person has shortened would still match.
        """

        def agrees(each: int) -> bool:
            place = self.starts[each] + shift
            return place >= 0 and other.joined.startswith(self.lines[each], place)

        first, end = line, line + 1
        while first > 0 and agrees(first - 1):
            first -= 1
        while end < len(self.lines) and agrees(end):
            end += 1
        while first <= line and self.starts[first] + shift not in other._breaks:
            first += 1
        while end > line and self.starts[end] + shift not in other._breaks:
            end -= 1
        if not first <= line < end:
            return None
        return Run(range(first, end), shift, self.joined[self.starts[first] : self.starts[end]])
