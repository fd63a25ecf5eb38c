"""Decides which symbol an old one became in one change. A wrong match is worse than none.

A symbol that the change removed can only match one that the change added. There must be enough
evidence, and each must be clearly the other's best match.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from agent_memory.code.fingerprint import overlap
from agent_memory.code.model import GONE, Match, Symbol
from agent_memory.code.similarity import (
    ALIKE,
    MATCH_SCORE,
    Evidence,
    are_alike,
    group_by,
    similarity,
)

MARGIN = 0.12  # by which the best match must lead
CANDIDATE_SCORE = 0.7  # the least evidence on which a symbol is still offered as a candidate
MAX_CANDIDATES = 5


class FileChange:
    """One change to some files: their symbols before it, and their symbols after it."""

    def __init__(self, before: Iterable[Symbol], after: Iterable[Symbol]) -> None:
        before, after = list(dict.fromkeys(before)), list(dict.fromkeys(after))
        self._old_count_at = Counter(symbol.place for symbol in before)
        self._new_at = group_by(after, lambda symbol: symbol.place)
        self._evidence = Evidence(before, after, lambda old: self.find_added(old).symbol)
        self._score = lru_cache(100_000)(self._evidence.score)

    def follow(self, old: Symbol) -> Match:
        """Return what a symbol from before the change is after it."""
        here = self._new_at.get(old.place, [])
        if same := old.unchanged_in(here):
            return Match(same)
        if len(here) > 1 or self._old_count_at[old.place] > 1:
            here = self._overloads(old, here)
        if len(here) == 1:
            return self._in_place(old, here[0])
        if here:
            return Match(candidates=tuple(here[:MAX_CANDIDATES]))
        match = self.find_added(old)
        return self._as_another_kind(old) if match == GONE else match

    def find_added(self, old: Symbol) -> Match:
        """Return what a symbol became, looking only among the symbols that the change added."""
        ranked = self._ranked(old)
        if not ranked:
            return GONE
        best, *others = ranked
        contenders = [self._best_rival(old, best), *(self._score(old, each) for each in others)]
        if self._score(old, best) >= max(MATCH_SCORE, max(contenders) + MARGIN):
            return Match(best)
        return Match(candidates=tuple(ranked[:MAX_CANDIDATES]))

    def _as_another_kind(self, old: Symbol) -> Match:
        """Match a change of kind, as when `const Card = () => …` is wrapped in a call."""
        for new in self._evidence.added:
            if new.address == old.address and new.kind != old.kind:
                return Match(new) if are_alike(old, new) else Match(candidates=(new,))
        return GONE

    def _overloads(self, old: Symbol, here: list[Symbol]) -> list[Symbol]:
        """Return the overloads that the old symbol may have become."""
        signature = old.fingerprint.signature
        same = [each for each in here if each.fingerprint.signature == signature]
        if len(same) == 1:
            return same
        free = same or [each for each in here if each in self._evidence.added]
        if not free:
            return []
        free = sorted(free, key=lambda each: -similarity(old, each))
        best, *others = free
        rivals = [each for each in self._rivals(old) if each.place == old.place]
        contenders = [
            0,
            *(similarity(old, each) for each in others),
            *(similarity(each, best) for each in rivals),
        ]
        if similarity(old, best) >= max(contenders) + MARGIN:
            return [best]
        return free if others else []

    def _in_place(self, old: Symbol, new: Symbol) -> Match:
        """Match a symbol whose name is still there, unless other code has taken that name."""
        if old.kind == "file":
            return Match(new)
        successors = [
            each
            for each in self._ranked(old)
            if each != new and self._is_closer_than_namesake(old, each, new)
        ]
        # If most of it is still there, other code has only been inlined into it.
        is_taken = overlap(old.fingerprint, new.fingerprint) < 0.8 and any(
            self._is_closer_than_namesake(rival, new, old) for rival in self._rivals(old)
        )
        if successors or is_taken or _shares_only_name(old, new):
            return Match(candidates=(*successors[: MAX_CANDIDATES - 1], new))
        return Match(new)

    def _is_closer_than_namesake(self, old: Symbol, new: Symbol, namesake: Symbol) -> bool:
        """Return whether two symbols are much more alike than one of them is to the namesake."""
        own = old if old.place == namesake.place else new
        least = min(1, max(ALIKE, similarity(own, namesake) + 0.3))
        return similarity(old, new) >= least and self._score(old, new) >= CANDIDATE_SCORE

    def _ranked(self, old: Symbol) -> list[Symbol]:
        """Return what a symbol may have become, likeliest first.

        An added symbol that clearly came from another is left out.
        """
        scores = {}
        for new in self._evidence.added:
            if new.kind != old.kind:
                continue
            score = self._score(old, new)
            has_same_words = new.path == old.path and new.fingerprint.words == old.fingerprint.words
            if score >= CANDIDATE_SCORE or has_same_words:
                scores[new] = score
        likeliest = sorted(scores, key=lambda new: -scores[new])[: 2 * MAX_CANDIDATES]
        return [
            new
            for new in likeliest
            if self._best_rival(old, new) < max(MATCH_SCORE, scores[new] + MARGIN)
        ]

    def _best_rival(self, old: Symbol, new: Symbol) -> float:
        """Return the best score that any other removed symbol has for the new one."""
        return max((self._score(rival, new) for rival in self._rivals(old)), default=0)

    def _rivals(self, old: Symbol) -> list[Symbol]:
        """Return the other removed symbols of the same kind.

        The most similar one in the same place is an earlier version of `old`, and so is no rival.
        """
        removed = [each for each in self._evidence.removed if each.kind == old.kind]
        same_place = [each for each in removed if each.place == old.place]
        itself = max(same_place, key=lambda each: similarity(old, each), default=None)
        return [each for each in removed if each is not itself]


def _shares_only_name(old: Symbol, new: Symbol) -> bool:
    """Return whether the two functions have nothing in common but their name."""
    ours, theirs = old.fingerprint, new.fingerprint
    is_sizeable = old.kind == "function" and min(ours.size, theirs.size) >= 3
    return is_sizeable and ours.signature != theirs.signature and similarity(old, new) < 0.07
