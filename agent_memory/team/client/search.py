"""Reading this machine's history and the team server's as one."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.recall.blame import BlamedSession
from agent_memory.recall.reader import ListedSession, Reader
from agent_memory.recall.replay import Page, Span
from agent_memory.recall.search import Mode, Results
from agent_memory.recall.service import MAX_HITS, Filters, NotInStoreError, SearchService, find
from agent_memory.recall.snippets import term_pattern
from agent_memory.store.context import StoreContext
from agent_memory.team import search_records
from agent_memory.team.client.filters import for_server, unsealed
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.refresh import refresh
from agent_memory.team.protocol import Json
from agent_memory.team.result_merge import LEAST_HITS, merged, with_terms
from sinks.copies import session_from
from sinks.rows import SessionRow, TurnRow

_RESULTS_A_SECOND = 1000  # by which a long list puts the deadline off
_TURNS_AT_ONCE = 2000
_FRESH_SECONDS = 1.0

Found = TypeVar("Found")
Row = TypeVar("Row", ListedSession, BlamedSession)


class OwnReader(Reader):
    """Reads this machine alone, whose sessions are the member's."""

    def __init__(self, store: StoreContext, team: TeamClient) -> None:
        super().__init__(store)
        self._team = team

    def author(self, session: SessionRow) -> str | None:
        return session.author or self._team.settings.member or None


class SealedReader(OwnReader):
    """For a caller in a sealed project, from which no query or path is sent."""

    @property
    def notice(self) -> str:
        return "This project is sealed, so the team server was not asked."

    def search(self, text: str, filters: Filters, mode: Mode, limit: int) -> Results:
        results = super().search(text, filters, mode, limit)
        return replace(results, notice=" ".join(filter(None, [self.notice, results.notice])))


class TeamReader(OwnReader):
    _fresh_until = 0.0
    _stale: str | None = None  # why the memories here may be behind

    def search(self, text: str, filters: Filters, mode: Mode, limit: int) -> Results:
        query = parse_query(text, self.store.clock())
        highlight = term_pattern(query.terms)

        def search_here() -> Results:
            if filters.role in (None, "memory"):
                self._fetch_memories()
            return SearchService(self.store).search(text, filters, mode, max(limit, LEAST_HITS))

        asked = {"query": query.text, "mode": mode, "limit": limit}
        own, theirs = self._both(search_here, "search", filters, asked)
        here = with_terms(own, query.terms) if own else Results("keyword", [], highlight)
        there = [search_records.results_from(each, highlight) for each in theirs]
        results = merged([here, *there], query.terms, limit)
        notices = [here.notice] * bool(here.hits or results.mode != mode)
        if any(each.hits for each in there):
            notices = [here.notice and f"On this machine: {here.notice}"] * bool(here.hits)
        if any(each.hits and each.mode != mode for each in there):
            notices.append("The team server has nothing embedded, so it used keywords.")
        return replace(
            results, notice=" ".join(filter(None, [self.notice or self._stale, *notices])) or None
        )

    def _fetch_memories(self) -> None:
        """Teammates' are searched here. A stream of queries does not ask again for each."""
        if time.monotonic() >= self._fresh_until:
            self._stale = refresh(self.store)
            self._fresh_until = time.monotonic() + _FRESH_SECONDS

    def recent(
        self, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[ListedSession]:
        own, theirs = self._both(
            lambda: Reader.recent(self, filters, limit, subagents),
            *("sessions", filters, {"limit": min(limit or MAX_HITS, MAX_HITS)}),
            subagents=subagents,
        )
        listed = _once_each(
            own or [], (search_records.listed_from(s) for each in theirs for s in each)
        )
        return sorted(listed, key=lambda each: -(each.session.updated_at or 0))[:limit]

    def blame(self, filters: Filters, limit: int) -> list[BlamedSession]:
        own, theirs = self._both(
            lambda: Reader.blame(self, filters, limit),
            *("blame", filters, {"limit": min(limit, MAX_HITS)}),
        )
        blamed = _once_each(
            own or [], (search_records.blamed_from(s) for each in theirs for s in each)
        )
        return sorted(blamed, key=lambda each: -each.changes[0].at)[:limit]

    @contextmanager
    def page(self, id: str, span: Span) -> Iterator[Page]:
        if not self.elsewhere(id):
            with super().page(id, span) as shown:
                yield shown
            return
        request = span._asdict() | {"id": id, "kinds": sorted(span.kinds)} | self._seals()
        reply = self._team.ask("replay", request, WRITE_SECONDS)
        where = {"scope": reply["scope"], "id": session_from(reply).name}
        yield search_records.page_from(reply, lambda turns: self._texts(where, turns))

    def brief(self, id: str, tokens: int) -> tuple[SessionRow, str]:
        if not (session := self.elsewhere(id)):
            return super().brief(id, tokens)
        offset = (datetime.now().astimezone().utcoffset() or timedelta()) // timedelta(minutes=1)
        request = {"id": session.name, "tokens": tokens, "utc_offset": offset}
        return session, self._team.ask("handoff", request, WRITE_SECONDS)["brief"]

    def elsewhere(self, id: str) -> SessionRow | None:
        """A whole id comes before the start of one, and then this machine before the server."""
        id, own, absence = id.strip(), None, None
        with self.store.reading() as history:
            try:
                own, turn = find(history, id)
                if turn or id in (own.name, own.native_id, history.short_name(own)):
                    return None
            except UserError as error:
                absence = error
        try:
            theirs = session_from(self._team.ask("locate", {"id": id} | self._seals())["session"])
        except UnavailableError as error:
            if isinstance(absence, NotInStoreError):
                raise UserError(f"That id is not on this machine. {error}", error.code) from None
            return None
        except UserError as error:
            if not isinstance(absence, NotInStoreError):
                return None
            if error.code != "not_found":
                raise
            problem = f"No session or turn has the id {id[:100]!r}, here or on the team server."
            raise NotInStoreError(problem) from None
        is_exact = id in (theirs.name, theirs.native_id)
        return theirs if is_exact or isinstance(absence, NotInStoreError) else None

    def _seals(self) -> Json:
        if not self.store.hidden:
            return {}
        return {"projects": unsealed(self.store, self._team.ask("hello"))}

    def _texts(self, where: Json, turns: Iterable[TurnRow]) -> Iterator[tuple[TurnRow, str]]:
        rest = iter(turns)
        waiting = list(islice(rest, _TURNS_AT_ONCE))
        while waiting:
            request = where | {"refs": [turn.ref for turn in waiting]}
            texts = self._team.ask("texts", request, WRITE_SECONDS)["texts"]
            yield from ((t, x) for t, x in zip(waiting, texts, strict=False) if x is not None)
            waiting = [*waiting[len(texts) :], *islice(rest, len(texts))]

    def _both(
        self, here: Callable[[], Found], operation: str, filters: Filters, asked: Json, **more: Any
    ) -> tuple[Found | None, list[Any]]:
        """This machine's result, and each space's. A filter that neither side knows is an error."""
        self.missed = answer = own = absence = None
        deadline = time.monotonic() + READ_SECONDS + asked["limit"] // _RESULTS_A_SECOND
        with self._noting_a_miss():
            request = for_server(self.store, filters, self._team)
            if request is not None:
                seconds = round(max(0.5, deadline - time.monotonic()), 1)
                answer = self._team.begin(operation, request | asked | more, seconds)
        try:
            own = here()
        except NotInStoreError as error:
            absence = error
        theirs = []
        if answer:
            with self._noting_a_miss():
                theirs = list(answer()["found"].values())
        if absence and not (theirs or self.missed):
            raise absence
        return own, theirs

    @contextmanager
    def _noting_a_miss(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            self.missed = error


def _once_each(own: list[Row], theirs: Iterable[Row]) -> list[Row]:
    return list({row.session.name: row for rows in (theirs, own) for row in rows}.values())
