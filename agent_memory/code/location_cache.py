"""Caches the files that each anchor was last found in, so that most anchors need no tracking."""

from collections.abc import Iterable
from typing import TypedDict

from agent_memory.code.checkout import Checkout
from agent_memory.code.model import LocatedAnchor


class _Entry(TypedDict):
    """The result of tracking one anchor."""

    last_seen: int  # the time of the anchor's latest location
    version: str  # of its file if it was found, and otherwise of the whole checkout
    paths: list[str]


class LocationCache:
    """The files of each anchor in one checkout."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._key = f"anchor paths {checkout.root}"
        self._entries: dict[str, _Entry] = checkout.cache.get(self._key) or {}

    def is_elsewhere(self, id: str, last_seen: int, paths: set[str]) -> bool:
        """Return whether the anchor is known to be in none of these files."""
        entry = self._entries.get(id)
        if not entry or entry["last_seen"] != last_seen or not paths.isdisjoint(entry["paths"]):
            return False
        file_version = self._checkout.files.get(entry["paths"][0])
        return entry["version"] == file_version or entry["version"] == self._checkout.version

    def update(self, located: Iterable[LocatedAnchor]) -> None:
        """Store where these anchors are.

        The entry of an anchor that was found is valid until its file changes. That of one that was
        not found is valid until any file changes.
        """
        checkout = self._checkout
        changed = {}
        for each in located:
            blob = checkout.files.get(each.symbol.path) if each.match.symbol else None
            entry = _Entry(
                last_seen=each.anchor.last_seen.at,
                version=blob or checkout.version,
                paths=each.paths,
            )
            if self._entries.get(each.anchor.id) != entry:
                changed[each.anchor.id] = entry
        if changed:
            self._entries |= changed
            checkout.cache.put({self._key: self._entries})
