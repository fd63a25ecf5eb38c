"""Tracks a symbol through git's history, from the commit at which it was last seen to HEAD."""

from functools import cache

from agent_memory.code.changes import Changes
from agent_memory.code.checkout import Checkout
from agent_memory.code.model import GONE, AnchorLocation, Match, Symbol
from agent_memory.code.similarity import are_alike

MAX_LOOKALIKES = 8  # stored with one location
MAX_MOVES = 20
MAX_VERSIONS = 60  # of one file to step through; beyond that, some are skipped


class HistoryTracker:
    """Finds what symbols have become at HEAD, and caches the answers."""

    def __init__(self, checkout: Checkout, changes: Changes) -> None:
        self._checkout = checkout
        self._git = checkout.git
        self._changes = changes
        # Many anchors ask git the same questions.
        self._has_commit = cache(self._git.has_commit)
        self._versions = cache(self._git.versions)
        self._is_ancestor_of_head = cache(self._git.is_ancestor_of_head)

    def at_head(self, location: AnchorLocation) -> Match:
        """Return what the symbol that was seen at this location is at HEAD."""
        old = location.symbol
        since = location.commit
        head = self._git.head
        if head is None or head == since:
            return Match(old)
        key = f"traced {since} {old.place} {old.digest}"
        cached_head, cached_match = self._load(key)
        if cached_head == head:
            return cached_match
        if cached_head and cached_match == GONE and self._is_ancestor_of_head(cached_head):
            # What is gone stays so unless it comes back, which is quicker to check.
            change = self._changes.between_commits(cached_head, head, old)
            match = _require_alike(old, change.find_added(old))
        elif unchanged := self._unchanged_at_head(old):
            match = Match(unchanged)
        elif since is None:
            committed = self._checkout.committed
            match = self._changes.between_trees({}, committed, old, location.lookalikes).follow(old)
        elif self._has_commit(since):
            match = self._through_history(location, since, head)
        else:
            return self._without_history(location)  # not cached: the commit may yet be fetched
        self._save(key, head, match)
        return match

    def _load(self, key: str) -> tuple[str | None, Match]:
        """Return the commit that a symbol was last tracked to, if any, and the result."""
        cached = self._checkout.cache.get(key)
        if not cached:
            return None, GONE
        symbol = Symbol.from_row(cached["symbol"]) if cached["symbol"] else None
        return cached["head"], Match(symbol, tuple(map(Symbol.from_row, cached["candidates"])))

    def _save(self, key: str, head: str, match: Match) -> None:
        entry = {
            "head": head,
            "symbol": match.symbol.to_row() if match.symbol else None,
            "candidates": [each.to_row() for each in match.candidates],
        }
        self._checkout.cache.put({key: entry})

    def _unchanged_at_head(self, old: Symbol) -> Symbol | None:
        blob = self._checkout.committed.get(old.path)
        return old.unchanged_in(self._checkout.symbols_in_version(old.path, blob))

    def _through_history(self, location: AnchorLocation, since: str, head: str) -> Match:
        """Track commit by commit, where a refactor is clearest, or else across them all at once."""
        old = location.symbol
        lookalikes = location.lookalikes
        between = self._changes.between_commits
        symbol, commit = self._follow_edits_in_place(old, since)
        if symbol == old and commit is None:  # HEAD is on another branch
            return between(since, head, old, lookalikes).follow(old)
        for moves in range(MAX_MOVES):
            if commit is None:
                return Match(symbol)
            step = between(f"{commit}^", commit, symbol, () if moves else lookalikes).follow(symbol)
            if not step.symbol:
                break
            symbol, commit = self._follow_edits_in_place(step.symbol, commit)
        # It may have been copied before it was removed, or have come back since.
        overall = between(since, head, old, lookalikes).follow(old)
        if overall == GONE and commit and symbol != old:
            overall = between(f"{commit}^", head, symbol, lookalikes).follow(symbol)
        return _require_alike(old, overall)

    def _follow_edits_in_place(self, symbol: Symbol, since: str) -> tuple[Symbol, str | None]:
        """Return the symbol after its ordinary edits, and the commit that then did more, if any."""
        versions = self._versions(symbol.path, since)
        stride = len(versions) // MAX_VERSIONS + 1
        for number, (commit, blob) in enumerate(versions, 1):
            if blob and number % stride and number < len(versions):
                continue
            symbols = self._checkout.symbols_in_version(symbol.path, blob)
            edited = symbol.unchanged_in(symbols) or _find_edited_in_place(symbol, symbols)
            if not edited:
                return symbol, commit
            symbol = edited
        return symbol, None

    def _without_history(self, location: AnchorLocation) -> Match:
        """Find a symbol whose commit this clone lacks.

        Nothing shows what else existed then, so the symbol must have kept its name or its file.
        """
        old = location.symbol
        paths = self._changes.paths_with_same_name(old) | {old.path}
        tree = {path: blob for path, blob in self._checkout.committed.items() if path in paths}
        match = self._changes.between_trees({}, tree, old, location.lookalikes).follow(old)
        new = match.symbol
        if not new or new.place == old.place:
            return match
        kept_name_or_file = new.path == old.path or new.name == old.name
        may_have_more_lookalikes = len(location.lookalikes) == MAX_LOOKALIKES
        if kept_name_or_file and not may_have_more_lookalikes:
            return _require_alike(old, match)
        return Match(candidates=(new,))


def _find_edited_in_place(old: Symbol, symbols: list[Symbol]) -> Symbol | None:
    here = [each for each in symbols if each.place == old.place]
    is_elsewhere = any(each.digest == old.digest for each in symbols)
    return here[0] if len(here) == 1 and are_alike(old, here[0]) and not is_elsewhere else None


def _require_alike(old: Symbol, match: Match) -> Match:
    """Demote a dissimilar match to a candidate: across a gap in history, a name is not enough."""
    if match.symbol and not are_alike(old, match.symbol):
        return Match(candidates=(match.symbol,))
    return match
