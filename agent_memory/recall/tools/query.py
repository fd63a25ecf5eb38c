"""Scores how well a text matches a query for tool use.

Such a query is often a line of an error. When the same error comes again, its numbers, directories
and ids are different, so those weigh little. A score is between 0 and 1, and means the same in
every store.
"""

import heapq
import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from agent_memory.core.stop_words import STOP_WORDS
from pipeline import error_lines
from sinks.tools.excerpts import without_colours, words
from sinks.tools.index import Term

# The shares of a score. They are for the query's words being in the text's best lines, for their
# being in one line, and for their being next to each other as they are in the query.
ANYWHERE, ONE_LINE, IN_ORDER = 0.4, 0.3, 0.3
INCIDENTAL = 0.1  # the weight of a number, a directory, an id or a stop word, beside another's
OTHER_ADDRESS = 0.5  # the factor for a text that lacks a number of the address that was asked for
COMMON = 5000  # a word counts as no commoner than this many entries
MAX_WORDS = 60
BEST_LINES = 8
LINE_LENGTH = 600  # a longer line is cut into pieces

_MIN_CONTEXT = 3  # with fewer other words, a number or a path is what is being looked for
_SHORT_ID = 7  # commit hashes are compared by this many characters
_LONG_WORD = 40  # and other words by no more than this many
_MIN_PART = 5  # a word this long also matches inside another, as in a camelCase name


class TextMatch(NamedTuple):
    """How well a text matches, and where."""

    score: float
    line: str  # the best line, followed by the next


class ToolQuery:
    """A query's words, with their weights."""

    def __init__(self, text: str, count: Callable[[Term, int], int] | None = None) -> None:
        """`count` is `ToolIndex.count`. Without it, every word is taken to be equally common."""
        typed = list(map(_key, words(text)))
        stable = set(map(_key, words(error_lines.without_details(text)))) - STOP_WORDS
        distinct = sorted(dict.fromkeys(typed), key=lambda word: word not in stable)[:MAX_WORDS]
        if len(stable) < _MIN_CONTEXT and len(text.split()) <= _MIN_CONTEXT:
            stable = set(distinct) - STOP_WORDS
        self.counts = {word: count(term_for(word), COMMON) if count else 1 for word in distinct}
        if count:  # an id that the store knows is no accident
            stable |= {word for word in distinct if self.counts[word] and _may_be_hash(word)}
        stable = stable & set(distinct) or set(distinct)
        self.weights = {
            word: math.log(2 + COMMON / (1 + count)) * (1 if word in stable else INCIDENTAL)
            for word, count in self.counts.items()
        }
        # The words that matter, the rarest first.
        self.stable = sorted(stable, key=lambda word: (self.counts[word], -len(word), word))
        self._pairs = {
            pair: min(self.weights.get(word, 0) for word in pair) for pair in pairwise(typed)
        }
        self._total = sum(self.weights.values())
        is_address = "://" in text and len(text.split()) == 1
        # In an address, a number says which pull request or which run is meant.
        self._numbered_parts = {pair for pair in self._pairs if is_address and pair[1].isdigit()}

    def share_within(self, text: str) -> float:
        """Return quickly how much of the query a text may hold, which is too much if anything."""
        text = text.lower()
        return sum(w for word, w in self.weights.items() if word in text) / (self._total or 1)

    def match(self, text: str) -> TextMatch:
        """Return how well a text matches."""
        lines = _lines(text)
        likeliest = heapq.nlargest(BEST_LINES, self._likely(lines), key=lambda each: each[0])
        held: set[str] = set()
        pairs: set[tuple[str, str]] = set()
        best = (0.0, 0.0, 0)
        for _, number in likeliest:
            line = lines[number].lower()
            in_order = list(map(_key, words(line)))
            found = self.weights.keys() & in_order
            found |= {word for word in self.stable if len(word) >= _MIN_PART and word in line}
            adjacent = self._pairs.keys() & pairwise(in_order)
            best = max(best, (self._share(found), self._share_of_pairs(adjacent), -number))
            held |= found
            pairs |= adjacent
        in_one_line, _, first = best
        order = self._share_of_pairs(pairs) if self._pairs else in_one_line
        score = ANYWHERE * self._share(held) + ONE_LINE * in_one_line + IN_ORDER * order
        if not self._numbered_parts <= pairs:
            score *= OTHER_ADDRESS
        return TextMatch(score, "\n".join(lines[-first : -first + 2]) if score else "")

    def _likely(self, lines: list[str]) -> list[tuple[float, int]]:
        """Return a rough score, and the number, of each line that may hold a word that matters."""
        lowered = [line.lower() for line in lines]
        whole = "\n".join(lowered)
        present = [(word, weight) for word, weight in self.weights.items() if word in whole]
        rarest = [word for word in self.stable if word in whole][:4]
        numbers = {n for word in rarest for n, line in enumerate(lowered) if word in line}
        return [
            (sum(weight for word, weight in present if word in lowered[n]), n)
            for n in sorted(numbers)
        ]

    def _share(self, found: set[str]) -> float:
        return sum(self.weights[word] for word in sorted(found)) / self._total

    def _share_of_pairs(self, found: set[tuple[str, str]]) -> float:
        return sum(self._pairs[pair] for pair in sorted(found)) / (sum(self._pairs.values()) or 1)


def term_for(word: str) -> Term:
    """Return what to look up for one of a query's words, which may have been cut short."""
    return Term(word, is_prefix=len(word) == _LONG_WORD or _may_be_hash(word))


def _may_be_hash(word: str) -> bool:
    return len(word) >= _SHORT_ID and not word.strip("0123456789abcdef")


def _key(word: str) -> str:
    """Return the part of a word that is compared."""
    if len(word) <= _SHORT_ID:  # as most are
        return word
    is_hash = _may_be_hash(word) and not word.isdigit()
    return word[: _SHORT_ID if is_hash else _LONG_WORD]


def _lines(text: str) -> list[str]:
    """Split a text into lines. The pieces of a very long one overlap, so that no match is cut."""
    step = LINE_LENGTH // 2
    return [
        line[start : start + LINE_LENGTH]
        for line in without_colours(text).splitlines()
        for start in range(0, max(1, len(line) - step), step)
    ]
