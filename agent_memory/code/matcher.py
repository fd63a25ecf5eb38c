"""What a symbol became in one change. A wrong match is worse than none.

Only a symbol that the change brought can be what a departed one became. There must be enough
evidence, and each must be clearly the other's best match.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from agent_memory.code.fingerprint import overlap
from agent_memory.code.model import Match, Symbol
from agent_memory.code.similarity import ALIKE, ENOUGH, Evidence, alike, are_alike, grouped

MARGIN = 0.12  # by which the best match must lead
DOUBTFUL = 0.7  # the least evidence on which a symbol is still offered as a candidate
MAX_CANDIDATES = 5


class FileChange:
    """From the symbols of some files before it, to those of the same files after."""

    def __init__(self, before: Iterable[Symbol], after: Iterable[Symbol]) -> None:
        before, after = list(dict.fromkeys(before)), list(dict.fromkeys(after))
        self._were_at = Counter(symbol.place for symbol in before)
        self._at = grouped(after, lambda symbol: symbol.place)
        self._evidence = Evidence(before, after, lambda old: self.arrival(old).symbol)
        self._weight = lru_cache(100_000)(self._evidence.weight)

    def follow(self, old: Symbol) -> Match:
        here = self._at.get(old.place, [])
        if same := old.unchanged_in(here):
            return Match(same)
        if len(here) > 1 or self._were_at[old.place] > 1:
            here = self._overloads(old, here)
        if len(here) == 1:
            return self._in_place(old, here[0])
        if here:
            return Match(None, tuple(here[:MAX_CANDIDATES]))
        match = self.arrival(old)
        return self._as_another_kind(old) if match == Match() else match

    def arrival(self, old: Symbol) -> Match:
        """Among only the symbols that the change brought."""
        if not (ranked := self._ranked(old)):
            return Match()
        best, *others = ranked
        contenders = [self._best_rival(old, best), *(self._weight(old, each) for each in others)]
        if self._weight(old, best) >= max(ENOUGH, max(contenders) + MARGIN):
            return Match(best)
        return Match(None, tuple(ranked[:MAX_CANDIDATES]))

    def _as_another_kind(self, old: Symbol) -> Match:
        """As when `const Card = () => …` is wrapped in a call, and so is a variable."""
        for new in self._evidence.came:
            if new.address == old.address and new.kind != old.kind:
                return Match(new) if are_alike(old, new) else Match(None, (new,))
        return Match()

    def _overloads(self, old: Symbol, here: list[Symbol]) -> list[Symbol]:
        """Those of one name that it may be."""
        signature = old.fingerprint.signature
        if len(same := [each for each in here if each.fingerprint.signature == signature]) == 1:
            return same
        free = same or [each for each in here if each in self._evidence.came]
        if not free:
            return []
        best, *others = free = sorted(free, key=lambda each: -alike(old, each))
        rivals = [each for each in self._rivals(old) if each.place == old.place]
        contenders = [0, *(alike(old, s) for s in others), *(alike(s, best) for s in rivals)]
        if alike(old, best) >= max(contenders) + MARGIN:
            return [best]
        return free if others else []

    def _in_place(self, old: Symbol, new: Symbol) -> Match:
        """Its name is still there, but something else may have taken it."""
        if old.kind == "file":
            return Match(new)
        heirs = [s for s in self._ranked(old) if s != new and self._has_its_body(old, s, new)]
        # If most of it is still there, whatever else is has only been inlined.
        is_taken = overlap(old.fingerprint, new.fingerprint) < 0.8 and any(
            self._has_its_body(rival, new, old) for rival in self._rivals(old)
        )
        if heirs or is_taken or _is_stranger(old, new):
            return Match(None, (*heirs[: MAX_CANDIDATES - 1], new))
        return Match(new)

    def _has_its_body(self, old: Symbol, new: Symbol, namesake: Symbol) -> bool:
        """Whether two are much more alike than one of them is to the namesake."""
        own = old if old.place == namesake.place else new
        least = min(1, max(ALIKE, alike(own, namesake) + 0.3))
        return alike(old, new) >= least and self._weight(old, new) >= DOUBTFUL

    def _ranked(self, old: Symbol) -> list[Symbol]:
        """What it may have become, likeliest first. Less what clearly came from something else."""
        came = (new for new in self._evidence.came if new.kind == old.kind)
        weights = {
            new: weight
            for new in came
            if (weight := self._weight(old, new)) >= DOUBTFUL
            or (new.path, new.fingerprint.words) == (old.path, old.fingerprint.words)
        }
        likeliest = sorted(weights, key=lambda new: -weights[new])[: 2 * MAX_CANDIDATES]
        return [s for s in likeliest if self._best_rival(old, s) < max(ENOUGH, weights[s] + MARGIN)]

    def _best_rival(self, old: Symbol, new: Symbol) -> float:
        return max((self._weight(rival, new) for rival in self._rivals(old)), default=0)

    def _rivals(self, old: Symbol) -> list[Symbol]:
        """The others that left. The one most like it in its own place is an earlier self."""
        left = [each for each in self._evidence.left if each.kind == old.kind]
        selves = [each for each in left if each.place == old.place]
        itself = max(selves, key=lambda each: alike(old, each), default=None)
        return [each for each in left if each is not itself]


def _is_stranger(old: Symbol, new: Symbol) -> bool:
    """Whether nothing but the name is left of a function."""
    ours, theirs = old.fingerprint, new.fingerprint
    is_sizeable = old.kind == "function" and min(ours.size, theirs.size) >= 3
    return is_sizeable and ours.signature != theirs.signature and alike(old, new) < 0.07
