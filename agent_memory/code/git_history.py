"""What git's history made of a symbol, from the commit at which it was last seen to HEAD."""

from functools import cache

from agent_memory.code.changes import Changes
from agent_memory.code.checkout import Checkout
from agent_memory.code.model import AnchorLocation, Match, Symbol
from agent_memory.code.similarity import are_alike

MAX_LOOKALIKES = 8  # in a sighting
MAX_MOVES = 20
MAX_VERSIONS = 60  # of one file to step through; beyond that, some are passed over


class Tracer:
    def __init__(self, checkout: Checkout, changes: Changes) -> None:
        self._checkout = checkout
        self._git = checkout.git
        self._changes = changes
        # Many anchors ask the same.
        self._has, self._versions = cache(self._git.has), cache(self._git.versions)
        self._leads_to_head = cache(self._git.leads_to_head)

    def at_head(self, sighting: AnchorLocation) -> Match:
        old, since, head = sighting.symbol, sighting.commit, self._git.head
        if head is None or head == since:
            return Match(old)
        key = f"traced {since} {old.place} {old.digest}"
        traced_to, row, rows = self._checkout.cache.get(key) or (None, None, ())
        earlier = Match(row and Symbol.from_row(row), tuple(map(Symbol.from_row, rows)))
        if traced_to == head:
            return earlier
        if traced_to and earlier == Match() and self._leads_to_head(traced_to):
            # What is gone stays so unless it comes back, which is quicker to see.
            match = _if_alike(old, self._changes.between(traced_to, head, old).arrival(old))
        elif unchanged := self._unchanged_at_head(old):
            match = Match(unchanged)
        elif since is None:
            change = self._changes.of({}, self._checkout.committed, old, sighting.lookalikes)
            match = change.follow(old)
        elif self._has(since):
            match = self._through_history(sighting, since, head)
        else:
            return self._without_history(sighting)  # not cached, since it may yet be fetched
        rows = [each.row() for each in match.candidates]
        self._checkout.cache.put({key: [head, match.symbol and match.symbol.row(), rows]})
        return match

    def _unchanged_at_head(self, old: Symbol) -> Symbol | None:
        blob = self._checkout.committed.get(old.path)
        return old.unchanged_in(self._checkout.symbols({old.path: blob} if blob else {}))

    def _through_history(self, sighting: AnchorLocation, since: str, head: str) -> Match:
        """Commit by commit, in which a refactor is plainest. Failing that, in one leap."""
        old, known, between = sighting.symbol, sighting.lookalikes, self._changes.between
        symbol, commit = self._after_plain_edits(old, since)
        if (symbol, commit) == (old, None):  # HEAD is on another branch
            return between(since, head, old, known).follow(old)
        for moves in range(MAX_MOVES):
            if commit is None:
                return Match(symbol)
            step = between(f"{commit}^", commit, symbol, () if moves else known).follow(symbol)
            if not step.symbol:
                break
            symbol, commit = self._after_plain_edits(step.symbol, commit)
        # It may have been copied before it was removed, or have come back since.
        leap = between(since, head, old, known).follow(old)
        if leap == Match() and commit and symbol != old:
            leap = between(f"{commit}^", head, symbol, known).follow(symbol)
        return _if_alike(old, leap)

    def _after_plain_edits(self, symbol: Symbol, since: str) -> tuple[Symbol, str | None]:
        """With the commit that then did more to it, if one did."""
        versions = self._versions(symbol.path, since)
        stride = len(versions) // MAX_VERSIONS + 1
        for number, (commit, blob) in enumerate(versions, 1):
            if blob and number % stride and number < len(versions):
                continue
            symbols = self._checkout.symbols({symbol.path: blob} if blob else {})
            if not (edited := symbol.unchanged_in(symbols) or _plainly_edited(symbol, symbols)):
                return symbol, commit
            symbol = edited
        return symbol, None

    def _without_history(self, sighting: AnchorLocation) -> Match:
        """Nothing shows what else was there, so it must have kept its name or its file."""
        old = sighting.symbol
        paths = self._changes.with_its_name(old) | {old.path}
        tree = {path: blob for path, blob in self._checkout.committed.items() if path in paths}
        match = self._changes.of({}, tree, old, sighting.lookalikes).follow(old)
        if not (new := match.symbol) or new.place == old.place:
            return match
        is_kin = new.path == old.path or new.name == old.name
        is_crowded = len(sighting.lookalikes) == MAX_LOOKALIKES
        return _if_alike(old, match) if is_kin and not is_crowded else Match(None, (new,))


def _plainly_edited(old: Symbol, symbols: list[Symbol]) -> Symbol | None:
    here = [each for each in symbols if each.place == old.place]
    is_elsewhere = any(each.digest == old.digest for each in symbols)
    return here[0] if len(here) == 1 and are_alike(old, here[0]) and not is_elsewhere else None


def _if_alike(old: Symbol, match: Match) -> Match:
    """Across a gap in its history, a name and a place are not enough."""
    if match.symbol and not are_alike(old, match.symbol):
        return Match(None, (match.symbol,))
    return match
