"""How much speaks for a symbol that left having become one that came. `ENOUGH` is the bar.

No one sign reaches it, except a body that is the same and too long to be so by chance.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TypeVar

from agent_memory.code.fingerprint import (
    likeness,
    mentions,
    overlap,
    overlap_beyond_parameters,
    word_hash,
    words_of,
)
from agent_memory.code.model import Symbol

ENOUGH = 1.0
ALIKE = 0.5  # a symbol in the same place that is less alike may be another
TELLING_WORDS = 2  # a body with fewer is boilerplate

BODY, SAME_BODY = 1.7, 0.3
RARE_NAME, COMMON_NAME, LIKE_NAME = 0.7, 0.35, 0.45
HOME, NAME_AT_HOME = 0.25, 0.5
CALLERS = 0.55
MEMBERS = 0.6
POSITION = 0.15
SIGNATURE = 0.1
OTHER_METHOD = 0.5  # counts against a route

Key = TypeVar("Key", bound=Hashable)
Home = tuple[str, str]  # a file, and the owner within it

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PAIRINGS: tuple[Callable[[Symbol], Hashable], ...] = (
    lambda symbol: (symbol.place, symbol.digest),
    lambda symbol: (symbol.place, symbol.fingerprint.signature),
    lambda symbol: symbol.place,
)


class Evidence:
    """Within one change: from the symbols of some files before it, to theirs after."""

    def __init__(
        self, before: list[Symbol], after: list[Symbol], heir: Callable[[Symbol], Symbol | None]
    ) -> None:
        """`heir` gives what a class that left became."""
        self._kept: list[tuple[Symbol, Symbol]] = []
        left, came = before, after
        for key in _PAIRINGS:
            olds, news = grouped(left, key), grouped(came, key)
            paired = {k for k, group in olds.items() if len(group) == len(news.get(k, ())) == 1}
            self._kept += [(olds[k][0], news[k][0]) for k in paired]
            left, came = ([s for s in side if key(s) not in paired] for side in (left, came))
        # One that was rewritten in its place may have left, and another have come.
        rewritten = [pair for pair in self._kept if not are_alike(*pair)]
        self.left = left + sorted(old for old, _ in rewritten)
        self.came = came + sorted(new for _, new in rewritten)
        self._before, self._after = grouped(before, _home), grouped(after, _home)
        self._left_from, self._came_to = grouped(self.left, _home), grouped(self.came, _home)
        self._namesakes = Counter(map(_bare, before))
        classes = {(s.path, s.name): s for s in left if s.kind == "class"}
        self._heir_of = lru_cache(None)(
            lambda home: heir(classes[home]) if home in classes else None
        )
        self._classes = {(s.path, s.name) for s in after if s.kind == "class"}
        self._moves = lru_cache(None)(self._company)
        self._family = lru_cache(None)(self._likest_relative)

    def weight(self, old: Symbol, new: Symbol) -> float:
        is_namesake, likeness = _bare(old) == _bare(new), alike(old, new)
        if not is_namesake and likeness < 0.1:
            return 0
        size = min(old.fingerprint.size, new.fingerprint.size)
        # Two functions, if short, share much just by having the same parameters.
        is_short = size <= TELLING_WORDS
        body = likeness if is_short else (likeness + overlap(old.fingerprint, new.fingerprint)) / 2
        if old.fingerprint.signature:
            body = min(body, overlap_beyond_parameters(old.fingerprint, new.fingerprint))
        body *= size / (size + 3) if size >= TELLING_WORDS else 0
        is_at_home = self._is_at_home(old, new)
        if is_namesake:
            is_rare = self._namesakes[_bare(old)] <= 1 and not old.short_name.startswith("__")
            name = (RARE_NAME if is_rare else COMMON_NAME) + NAME_AT_HOME * is_at_home
        else:
            name = LIKE_NAME * _dice(_name_parts(old.short_name), _name_parts(new.short_name))
            name += CALLERS * self._callers_switched(old, new)
            # Among symbols cut to one pattern, a new one is much like any old one.
            body *= min(1, max(0.5, 0.75 + 2 * (likeness - self._family(old))))
        has_its_signature = old.fingerprint.signature == new.fingerprint.signature != ""
        is_alone = size >= TELLING_WORDS and self._family(old) < 1
        return (
            BODY * body
            + SAME_BODY * (old.digest == new.digest and (is_alone or old.name == new.name))
            + name
            + HOME * is_at_home
            + POSITION * (is_at_home and self._has_its_position(old, new))
            + SIGNATURE * (has_its_signature and not is_short)
            + MEMBERS * (old.kind in ("class", "file") and self._shared_members(old, new))
            - OTHER_METHOD * (old.kind == "route" and old.name.split()[:1] != new.name.split()[:1])
        )

    def _is_at_home(self, old: Symbol, new: Symbol) -> bool:
        """Whether the other is in its class or file, or in what that became."""
        was, now = _home(old), _home(new)
        if was != now and (heir := self._heir_of(was)):
            return now == (heir.path, heir.name)
        # In Go and Rust, a type's methods may be in any file.
        if was == now or (old.owner == new.owner != "" and now not in self._classes):
            return True
        others = {each.short_name for each in self._left_from.get(was, ())} - {old.short_name}
        company = self._moves(was, now) - {old.short_name}
        return bool(company) and 2 * len(company) >= len(others)

    def _company(self, was: Home, now: Home) -> set[str]:
        """The names of those that seem to have gone from the one to the other."""
        came = grouped(self._came_to.get(now, ()), lambda symbol: symbol.short_name)
        return {
            each.short_name
            for each in self._left_from.get(was, ())
            if any(are_alike(each, other) for other in came.get(each.short_name, ()))
        }

    def _shared_members(self, old: Symbol, new: Symbol) -> float:
        ours = {each.short_name for each in self._before.get((old.path, old.name), ())}
        theirs = {each.short_name for each in self._after.get((new.path, new.name), ())}
        return 2 * len(ours & theirs) / (len(ours) + len(theirs) + 2)

    def _has_its_position(self, old: Symbol, new: Symbol) -> bool:
        """Whether it comes after or before the same neighbour."""
        ours = _neighbours(old, self._before.get(_home(old), []))
        theirs = _neighbours(new, self._after.get(_home(new), []))
        return any(one == other != "" for one, other in zip(ours, theirs, strict=True))

    def _likest_relative(self, old: Symbol) -> float:
        relatives = (each for each in self._before.get(_home(old), ()) if each.place != old.place)
        return max((alike(old, each) for each in relatives), default=0)

    def _callers_switched(self, old: Symbol, new: Symbol) -> bool:
        """Whether some function that used the one's name has taken to using the other's."""
        name, other = word_hash(old.short_name), word_hash(new.short_name)
        return any(
            mentions(after.fingerprint, other) and mentions(before.fingerprint, other) is False
            for before, after in self._dropped_by.get(name, ())
        )

    @cached_property
    def _dropped_by(self) -> dict[int, list[tuple[Symbol, Symbol]]]:
        """By the hash of a word, the functions that no longer have it."""
        came = grouped(self.came, lambda symbol: symbol.name)
        moved = [(old, came[old.name][0]) for old in self.left if len(came.get(old.name, ())) == 1]
        dropped = defaultdict(list)
        for old, new in (*self._kept, *moved):
            if old.kind in ("function", "route") and old.digest != new.digest:
                for word in words_of(old.fingerprint):
                    if mentions(new.fingerprint, word) is False:
                        dropped[word].append((old, new))
        return dropped


def alike(one: Symbol, other: Symbol) -> float:
    return likeness(one.fingerprint, other.fingerprint)


def are_alike(one: Symbol, other: Symbol) -> bool:
    return alike(one, other) >= ALIKE


def grouped(symbols: Iterable[Symbol], key: Callable[[Symbol], Key]) -> dict[Key, list[Symbol]]:
    groups = defaultdict(list)
    for symbol in symbols:
        groups[key(symbol)].append(symbol)
    return dict(groups)


def _bare(symbol: Symbol) -> str:
    """Its name, whether or not it is private."""
    return symbol.short_name.lstrip("_#")


def _home(symbol: Symbol) -> Home:
    if symbol.kind == "file":
        return symbol.path.rpartition("/")[0], "/"
    return symbol.path, symbol.owner


def _neighbours(symbol: Symbol, siblings: list[Symbol]) -> tuple[str, str]:
    names = ["", *(each.short_name for each in siblings), ""]
    at = next((n for n, each in enumerate(siblings, 1) if each.place == symbol.place), None)
    return (names[at - 1], names[at + 1]) if at else ("", "")


@lru_cache(4096)
def _name_parts(name: str) -> frozenset[tuple[str, str]]:
    """Its pairs of letters, whatever its case and underscores."""
    return frozenset(pairwise("".join(_NAME_PART.findall(name)).lower()))


def _dice(ours: frozenset[Key], theirs: frozenset[Key]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
