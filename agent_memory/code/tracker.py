"""Where an anchor's code is now: followed through git's history to HEAD, then to the disk."""

from agent_memory.code.changes import Changes
from agent_memory.code.checkout import Checkout
from agent_memory.code.git_history import MAX_LOOKALIKES, Tracer
from agent_memory.code.model import REPOSITORY, Anchor, AnchorLocation, Match, Symbol
from agent_memory.code.similarity import ALIKE, alike, are_alike

MAX_PLACES_TRIED = 3


class Follower:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._changes = Changes(checkout)
        self._tracer = Tracer(checkout, self._changes)

    def locate(self, anchor: Anchor) -> Match:
        if anchor.sightings[0].symbol.kind == "repository":
            return Match(REPOSITORY)
        if unchanged := self._unchanged(anchor):
            return Match(unchanged)
        places: dict[object, AnchorLocation] = {}
        for sighting in anchor.sightings:
            places.setdefault(sighting.symbol.place, sighting)
        latest, *earlier = list(places.values())[:MAX_PLACES_TRIED]
        match = self._follow(latest)
        # It may be in an earlier place, because another branch is checked out.
        for sighting in earlier if match == Match() else ():
            found = self._follow(sighting).symbol
            if found and are_alike(sighting.symbol, found):
                return Match(found)
        return match

    def sighting(self, symbol: Symbol, at: int) -> AnchorLocation:
        """With the lookalikes that git's history may not be able to show later."""
        checkout, near = self._checkout, []
        if symbol.kind != "repository":
            near = [*checkout.outline(symbol.path).symbols, *checkout.defining(symbol.name)]
            near += checkout.symbols(self._changes.relevant(checkout.uncommitted[1], symbol, {}))
        likeness = {
            other: alike(symbol, other) + (other.name == symbol.name != "")
            for other in near
            if other.kind == symbol.kind and other != symbol
        }
        ranked = sorted((s for s in likeness if likeness[s] >= ALIKE), key=lambda s: -likeness[s])
        return AnchorLocation(symbol, checkout.git.head, tuple(ranked[:MAX_LOOKALIKES]), at)

    def committed_as(self, file: Symbol) -> Symbol | None:
        """What a working file is in HEAD, perhaps under another name."""
        before, after = self._checkout.uncommitted
        if file.path in before or file.path not in after:
            return file
        return self._changes.of(after, before, file).follow(file).symbol

    def _unchanged(self, anchor: Anchor) -> Symbol | None:
        """As at some sighting. An earlier one does not count while a later place is still held."""
        held = None
        for old, *_ in anchor.sightings:
            symbols = self._checkout.outline(old.path).symbols
            if held in (None, old.place) and (same := old.unchanged_in(symbols)):
                return same
            if not held and any(s.place == old.place and are_alike(old, s) for s in symbols):
                held = old.place
        return None

    def _follow(self, sighting: AnchorLocation) -> Match:
        old, known, at_head = sighting.symbol, sighting.lookalikes, self._tracer.at_head(sighting)
        if found := at_head.symbol:
            known = known if found == old else ()
            return self._changes.uncommitted([found], known).follow(found)
        if candidates := at_head.candidates:
            now = map(self._changes.uncommitted(candidates).follow, candidates)
            left = (each for match in now for each in (match.symbol, *match.candidates) if each)
            return Match(None, tuple(dict.fromkeys(left)))
        # It may never have been committed.
        return self._changes.of(*self._checkout.uncommitted, old, known).arrival(old)
