"""`Anchors`: creates, finds and follows the anchors of one repository, and attaches knowledge."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from agent_memory.code import tables
from agent_memory.code.cache import Cache
from agent_memory.code.checkout import Checkout
from agent_memory.code.location_cache import LocationCache
from agent_memory.code.lookup import SymbolFinder, error_with_candidates, filter_by_name
from agent_memory.code.model import (
    ID_PREFIX,
    Anchor,
    Attachment,
    LocatedAnchor,
    Match,
    Symbol,
    is_id,
)
from agent_memory.code.targets import check_anchors_movable, check_movable, resolve_target
from agent_memory.code.tracker import Tracker
from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import derived_id
from agent_memory.store.projects import project_key, record_project
from pipeline.projects import checkout_of
from pipeline.redaction import Redactor
from pipeline.text import storable

MAX_REF_CHARS = 1000
MAX_REFS = 20  # in one write


class Anchors:
    """The anchors of the caller's repository, for the length of one request.

    A `ref` here is an anchor's id, or anything that `SymbolFinder` takes.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        root = caller.directory and checkout_of(caller.directory)
        if not (root and caller.directory and caller.project):
            raise UserError(
                f"{caller.directory or 'This client'} is in no git repository, which code anchors"
                " need. Run this inside one; `git init` is enough.",
                "no_repository",
            )
        self.store = store
        self.caller = caller
        self.project = caller.project
        self._db = store.knowledge
        store.home.create()
        self.checkout = Checkout(root, Cache(store.home.code_cache, project_key(self.project)))
        self.tracker = Tracker(self.checkout)
        self._finder = SymbolFinder(self.checkout, caller.directory)
        self._location_cache = LocationCache(self.checkout)
        self._located: dict[str, LocatedAnchor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.checkout.cache.close()

    def anchor(
        self, ref: str, attach: Sequence[str] = (), same_as: str | None = None
    ) -> LocatedAnchor:
        """Store the anchor of some code, and attach these memories and tasks to it.

        `same_as` is the id of an anchor that could not be followed, which is pointed at this code.
        """
        located = self._repoint(same_as, ref) if same_as else self.prepare([ref])[0]
        with self._db.writing():
            self.attach(
                [located], [resolve_target(self.store, self.caller, each) for each in attach]
            )
        self._located[located.anchor.id] = located
        return located

    def prepare(self, refs: Sequence[str]) -> list[LocatedAnchor]:
        """Return the anchor that each ref has or would get. Nothing is stored until `attach`."""
        if len(refs) > MAX_REFS:
            raise UserError(f"At most {MAX_REFS} anchors are taken at once.", "too_large")
        return [self._anchor_of(self.symbol(ref), ref.strip()) for ref in refs]

    def attach(self, prepared: Sequence[LocatedAnchor], target_ids: Sequence[str]) -> None:
        """Store the anchors, and attach memories or tasks to each. Joins any open transaction."""
        self.store.privacy.check_write(self.project, "Anchor code of this project instead.")
        with self._db.writing() as sql:
            record_project(sql, self.project, self.caller.directory)
            for located in prepared:
                anchor = located.anchor
                tables.add(sql, anchor._replace(locations=[anchor.last_seen]))
                tables.set_owner(sql, anchor.id, None)  # so it stays if a teammate's copy goes
                for target_id in target_ids:
                    attachment = Attachment(
                        anchor=anchor.id,
                        target=target_id,
                        digest=located.symbol.digest,
                        agent=self.caller.agent,
                        session=self.caller.session,
                        at=tables.next_time(sql, anchor.id, target_id),
                    )
                    tables.attach(sql, attachment)

    def detach(self, ref: str, targets: Sequence[str]) -> LocatedAnchor:
        """Detach memories or tasks from every anchor of some code, and return the first anchor."""
        symbol, found = self.lookup(ref)
        with self._db.writing() as sql:
            for target in targets:
                id = resolve_target(self.store, self.caller, target)
                check_movable(self.store, self.caller, [id])
                if not tables.detach(sql, [each.anchor.id for each in found], id):
                    raise UserError(f"{target} is not attached to {symbol.label}.", "not_found")
        return found[0]

    def symbol(self, ref: str) -> Symbol:
        """Return the code that a ref names, as it is now. Raises UserError if it is not found."""
        ref = _validate_ref(ref)
        if not is_id(ref):
            return self._finder.find(ref)
        located = self.locate(ref)
        match = located.match
        if match.symbol:
            return match.symbol
        subject = f"{ref}, last seen as {located.symbol.label},"
        if path := match.unreadable_path:
            problem = self.checkout.outline(path).problem
            raise UserError(f"{subject} may be in {path}, which is skipped: {problem}.", "skipped")
        if match.candidates:
            raise error_with_candidates(f"{subject} may now be any of these:", match.candidates)
        raise UserError(f"{subject} is gone from this checkout.", "gone")

    def lookup(self, ref: str) -> tuple[Symbol, list[LocatedAnchor]]:
        """Return the code that a ref names, and its anchors, oldest first.

        Unlike `symbol`, this also finds code that is gone, and takes a former name.
        """
        ref = _validate_ref(ref)
        if is_id(ref):
            located = self.locate(ref)
            others = self.at_symbol(located.match.symbol) if located.match.symbol else []
            return located.symbol, [located, *(each for each in others if each != located)]
        try:
            symbol = self._finder.find(ref)
            return symbol, self.at_symbol(symbol)
        except UserError as error:
            former = self._find_by_former_name(ref) if error.code == "not_found" else []
            if not former:
                raise
        symbols = list(dict.fromkeys(each.symbol for each in former))
        if len(symbols) > 1:
            ids = ", ".join(each.anchor.id for each in former)
            raise error_with_candidates(
                f"{ref!r} was the name of several anchors ({ids}):", symbols
            )
        return self.lookup(former[0].anchor.id)

    def locate(self, id: str) -> LocatedAnchor:
        """Return the anchor with this id, and where its code is now."""
        with self._db.reading() as sql:
            found = tables.select(sql, "id = ? AND project = ?", storable(id), self.project)
        if not found:
            raise UserError(f"This repository has no anchor {id[:100]}.", "not_found")
        return self.follow(found)[0]

    def at_symbol(self, symbol: Symbol) -> list[LocatedAnchor]:
        """Return a symbol's anchors. It has several if merged stores had anchored it separately."""
        return [each for each in self.in_files([symbol.path]) if each.match.symbol == symbol]

    def in_files(self, paths: Sequence[str] | None) -> list[LocatedAnchor]:
        """Return the anchors that are, may be or were last seen in these files. None means all."""
        wanted = set(paths or ())
        with self._db.reading() as sql:
            last_seen = tables.last_seen_times(sql, self.project)
        ids = [
            id
            for id, at in last_seen.items()
            if paths is None or not self._location_cache.is_elsewhere(id, at, wanted)
        ]
        with self._db.reading() as sql:
            anchors = tables.by_ids(sql, ids)
        located = self.follow(anchors)
        self._location_cache.update(located)
        return [each for each in located if paths is None or wanted.intersection(each.paths)]

    def follow(self, anchors: Sequence[Anchor]) -> list[LocatedAnchor]:
        """Find where each anchor's code is now.

        A new location is stored, so that the next search has only a small change to follow.
        """
        updated = []
        for anchor in anchors:
            if anchor.id in self._located:
                continue
            match = self.tracker.locate(anchor)
            old, new = anchor.last_seen.symbol, match.symbol
            has_changed = new and (new.place != old.place or new.digest != old.digest)
            if new and has_changed and self._can_remember(new):
                anchor = self._with_location(anchor, new)
                updated.append(anchor)
            self._located[anchor.id] = LocatedAnchor(anchor, match)
        if updated:
            with self._db.writing() as sql:
                for anchor in updated:
                    tables.add_location(sql, anchor.id, anchor.last_seen)
        return [self._located[anchor.id] for anchor in anchors]

    def _anchor_of(self, symbol: Symbol, ref: str) -> LocatedAnchor:
        if is_id(ref):
            return self.locate(ref)
        if existing := self.at_symbol(symbol):
            # A new location, because its lookalikes may have changed.
            return LocatedAnchor(self._with_location(existing[0].anchor, symbol), existing[0].match)
        self._check_storable(symbol)
        anchor = Anchor(
            id=self._new_id(symbol),
            project=self.project,
            digest=symbol.digest,
            session=self.caller.session,
            at=self.store.clock(),
            locations=[],
        )
        return LocatedAnchor(self._with_location(anchor, symbol), Match(symbol))

    def _new_id(self, symbol: Symbol) -> str:
        """Derive an id that is the same in any store, unless other code was anchored there."""
        neighbours = self.checkout.outline(symbol.path).symbols
        is_overloaded = sum(each.place == symbol.place for each in neighbours) > 1
        key = "\0".join([self.project, *symbol.place, symbol.digest if is_overloaded else ""])
        with self._db.reading() as sql:
            while tables.by_ids(sql, [derived_id(ID_PREFIX, key)]):
                key += symbol.digest + "\0"
        return derived_id(ID_PREFIX, key)

    def _repoint(self, id: str, ref: str) -> LocatedAnchor:
        anchor, match = self.locate(_validate_ref(id))
        symbol = self.symbol(ref)
        if match.symbol not in (None, symbol):
            check_anchors_movable(self.store, self.caller, [anchor.id])
        self._check_storable(symbol)
        return LocatedAnchor(self._with_location(anchor, symbol), Match(symbol))

    def _with_location(self, anchor: Anchor, symbol: Symbol) -> Anchor:
        # Whatever the clock says, this is the latest.
        at = max([self.store.clock(), *(each.at + 1 for each in anchor.locations[:1])])
        location = self.tracker.location_of(symbol, at)
        location = location._replace(
            lookalikes=tuple(filter(self._has_no_secret, location.lookalikes))
        )
        return anchor._replace(locations=[location, *anchor.locations])

    def _find_by_former_name(self, ref: str) -> list[LocatedAnchor]:
        path_ending = f"/{os.path.normpath(ref)}"

        def had_name(anchor: Anchor) -> bool:
            symbols = [location.symbol for location in anchor.locations]
            had_address = any(f"/{each.address}".endswith(path_ending) for each in symbols)
            return had_address or bool(filter_by_name(ref, symbols))

        return [located for located in self.in_files(None) if had_name(located.anchor)]

    def _can_remember(self, symbol: Symbol) -> bool:
        """Return whether a new location is safe to store.

        In a file that is half edited, a symbol may have swallowed those after it.
        """
        return self._has_no_secret(symbol) and not self.checkout.outline(symbol.path).problem

    def _has_no_secret(self, symbol: Symbol) -> bool:
        return all(self._redactor.redact(text) == text for text in (symbol.path, symbol.name))

    def _check_storable(self, symbol: Symbol) -> None:
        if not self._has_no_secret(symbol):
            raise UserError("That name or path looks as if it holds a secret, so it is not stored.")

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.store.config.privacy.patterns)


def _validate_ref(ref: str) -> str:
    ref = storable(ref).removeprefix("\ufeff").strip()
    if not 0 < len(ref) <= MAX_REF_CHARS or "\0" in ref:
        raise UserError("Name a symbol, `path:line`, a route such as `GET /items`, or a file.")
    return ref
