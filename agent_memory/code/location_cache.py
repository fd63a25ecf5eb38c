"""Which files each anchor led to when it was last followed, so that most need no following."""

from collections.abc import Iterable

from agent_memory.code.checkout import Checkout
from agent_memory.code.model import Located


class LocationCache:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._key = f"whereabouts {checkout.root}"
        self._known: dict[str, tuple[int, str, list[str]]] = checkout.cache.get(self._key) or {}

    def is_elsewhere(self, id: str, last_seen: int, paths: set[str]) -> bool:
        """Whether it is known to be in none of these files."""
        then_seen, version, its_paths = self._known.get(id) or (None, "", [])
        if then_seen != last_seen or not paths.isdisjoint(its_paths):
            return False
        return (
            version == self._checkout.files.get(its_paths[0]) or version == self._checkout.version
        )

    def note(self, located: Iterable[Located]) -> None:
        """One that was found stays until its file changes. One that was not, until any does."""
        checkout, news = self._checkout, {}
        for each in located:
            blob = each.match.symbol and checkout.files.get(each.symbol.path)
            entry = each.anchor.sightings[0].at, blob or checkout.version, each.paths
            if tuple(self._known.get(each.anchor.id, ())) != entry:
                news[each.anchor.id] = entry
        if news:
            self._known |= news
            checkout.cache.put({self._key: self._known})
