"""What a symbol became in one change. A wrong match is worse than none.

Only a symbol that the change brought can be what a departed one became. It must be alike enough,
given what else the two share, and each must be clearly the other's best match.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

from agent_memory.code.fingerprint import likeness
from agent_memory.code.model import Match, Symbol

ALIKE = 0.5  # a symbol in the same place that is less alike may be another
MARGIN = 0.1  # by which the best match must lead
DOUBT = -0.2  # the least surplus at which a symbol is still offered as a candidate
MAX_CANDIDATES = 5

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PAIRINGS: tuple[Callable[[Symbol], Hashable], ...] = (
    lambda symbol: (symbol.place, symbol.digest),
    lambda symbol: (symbol.place, symbol.fingerprint.signature),
    lambda symbol: symbol.place,
)

Home = tuple[str, str]  # a file, and the owner within it


class Change:
    """From the symbols of some files before it, to those of the same files after."""

    def __init__(self, before: Iterable[Symbol], after: Iterable[Symbol]) -> None:
        before, after = list(dict.fromkeys(before)), list(dict.fromkeys(after))
        self._were_at = Counter(symbol.place for symbol in before)
        self._at = _grouped(after, lambda symbol: symbol.place)
        self._left, self._came = _unpaired(before, after)
        self._left_from = _grouped(self._left, _home)
        self._came_to = _grouped(self._came, _home)
        self._company: dict[tuple[Home, Home], set[str]] = {}

    def follow(self, old: Symbol) -> Match:
        here = self._at.get(old.place, [])
        if same := [symbol for symbol in here if symbol.digest == old.digest]:
            return Match(min(same, key=lambda symbol: abs(symbol.line - old.line)))
        if len(here) > 1 or self._were_at[old.place] > 1:
            here = self._overloads(old, here)
        if len(here) == 1:
            return self._in_place(old, here[0])
        return Match(None, tuple(here[:MAX_CANDIDATES])) if here else self.arrival(old)

    def arrival(self, old: Symbol) -> Match:
        """Among only the symbols that the change brought."""
        ranked = self._ranked(old)
        if ranked and self._is_clear(old, ranked):
            return Match(ranked[0][1])
        return Match(None, tuple(symbol for _, symbol in ranked[:MAX_CANDIDATES]))

    def _overloads(self, old: Symbol, here: list[Symbol]) -> list[Symbol]:
        """Those of one name that it may be."""
        signature = old.fingerprint.signature
        if len(same := [each for each in here if each.fingerprint.signature == signature]) == 1:
            return same
        free = sorted(same or set(here) & set(self._came), key=lambda each: -_alike(old, each))
        if not free:
            return []
        runner_up = max((_alike(old, each) for each in free[1:]), default=0)
        rivals = [each for each in self._rivals(old) if each.place == old.place]
        runner_up = max([runner_up, *(_alike(each, free[0]) for each in rivals)])
        return free[:1] if _alike(old, free[0]) >= runner_up + MARGIN else free * (len(free) > 1)

    def _in_place(self, old: Symbol, new: Symbol) -> Match:
        """Its name is still there, but something else may have taken it."""
        alike = _alike(old, new)
        if old.kind == "file":
            return Match(new)
        heirs = [
            symbol
            for surplus, symbol in self._ranked(old)
            if surplus >= 0 and symbol != new and _has_its_body(old, symbol, alike)
        ]
        is_taken = alike < ALIKE and any(
            self._surplus(rival, new) >= 0 and _has_its_body(new, rival, alike)
            for rival in self._rivals(old)
        )
        if heirs or is_taken or _is_stranger(old, new):
            return Match(None, (*heirs[: MAX_CANDIDATES - 1], new))
        return Match(new)

    def _ranked(self, old: Symbol) -> list[tuple[float, Symbol]]:
        """What it may have become, by surplus. Less what clearly came from something else."""
        scored = ((self._surplus(old, new), new) for new in self._came if new.kind == old.kind)
        best = sorted((each for each in scored if each[0] >= DOUBT), reverse=True)
        return [
            (surplus, new)
            for surplus, new in best[: 2 * MAX_CANDIDATES]
            if self._best_rival(old, new) < max(surplus + MARGIN, 0)
        ]

    def _best_rival(self, old: Symbol, new: Symbol) -> float:
        return max((self._surplus(rival, new) for rival in self._rivals(old)), default=-1)

    def _is_clear(self, old: Symbol, ranked: list[tuple[float, Symbol]]) -> bool:
        surplus, best = ranked[0]
        if surplus < 0 or any(other > surplus - MARGIN for other, _ in ranked[1:2]):
            return False
        return self._best_rival(old, best) <= surplus - MARGIN

    def _rivals(self, old: Symbol) -> list[Symbol]:
        """The others that left. The one most like it in its own place is an earlier self."""
        selves = [each for each in self._left if each.place == old.place]
        itself = max(selves, key=lambda each: _alike(old, each), default=None)
        return [each for each in self._left if each.kind == old.kind and each != itself]

    def _surplus(self, old: Symbol, new: Symbol) -> float:
        """How much more alike they are than they need to be."""
        size = min(old.fingerprint.size, new.fingerprint.size)
        is_namesake = old.short_name == new.short_name
        alike = _alike(old, new)
        if alike < 0.2 and not is_namesake:
            return -1
        is_at_home = _home(old) == _home(new) or self._moved_together(old, new)
        if is_namesake and is_at_home:
            needed = 0.1
        elif is_namesake and old.owner == new.owner:
            needed = 0.3 + 0.5 / (size + 1)
        elif is_namesake:
            needed = 0.35 + 1.5 / (size + 1)
        else:
            needed = 0.55 + 1.2 / (size + 1) if is_at_home else 0.65 + 2 / (size + 1)
            needed -= 0.3 * _name_likeness(old.short_name, new.short_name)
        return alike - needed

    def _moved_together(self, old: Symbol, new: Symbol) -> bool:
        """Whether its class or file became the other's, going by the symbols beside it."""
        homes = _home(old), _home(new)
        left = self._left_from.get(homes[0], [])
        if homes not in self._company:
            came = _grouped(self._came_to.get(homes[1], []), lambda symbol: symbol.short_name)
            self._company[homes] = {
                each.short_name
                for each in left
                if any(_alike(each, other) >= ALIKE for other in came.get(each.short_name, ()))
            }
        others = {each.short_name for each in left} - {old.short_name}
        company = self._company[homes] - {old.short_name}
        return bool(company) and 2 * len(company) >= len(others)


def _unpaired(before: list[Symbol], after: list[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
    """Those that left and those that came. One that was rewritten in its place is among both."""
    left, came = [], []
    for key in _PAIRINGS:
        olds, news = _grouped(before, key), _grouped(after, key)
        paired = {k for k, group in olds.items() if len(group) == len(news.get(k, ())) == 1}
        for old, new in ((olds[k][0], news[k][0]) for k in paired):
            if _alike(old, new) < ALIKE:
                left.append(old)
                came.append(new)
        before = [symbol for symbol in before if key(symbol) not in paired]
        after = [symbol for symbol in after if key(symbol) not in paired]
    return left + before, came + after


def _has_its_body(symbol: Symbol, other: Symbol, than: float) -> bool:
    """Whether `other` is much more like it than that."""
    if symbol.digest == other.digest:
        return True
    return _alike(symbol, other) >= max(ALIKE, than + 0.3)


def _is_stranger(old: Symbol, new: Symbol) -> bool:
    """Whether nothing but the name is left of a function."""
    ours, theirs = old.fingerprint, new.fingerprint
    is_sizeable = old.kind == "function" and min(ours.size, theirs.size) >= 3
    return is_sizeable and ours.signature != theirs.signature and _alike(old, new) < 0.07


def _alike(one: Symbol, other: Symbol) -> float:
    return likeness(one.fingerprint, other.fingerprint)


def _home(symbol: Symbol) -> Home:
    if symbol.kind == "file":
        return symbol.path.rpartition("/")[0], "/"
    return symbol.path, symbol.owner


def _name_likeness(one: str, other: str) -> float:
    ours, theirs = _name_parts(one), _name_parts(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)


@lru_cache(4096)
def _name_parts(name: str) -> frozenset[str]:
    return frozenset(map(str.lower, _NAME_PART.findall(name)))


def _grouped(
    symbols: Iterable[Symbol], key: Callable[[Symbol], Hashable]
) -> dict[Hashable, list[Symbol]]:
    groups = defaultdict(list)
    for symbol in symbols:
        groups[key(symbol)].append(symbol)
    return dict(groups)
