"""Where an anchor's code is now: followed through git's history to HEAD, then to the disk."""

from collections.abc import Iterable

from agent_memory.code.checkout import Checkout
from agent_memory.code.fingerprint import likeness
from agent_memory.code.git import Tree
from agent_memory.code.languages import grammar_of
from agent_memory.code.matching import ALIKE, Change
from agent_memory.code.model import REPOSITORY, Anchor, Match, Sighting, Symbol

MAX_LOOKALIKES = 8
MAX_PLACES_TRIED = 3
MAX_MOVES = 20  # of one symbol since it was last seen
MAX_VERSIONS = 60  # of one file to step through; beyond that, some are passed over


class Follower:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._git = checkout.git
        self._changes: dict[object, Change] = {}
        self._differences: dict[tuple[str, str], tuple[Tree, Tree]] = {}

    def locate(self, anchor: Anchor) -> Match:
        if anchor.sightings[0].symbol.kind == "repository":
            return Match(REPOSITORY)
        if unchanged := self._unchanged(anchor):
            return Match(unchanged)
        # It may be in an earlier place because another branch is checked out.
        places: dict[object, Sighting] = {}
        for sighting in anchor.sightings:
            places.setdefault(sighting.symbol.place, sighting)
        latest, *earlier = list(places.values())[:MAX_PLACES_TRIED]
        match = self._follow(latest)
        if match.symbol or match.candidates:
            return match
        matches = ((self._follow(each), each.symbol) for each in earlier)
        return next((m for m, old in matches if m.symbol and _are_alike(old, m.symbol)), match)

    def sighting(self, symbol: Symbol, at: int) -> Sighting:
        """With the lookalikes that git's history may not be able to show later."""
        checkout = self._checkout
        near = []
        if symbol.kind != "repository":
            near = [*checkout.outline(symbol.path).symbols, *checkout.defining(symbol.name)]
            near += checkout.symbols(_of_kind(checkout.uncommitted[1], symbol))
        alike = {
            other: likeness(symbol.fingerprint, other.fingerprint)
            + (other.name == symbol.name != "")
            for other in near
            if other.kind == symbol.kind and other != symbol
        }
        ranked = sorted((each for each in alike if alike[each] >= ALIKE), key=lambda s: -alike[s])
        return Sighting(symbol, self._git.head, tuple(ranked[:MAX_LOOKALIKES]), at)

    def committed_as(self, file: Symbol) -> Symbol | None:
        """What a working file is in HEAD, perhaps under another name."""
        before, after = self._checkout.uncommitted
        if file.path in before or file.path not in after:
            return file
        departed = {path: blob for path, blob in before.items() if path not in after}
        return Change([file], self._checkout.symbols(departed)).follow(file).symbol

    def _unchanged(self, anchor: Anchor) -> Symbol | None:
        occupied = None
        for old, *_ in anchor.sightings:
            here = [s for s in self._checkout.outline(old.path).symbols if s.place == old.place]
            same = [symbol for symbol in here if symbol.digest == old.digest]
            if same and occupied in (None, old.place):
                return min(same, key=lambda symbol: abs(symbol.line - old.line))
            if any(_are_alike(old, symbol) for symbol in here):
                occupied = occupied or old.place
        return None

    def _follow(self, sighting: Sighting) -> Match:
        old, at_head = sighting.symbol, self._at_head(sighting)
        before, after = self._checkout.uncommitted
        before, after = _of_kind(before, old), _of_kind(after, old)
        # What was found in HEAD is looked at again, since it may have been edited since.
        leads = [at_head.symbol] if at_head.symbol else at_head.candidates
        files = self._checkout.files
        clean = {s.path: files[s.path] for s in leads if s.path in files and s.path not in after}
        if at_head.candidates:
            change = self._change(before | clean, after | clean)
            now = (change.follow(candidate) for candidate in at_head.candidates)
            found = [
                each for match in now for each in filter(None, (match.symbol, *match.candidates))
            ]
            return Match(None, tuple(dict.fromkeys(found)))
        if not at_head.symbol:  # though it may never have been committed
            return self._change(before, after, sighting.lookalikes).arrival(old)
        known = sighting.lookalikes if sighting.commit == self._git.head else ()
        return self._change(before | clean, after | clean, known).follow(at_head.symbol)

    def _at_head(self, sighting: Sighting) -> Match:
        old, head, cache = sighting.symbol, self._git.head, self._checkout.cache
        if head in (None, sighting.commit):
            return Match(old)
        key = f"followed {sighting.commit} {head} {old.place} {old.digest}"
        if cached := cache.get(key):
            found, candidates = ([*map(Symbol.from_row, rows)] for rows in cached)
            return Match(next(iter(found), None), tuple(candidates))
        assert head
        if sighting.commit and not self._git.has(sighting.commit):
            return self._without_history(sighting)  # not cached, since it may yet be fetched
        match = self._through_history(sighting, head)
        rows = [[s.row() for s in each if s] for each in ([match.symbol], match.candidates)]
        cache.put({key: rows})
        return match

    def _through_history(self, sighting: Sighting, head: str) -> Match:
        """Commit by commit, in which a refactor is plainest; failing that, in one leap."""
        old, since, known = sighting.symbol, sighting.commit, sighting.lookalikes
        if since is None:
            return self._change({}, _of_kind(self._checkout.committed, old), known).follow(old)
        stepped = old, since
        for _ in range(MAX_MOVES):
            symbol, commit = self._last_in_place(*stepped)
            if commit is None:
                if symbol != old:
                    return Match(symbol)
                break
            match = self._between(f"{commit}^", commit, symbol, known if stepped[0] == old else ())
            if match.symbol:
                stepped = match.symbol, commit
                continue
            # It may have been copied before it was removed, or have come back since.
            leap = self._between(since, head, old, known)
            is_sure = leap.symbol and _are_alike(old, leap.symbol)
            if is_sure or not leap.symbol:
                return leap if leap != Match() else self._between(f"{commit}^", head, symbol, known)
            return Match(None, (*leap.candidates, leap.symbol))
        if stepped[0] != old:
            return Match(stepped[0])
        return self._between(since, head, old, known)

    def _last_in_place(self, symbol: Symbol, since: str) -> tuple[Symbol, str | None]:
        """The symbol after plain edits, and the commit that then did more to it, if one did."""
        versions = self._git.versions(symbol.path, since)
        stride = len(versions) // MAX_VERSIONS + 1
        for number, (commit, blob) in enumerate(versions, 1):
            if number % stride and number < len(versions) and blob.strip("0"):
                continue
            symbols = self._checkout.symbols({symbol.path: blob}) if blob.strip("0") else []
            here = [each for each in symbols if each.place == symbol.place]
            here = [each for each in here if each.digest == symbol.digest] or here
            is_copied = any(s.digest == symbol.digest for s in symbols if s not in here)
            if len(here) != 1 or not _are_alike(symbol, here[0]):
                return symbol, commit
            if is_copied and here[0].digest != symbol.digest:
                return symbol, commit
            symbol = here[0]
        return symbol, None

    def _between(self, old: str, new: str, symbol: Symbol, known: Iterable[Symbol] = ()) -> Match:
        if (old, new) not in self._differences:
            self._differences[old, new] = self._git.difference(old, new)
        before, after = (_of_kind(tree, symbol) for tree in self._differences[old, new])
        if symbol.path not in before | after and (
            blob := self._checkout.committed.get(symbol.path)
        ):
            before, after = before | {symbol.path: blob}, after | {symbol.path: blob}
        return self._change(before, after, known).follow(symbol)

    def _without_history(self, sighting: Sighting) -> Match:
        """Nothing shows what else was there, so it must have kept its name or its file."""
        old, checkout = sighting.symbol, self._checkout
        if old.kind == "file":
            suffix = old.path.rpartition(".")[2]
            paths = {path for path in checkout.files if path.endswith(suffix)}
        else:
            named = checkout.routes() if old.kind == "route" else checkout.defining(old.short_name)
            paths = {symbol.path for symbol in named}
        tree = {
            path: blob
            for path, blob in self._checkout.committed.items()
            if path in paths or path == old.path
        }
        match = self._change({}, tree, sighting.lookalikes).follow(old)
        new = match.symbol
        if not new or new.place == old.place:
            return match
        is_kin = new.path == old.path or (new.short_name, new.owner) == (old.short_name, old.owner)
        is_crowded = len(sighting.lookalikes) == MAX_LOOKALIKES
        return match if is_kin and not is_crowded else Match(None, (new,))

    def _change(self, before: Tree, after: Tree, known: Iterable[Symbol] = ()) -> Change:
        """`known` were there before it too, though perhaps not committed."""
        checkout = self._checkout
        committed = {symbol.place for symbol in checkout.symbols(before)} if known else set()
        changed = before.keys() | after.keys()
        extra = tuple(
            symbol
            for symbol in known
            if symbol.place not in committed
            and (symbol.path in changed or symbol.path not in checkout.files)
        )
        key = frozenset(before.items()), frozenset(after.items()), extra
        if key not in self._changes:
            self._changes[key] = Change(
                [*checkout.symbols(before), *extra], checkout.symbols(after)
            )
        return self._changes[key]


def _are_alike(one: Symbol, other: Symbol) -> bool:
    return likeness(one.fingerprint, other.fingerprint) >= ALIKE


def _of_kind(tree: Tree, symbol: Symbol) -> Tree:
    """The files that could hold it."""
    if symbol.kind == "file" and not grammar_of(symbol.path):
        return {path: blob for path, blob in tree.items() if not grammar_of(path)}
    return {path: blob for path, blob in tree.items() if grammar_of(path)}
