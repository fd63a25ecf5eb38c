"""Scores the evidence that a symbol which a change removed became one that it added.

A match needs `MATCH_SCORE`. No single signal reaches that, except a body that is identical and too
long to be so by chance.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TypeVar

from agent_memory.code.fingerprint import (
    jaccard,
    mentions,
    overlap,
    overlap_beyond_parameters,
    word_hash,
    words_of,
)
from agent_memory.code.model import Symbol

MATCH_SCORE = 1.0
ALIKE = 0.5  # a symbol in the same place that is less alike may be another
MIN_BODY_WORDS = 2  # a body with fewer is boilerplate

# What each signal adds to a score.
BODY = 1.7  # times the similarity of the bodies
SAME_BODY = 0.3
RARE_NAME = 0.7
COMMON_NAME = 0.35
LIKE_NAME = 0.45  # times the similarity of different names
SAME_CONTAINER = 0.25
SAME_NAME_AND_CONTAINER = 0.5
CALLERS = 0.55
MEMBERS = 0.6  # times the share of members that two classes or files have in common
POSITION = 0.15
SIGNATURE = 0.1
OTHER_METHOD = 0.5  # counts against a route

Key = TypeVar("Key", bound=Hashable)
Container = tuple[str, str]  # a file, and the owner within it

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# The keys by which a symbol that stayed is paired with its new version, strictest first.
_PAIRINGS: tuple[Callable[[Symbol], Hashable], ...] = (
    lambda symbol: (symbol.place, symbol.digest),
    lambda symbol: (symbol.place, symbol.fingerprint.signature),
    lambda symbol: symbol.place,
)


class Evidence:
    """The symbols that one change removed and added, and the signals that link them."""

    def __init__(
        self,
        before: list[Symbol],
        after: list[Symbol],
        find_successor: Callable[[Symbol], Symbol | None],
    ) -> None:
        """Pair the symbols that stayed. `find_successor` returns what a removed class became."""
        self._kept: list[tuple[Symbol, Symbol]] = []
        removed, added = before, after
        for key in _PAIRINGS:
            olds, news = group_by(removed, key), group_by(added, key)
            paired = {k for k, group in olds.items() if len(group) == len(news.get(k, ())) == 1}
            self._kept += [(olds[k][0], news[k][0]) for k in paired]
            removed = [symbol for symbol in removed if key(symbol) not in paired]
            added = [symbol for symbol in added if key(symbol) not in paired]
        # A symbol that was rewritten in its place may really be one removed and another added.
        rewritten = [(old, new) for old, new in self._kept if not are_alike(old, new)]
        self.removed = removed + sorted(old for old, _ in rewritten)
        self.added = added + sorted(new for _, new in rewritten)
        self._before = group_by(before, _container)
        self._after = group_by(after, _container)
        self._removed_from = group_by(self.removed, _container)
        self._added_to = group_by(self.added, _container)
        self._name_counts = Counter(map(_public_name, before))
        old_classes = {(each.path, each.name): each for each in removed if each.kind == "class"}
        self._successor_of = lru_cache(None)(
            lambda key: find_successor(old_classes[key]) if key in old_classes else None
        )
        self._new_classes = {(each.path, each.name) for each in after if each.kind == "class"}
        self._moved_names = lru_cache(None)(self._find_moved_names)
        self._sibling_similarity = lru_cache(None)(self._max_sibling_similarity)

    def score(self, old: Symbol, new: Symbol) -> float:
        """Return the sum of the signals that `old` became `new`."""
        has_same_name = _public_name(old) == _public_name(new)
        likeness = similarity(old, new)
        if not has_same_name and likeness < 0.1:
            return 0
        size = min(old.fingerprint.size, new.fingerprint.size)
        # Two functions, if short, share much just by having the same parameters.
        is_short = size <= MIN_BODY_WORDS
        body = likeness if is_short else (likeness + overlap(old.fingerprint, new.fingerprint)) / 2
        if old.fingerprint.signature:
            body = min(body, overlap_beyond_parameters(old.fingerprint, new.fingerprint))
        body *= size / (size + 3) if size >= MIN_BODY_WORDS else 0
        in_same_container = self._in_same_container(old, new)
        if has_same_name:
            is_special = old.short_name.startswith("__")
            is_rare = self._name_counts[_public_name(old)] <= 1 and not is_special
            name = RARE_NAME if is_rare else COMMON_NAME
            if in_same_container:
                name += SAME_NAME_AND_CONTAINER
        else:
            name = LIKE_NAME * _dice(_letter_pairs(old.short_name), _letter_pairs(new.short_name))
            if self._callers_switched(old, new):
                name += CALLERS
            # Among symbols that all follow one pattern, a new one is much like any old one.
            body *= min(1, max(0.5, 0.75 + 2 * (likeness - self._sibling_similarity(old))))

        score = BODY * body
        is_distinctive = size >= MIN_BODY_WORDS and self._sibling_similarity(old) < 1
        if old.digest == new.digest and (is_distinctive or old.name == new.name):
            score += SAME_BODY
        score += name
        if in_same_container:
            score += SAME_CONTAINER
            if self._has_same_neighbour(old, new):
                score += POSITION
        if old.fingerprint.signature == new.fingerprint.signature != "" and not is_short:
            score += SIGNATURE
        if old.kind in ("class", "file"):
            score += MEMBERS * self._shared_members(old, new)
        if old.kind == "route" and old.name.split()[:1] != new.name.split()[:1]:
            score -= OTHER_METHOD
        return score

    def _in_same_container(self, old: Symbol, new: Symbol) -> bool:
        """Return whether `new` is in the class or file of `old`, or in what that became."""
        was, now = _container(old), _container(new)
        successor = self._successor_of(was) if was != now else None
        if successor:
            return now == (successor.path, successor.name)
        # In Go and Rust, a type's methods may be in any file.
        if was == now or (old.owner == new.owner != "" and now not in self._new_classes):
            return True
        others = {each.short_name for each in self._removed_from.get(was, ())} - {old.short_name}
        moved_with_it = self._moved_names(was, now) - {old.short_name}
        return bool(moved_with_it) and 2 * len(moved_with_it) >= len(others)

    def _find_moved_names(self, was: Container, now: Container) -> set[str]:
        """Return the names of the symbols that seem to have moved between two containers."""
        added = group_by(self._added_to.get(now, ()), lambda symbol: symbol.short_name)
        return {
            each.short_name
            for each in self._removed_from.get(was, ())
            if any(are_alike(each, other) for other in added.get(each.short_name, ()))
        }

    def _shared_members(self, old: Symbol, new: Symbol) -> float:
        ours = {each.short_name for each in self._before.get((old.path, old.name), ())}
        theirs = {each.short_name for each in self._after.get((new.path, new.name), ())}
        return 2 * len(ours & theirs) / (len(ours) + len(theirs) + 2)

    def _has_same_neighbour(self, old: Symbol, new: Symbol) -> bool:
        """Return whether both symbols come after, or both before, the same neighbour."""
        ours = _neighbours(old, self._before.get(_container(old), []))
        theirs = _neighbours(new, self._after.get(_container(new), []))
        return any(one == other != "" for one, other in zip(ours, theirs, strict=True))

    def _max_sibling_similarity(self, old: Symbol) -> float:
        siblings = (
            each for each in self._before.get(_container(old), ()) if each.place != old.place
        )
        return max((similarity(old, each) for each in siblings), default=0)

    def _callers_switched(self, old: Symbol, new: Symbol) -> bool:
        """Return whether some function that used the old name now uses the new one instead."""
        name, other = word_hash(old.short_name), word_hash(new.short_name)
        return any(
            mentions(after.fingerprint, other) and mentions(before.fingerprint, other) is False
            for before, after in self._dropped_by.get(name, ())
        )

    @cached_property
    def _dropped_by(self) -> dict[int, list[tuple[Symbol, Symbol]]]:
        """The functions that no longer have a word, before and after, by the word's hash."""
        added = group_by(self.added, lambda symbol: symbol.name)
        moved = [
            (old, added[old.name][0]) for old in self.removed if len(added.get(old.name, ())) == 1
        ]
        dropped = defaultdict(list)
        for old, new in (*self._kept, *moved):
            if old.kind in ("function", "route") and old.digest != new.digest:
                for word in words_of(old.fingerprint):
                    if mentions(new.fingerprint, word) is False:
                        dropped[word].append((old, new))
        return dropped


def similarity(one: Symbol, other: Symbol) -> float:
    """Return how alike the code of two symbols is, from 0 to 1."""
    return jaccard(one.fingerprint, other.fingerprint)


def are_alike(one: Symbol, other: Symbol) -> bool:
    return similarity(one, other) >= ALIKE


def group_by(symbols: Iterable[Symbol], key: Callable[[Symbol], Key]) -> dict[Key, list[Symbol]]:
    groups = defaultdict(list)
    for symbol in symbols:
        groups[key(symbol)].append(symbol)
    return dict(groups)


def _public_name(symbol: Symbol) -> str:
    """Return the short name without the `_` or `#` that marks it as private."""
    return symbol.short_name.lstrip("_#")


def _container(symbol: Symbol) -> Container:
    if symbol.kind == "file":
        return symbol.path.rpartition("/")[0], "/"
    return symbol.path, symbol.owner


def _neighbours(symbol: Symbol, siblings: list[Symbol]) -> tuple[str, str]:
    """Return the names of the siblings before and after a symbol, or "" where there is none."""
    names = ["", *(each.short_name for each in siblings), ""]
    at = next((n for n, each in enumerate(siblings, 1) if each.place == symbol.place), None)
    return (names[at - 1], names[at + 1]) if at else ("", "")


@lru_cache(4096)
def _letter_pairs(name: str) -> frozenset[tuple[str, str]]:
    """Return a name's pairs of adjacent letters, ignoring case and underscores."""
    return frozenset(pairwise("".join(_NAME_PART.findall(name)).lower()))


def _dice(ours: frozenset[Key], theirs: frozenset[Key]) -> float:
    """Return the Sørensen-Dice coefficient of two sets."""
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
