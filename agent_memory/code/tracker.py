"""Finds where an anchor's code is now: through git's history to HEAD, then in the working files."""

from agent_memory.code.changes import Changes
from agent_memory.code.checkout import Checkout
from agent_memory.code.git_history import MAX_LOOKALIKES, HistoryTracker
from agent_memory.code.model import GONE, REPOSITORY, Anchor, AnchorLocation, Match, Place, Symbol
from agent_memory.code.similarity import ALIKE, are_alike, similarity

MAX_PLACES_TRIED = 3


class Tracker:
    """Locates anchors in one checkout."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._changes = Changes(checkout)
        self._history = HistoryTracker(checkout, self._changes)

    def locate(self, anchor: Anchor) -> Match:
        """Return where the anchor's code is in the working files.

        Code that may be in a file that is not UTF-8 is reported as unreadable, and not as gone.
        """
        last_seen = anchor.last_seen.symbol
        if last_seen.kind == "repository":
            return Match(REPOSITORY)
        if self._checkout.outline(last_seen.path).is_undecodable:
            return Match(unreadable_path=last_seen.path)
        if unchanged := self._find_unchanged(anchor):
            return Match(unchanged)
        match = self._follow_recent_places(anchor)
        if match == GONE and last_seen.name:
            for path in self._checkout.undecodable_files_with(last_seen.short_name):
                return Match(unreadable_path=path)
        return match

    def location_of(self, symbol: Symbol, at: int) -> AnchorLocation:
        """Describe where a symbol is, with lookalikes that git's history may not show later."""
        checkout = self._checkout
        nearby = []
        if symbol.kind != "repository":
            nearby = [*checkout.outline(symbol.path).symbols, *checkout.defining(symbol.name)]
            changed_files = self._changes.relevant_files(checkout.uncommitted.after, symbol, {})
            nearby += checkout.symbols(changed_files)
        scores = {
            other: similarity(symbol, other) + (1 if symbol.name == other.name != "" else 0)
            for other in nearby
            if other.kind == symbol.kind and other != symbol
        }
        lookalikes = [other for other, score in scores.items() if score >= ALIKE]
        lookalikes.sort(key=lambda other: -scores[other])
        return AnchorLocation(
            symbol=symbol,
            commit=checkout.git.head,
            lookalikes=tuple(lookalikes[:MAX_LOOKALIKES]),
            at=at,
        )

    def file_at_head(self, file: Symbol) -> Symbol | None:
        """Return the committed file that a working file came from, perhaps under another name."""
        before, after = self._checkout.uncommitted
        if file.path in before or file.path not in after:
            return file
        return self._changes.between_trees(after, before, file).follow(file).symbol

    def _find_unchanged(self, anchor: Anchor) -> Symbol | None:
        """Return the code if it is exactly as it was at one of the anchor's locations.

        An earlier location does not count while a later place still holds similar code.
        """
        occupied_place = None
        for location in anchor.locations:
            old = location.symbol
            symbols = self._checkout.outline(old.path).symbols
            unchanged = old.unchanged_in(symbols) if occupied_place in (None, old.place) else None
            if unchanged:
                return unchanged
            if not occupied_place and any(
                each.place == old.place and are_alike(old, each) for each in symbols
            ):
                occupied_place = old.place
        return None

    def _follow_recent_places(self, anchor: Anchor) -> Match:
        by_place: dict[Place, AnchorLocation] = {}
        for location in anchor.locations:
            by_place.setdefault(location.symbol.place, location)
        latest, *earlier = list(by_place.values())[:MAX_PLACES_TRIED]
        match = self._follow(latest)
        if match != GONE:
            return match
        # It may be in an earlier place, because another branch is checked out.
        for location in earlier:
            found = self._follow(location).symbol
            if found and are_alike(location.symbol, found):
                return Match(found)
        return GONE

    def _follow(self, location: AnchorLocation) -> Match:
        old = location.symbol
        at_head = self._history.at_head(location)
        if found := at_head.symbol:
            if self._checkout.outline(found.path).is_undecodable:
                return Match(unreadable_path=found.path)
            lookalikes = location.lookalikes if found == old else ()
            return self._changes.uncommitted([found], lookalikes).follow(found)
        if at_head.candidates:
            change = self._changes.uncommitted(at_head.candidates)
            matches = [change.follow(candidate) for candidate in at_head.candidates]
            remaining = (
                symbol
                for match in matches
                for symbol in (match.symbol, *match.candidates)
                if symbol
            )
            return Match(candidates=tuple(dict.fromkeys(remaining)))
        # It may never have been committed.
        before, after = self._checkout.uncommitted
        return self._changes.between_trees(before, after, old, location.lookalikes).find_added(old)
