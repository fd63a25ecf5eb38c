"""Finds every occurrence of many byte strings in one scan.

ahocorasick-rs does that, but has no release for the newest Python. There, a slower regular
expression finds the same matches.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import groupby

# Takes a text, and returns each match as the literal's index, its start and its end. Matches may
# overlap. They are in the order of their ends, and the longest comes first among those.
Finder = Callable[[bytes], list[tuple[int, int, int]]]


def literal_finder(literals: Sequence[bytes]) -> Finder:
    """Return the fastest finder that is installed. No literal may be empty."""
    if not find_spec("ahocorasick_rs"):
        return regex_finder(literals)
    from ahocorasick_rs import BytesAhoCorasick, Implementation

    automaton = BytesAhoCorasick(literals, implementation=Implementation.DFA)
    return partial(automaton.find_matches_as_indexes, overlapping=True)


def first_match_finder(literals: Sequence[bytes]) -> Finder:
    """Return a finder whose matches do not overlap, as with `re.finditer`.

    With a dozen literals or fewer, it is several times faster than `literal_finder`.
    """
    if not find_spec("ahocorasick_rs"):
        return regex_first_match_finder(literals)
    from ahocorasick_rs import BytesAhoCorasick, MatchKind

    return BytesAhoCorasick(literals, MatchKind.LeftmostFirst).find_matches_as_indexes


def regex_first_match_finder(literals: Sequence[bytes]) -> Finder:
    """Return a `first_match_finder` that needs only the standard library."""
    matches = re.compile(b"|".join(map(re.escape, literals))).finditer
    return lambda text: [(literals.index(found[0]), *found.span()) for found in matches(text)]


def regex_finder(literals: Sequence[bytes]) -> Finder:
    """Return a finder that needs only the standard library."""
    indexes = defaultdict(list)
    for index, literal in enumerate(literals):
        indexes[literal].append(index)
    lengths = sorted({len(literal) for literal in literals})
    search = re.compile(_any_of(sorted(indexes))).search

    def find(text: bytes) -> list[tuple[int, int, int]]:
        matches: list[tuple[int, int, int]] = []
        start = -1
        while literals and (found := search(text, start + 1)):
            start = found.start()
            for end in (start + length for length in lengths if start + length <= len(text)):
                matches += ((index, start, end) for index in indexes.get(text[start:end], ()))
        return sorted(matches, key=lambda match: match[2])

    return find


def _any_of(literals: list[bytes]) -> bytes:
    """Return a pattern that matches where any of the sorted literals starts.

    Literals share their prefixes in it, so that the scan does not try each in turn.
    """
    if b"" in literals:
        return b""
    branches = (
        re.escape(first) + _any_of([literal[1:] for literal in group])
        for first, group in groupby(literals, lambda literal: literal[:1])
    )
    return b"(?:" + b"|".join(branches) + b")"
