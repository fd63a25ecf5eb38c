"""The rules of anchors, for the tool and the command line alike."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from agent_memory.code import tables
from agent_memory.code.cache import Cache
from agent_memory.code.checkout import Checkout
from agent_memory.code.location_cache import LocationCache
from agent_memory.code.lookup import Finder, ambiguous, named
from agent_memory.code.model import ID_PREFIX, Anchor, Attachment, Located, Match, Symbol, is_id
from agent_memory.code.targets import check_anchors_movable, check_movable, target_id
from agent_memory.code.tracker import Follower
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
    """Those of the caller's repository, for the length of one request.

    A `ref` is an anchor's id, or anything that `Finder` takes.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        root = caller.directory and checkout_of(caller.directory)
        if not (root and caller.directory and caller.project):
            raise UserError(
                f"{caller.directory or 'This client'} is in no git repository, which code anchors"
                " need. Run this inside one; `git init` is enough.",
                "no_repository",
            )
        self.store, self.caller, self.project = store, caller, caller.project
        self._db = store.knowledge
        store.home.create()
        self.checkout = Checkout(root, Cache(store.home.code_cache, project_key(self.project)))
        self.follower = Follower(self.checkout)
        self._finder = Finder(self.checkout, caller.directory)
        self._whereabouts = LocationCache(self.checkout)
        self._located: dict[str, Located] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.checkout.cache.close()

    def anchor(self, ref: str, attach: Sequence[str] = (), same_as: str | None = None) -> Located:
        """`same_as` is an anchor that could not be followed, and that this code is."""
        located = self._repointed(same_as, ref) if same_as else self.prepare([ref])[0]
        with self._db.writing():
            self.attach([located], [target_id(self.store, self.caller, each) for each in attach])
        self._located[located.anchor.id] = located
        return located

    def prepare(self, refs: Sequence[str]) -> list[Located]:
        """The anchor that each has, or would be given. None is stored until `attach`."""
        if len(refs) > MAX_REFS:
            raise UserError(f"At most {MAX_REFS} anchors are taken at once.", "too_large")
        return [self._anchor_of(self.symbol(ref), ref.strip()) for ref in refs]

    def attach(self, prepared: Sequence[Located], targets: Sequence[str]) -> None:
        """Given the ids of memories or tasks. It joins a write that is under way."""
        agent, session = self.caller.agent, self.caller.session
        self.store.privacy.check_write(self.project, "Anchor code of this project instead.")
        with self._db.writing() as sql:
            record_project(sql, self.project, self.caller.directory)
            for each in prepared:
                tables.add(sql, each.anchor._replace(sightings=each.anchor.sightings[:1]))
                tables.set_owner(sql, each.anchor.id, None)  # it stays if a teammate's copy goes
                for target in targets:
                    at = tables.next_time(sql, each.anchor.id, target)
                    facts = each.symbol.digest, agent, session, at
                    tables.attach(sql, Attachment(each.anchor.id, target, *facts))

    def detach(self, ref: str, targets: Sequence[str]) -> Located:
        symbol, found = self.lookup(ref)
        with self._db.writing() as sql:
            for target in targets:
                id = target_id(self.store, self.caller, target)
                check_movable(self.store, self.caller, [id])
                if not tables.detach(sql, [each.anchor.id for each in found], id):
                    raise UserError(f"{target} is not attached to {symbol.label}.", "not_found")
        return found[0]

    def symbol(self, ref: str) -> Symbol:
        """The code as it is now."""
        if not is_id(ref := _checked(ref)):
            return self._finder.find(ref)
        match = (located := self.locate(ref)).match
        if match.symbol:
            return match.symbol
        problem = f"{ref}, last seen as {located.symbol.label}, "
        if match.candidates:
            raise ambiguous(f"{problem}may now be any of these:", match.candidates)
        raise UserError(f"{problem}is gone from this checkout.", "gone")

    def lookup(self, ref: str) -> tuple[Symbol, list[Located]]:
        """The code and its anchors, oldest first. It may be gone, or go by a former name."""
        if is_id(ref := _checked(ref)):
            located = self.locate(ref)
            others = self.at(located.match.symbol) if located.match.symbol else []
            return located.symbol, [located, *(each for each in others if each != located)]
        try:
            return (symbol := self._finder.find(ref)), self.at(symbol)
        except UserError as error:
            former = self._once_called(ref) if error.code == "not_found" else []
            if not former:
                raise
        if len(symbols := list(dict.fromkeys(each.symbol for each in former))) > 1:
            ids = ", ".join(each.anchor.id for each in former)
            raise ambiguous(f"{ref!r} was the name of several anchors ({ids}):", symbols)
        return self.lookup(former[0].anchor.id)

    def locate(self, id: str) -> Located:
        with self._db.reading() as sql:
            found = tables.select(sql, "id = ? AND project = ?", storable(id), self.project)
        if not found:
            raise UserError(f"This repository has no anchor {id[:100]}.", "not_found")
        return self.follow(found)[0]

    def at(self, symbol: Symbol) -> list[Located]:
        """There are several if stores that were merged had anchored it in different places."""
        return [each for each in self.near([symbol.path]) if each.match.symbol == symbol]

    def near(self, paths: Sequence[str] | None) -> list[Located]:
        """Those that are, may be or were last seen in these files, or with None, all."""
        with self._db.reading() as sql:
            seen = tables.last_seen(sql, self.project)
        is_elsewhere, wanted = self._whereabouts.is_elsewhere, set(paths or ())
        ids = [id for id, at in seen if paths is None or not is_elsewhere(id, at, wanted)]
        with self._db.reading() as sql:
            anchors = tables.by_ids(sql, ids)
        self._whereabouts.note(located := self.follow(anchors))
        return [each for each in located if paths is None or wanted.intersection(each.paths)]

    def follow(self, anchors: Sequence[Anchor]) -> list[Located]:
        """Remembers where each is now, so that no one change is ever too large to follow."""
        news = []
        for anchor in anchors:
            if anchor.id not in self._located:
                match = self.follower.locate(anchor)
                new, last = match.symbol, anchor.sightings[0].symbol
                if (
                    new
                    and (new.place, new.digest) != (last.place, last.digest)
                    and self._is_fit(new)
                ):
                    news.append(anchor := self._seen_at(anchor, new))
                self._located[anchor.id] = Located(anchor, match)
        if news:
            with self._db.writing() as sql:
                for anchor in news:
                    tables.add_sighting(sql, anchor.id, anchor.sightings[0])
        return [self._located[anchor.id] for anchor in anchors]

    def _anchor_of(self, symbol: Symbol, ref: str) -> Located:
        if is_id(ref):
            return self.locate(ref)
        if existing := self.at(symbol):
            # Seen afresh: what was beside it then may have changed.
            return Located(self._seen_at(existing[0].anchor, symbol), existing[0].match)
        self._check_storable(symbol)
        facts = self.project, symbol.digest, self.caller.session, self.store.clock()
        return Located(
            self._seen_at(Anchor(self._new_id(symbol), *facts, []), symbol), Match(symbol)
        )

    def _new_id(self, symbol: Symbol) -> str:
        """The same in any store, unless something else has been anchored in that place."""
        neighbours = self.checkout.outline(symbol.path).symbols
        is_overloaded = sum(each.place == symbol.place for each in neighbours) > 1
        key = "\0".join([self.project, *symbol.place, symbol.digest * is_overloaded])
        with self._db.reading() as sql:
            while tables.by_ids(sql, [id := derived_id(ID_PREFIX, key)]):
                key += symbol.digest + "\0"
        return id

    def _repointed(self, id: str, ref: str) -> Located:
        (anchor, match), symbol = self.locate(_checked(id)), self.symbol(ref)
        if match.symbol not in (None, symbol):
            check_anchors_movable(self.store, self.caller, [anchor.id])
        self._check_storable(symbol)
        return Located(self._seen_at(anchor, symbol), Match(symbol))

    def _seen_at(self, anchor: Anchor, symbol: Symbol) -> Anchor:
        # Whatever the clock says, this is the latest.
        at = max([self.store.clock(), *(each.at + 1 for each in anchor.sightings[:1])])
        sighting = self.follower.sighting(symbol, at)
        sighting = sighting._replace(lookalikes=tuple(filter(self._is_clean, sighting.lookalikes)))
        return anchor._replace(sightings=[sighting, *anchor.sightings])

    def _once_called(self, ref: str) -> list[Located]:
        def was_called(symbols: list[Symbol]) -> bool:
            path = os.path.normpath(ref)
            at_path = (s for s in symbols if f"/{s.address}".endswith(f"/{path}"))
            return bool(named(ref, symbols) or any(at_path))

        return [e for e in self.near(None) if was_called([s.symbol for s in e.anchor.sightings])]

    def _is_fit(self, symbol: Symbol) -> bool:
        """To be remembered. In a file that is half edited, a symbol may have swallowed others."""
        return self._is_clean(symbol) and not self.checkout.outline(symbol.path).problem

    def _is_clean(self, symbol: Symbol) -> bool:
        return all(self._redactor.redact(text) == text for text in (symbol.path, symbol.name))

    def _check_storable(self, symbol: Symbol) -> None:
        if not self._is_clean(symbol):
            raise UserError("That name or path looks as if it holds a secret, so it is not stored.")

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.store.config.privacy.patterns)


def _checked(ref: str) -> str:
    ref = storable(ref).removeprefix("\ufeff").strip()
    if not 0 < len(ref) <= MAX_REF_CHARS or "\0" in ref:
        raise UserError("Name a symbol, `path:line`, a route such as `GET /items`, or a file.")
    return ref
