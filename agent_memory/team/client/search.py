"""Wraps this machine's search service, to add the team server's history to its results."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.recall.blame import BlamedSession
from agent_memory.recall.replay import Page, Span
from agent_memory.recall.search import Mode, Results, unembedded_notice
from agent_memory.recall.service import (
    MAX_HITS,
    SERVER_SCAN_SECONDS,
    Filters,
    ListedSession,
    NotInStoreError,
    SearchService,
    find,
)
from agent_memory.recall.snippets import term_pattern
from agent_memory.recall.tools.search import merge_tool_results
from agent_memory.store.context import StoreContext
from agent_memory.team import search_records
from agent_memory.team.client.filters import filters_for_server, visible_projects
from agent_memory.team.client.http import READ_SECONDS, WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.refresh import refresh
from agent_memory.team.client.seals import may_ask
from agent_memory.team.client.tasks.client import TaskClient
from agent_memory.team.protocol import SCOPES, Json
from agent_memory.team.result_merge import MIN_HITS_PER_STORE, merge_results, prepare_to_merge
from sinks.copies import session_from_json
from sinks.errors import StoreError
from sinks.rows import SessionRow, TurnRow

_RESULTS_PER_SECOND = 1000  # a long list is given this much more time
_TURNS_PER_REQUEST = 2000
_REFRESH_SECONDS = 1.0  # a stream of queries fetches teammates' memories no more often than this

Found = TypeVar("Found")
Row = TypeVar("Row", ListedSession, BlamedSession)


class TeamSearch:
    """Answers as `SearchService` does, from this machine and the team server together.

    If the server is unavailable, the results are this machine's alone. So are those of a caller in
    a sealed project, from which no query, path or id is sent: `seals.may_ask` has that rule.
    """

    def __init__(self, store: StoreContext, local: SearchService, team: TeamClient) -> None:
        self._store = store
        self._local = local
        self._team = team
        self._is_sealed = not may_ask(store, team.settings)
        self._next_refresh = 0.0
        self._refresh_problem: str | None = None  # why the memories here may be behind
        self.server_error: UserError | None = None  # why the last result lacks the team's part

    @property
    def notice(self) -> str | None:
        """A sentence that says why the last result is from this machine alone, if it is."""
        if self._is_sealed:
            return "This project is sealed, so the team server was not asked."
        if self.server_error:
            return f"{self.server_error} These results are from this machine alone."
        return None

    def search(self, text: str, filters: Filters, mode: Mode, limit: int) -> Results:
        """Return the best turns and memories of this machine and the server, as one ranking."""
        if self._is_sealed:
            results = self._local.search(text, filters, mode, limit)
            return replace(results, notice=_join(self.notice, results.notice))

        def search_here() -> Results:
            if filters.role in (None, "memory"):
                self._refresh_knowledge()
            return self._local.search(text, filters, mode, max(limit, MIN_HITS_PER_STORE))

        query = parse_query(text, self._store.clock())
        highlight = term_pattern(query.terms)
        arguments = {"query": query.text, "mode": mode, "limit": limit} | self._own_session()
        own, replies = self._ask_both(search_here, "search", filters, arguments)
        here = prepare_to_merge(own, query.terms) if own else Results("keyword", [], highlight)
        there = [search_records.results_from_json(reply, highlight) for reply in replies]
        merged = merge_results([here, *there], query.terms, limit)
        notices = _search_notices(here, there, asked_mode=mode, merged_mode=merged.mode)
        return replace(merged, notice=_join(self.notice or self._refresh_problem, *notices))

    def search_tools(self, text: str, filters: Filters, limit: int, scan: bool) -> Results:
        """Return the best tool calls and results of this machine and the server."""
        search_here = partial(self._local.search_tools, text, filters, limit, scan)
        if self._is_sealed:
            results = search_here()
            return replace(results, notice=_join(self.notice, results.notice))
        query = parse_query(text, self._store.clock())
        arguments = {"query": query.text, "limit": limit, "scan": scan} | self._own_session()
        own, replies = self._ask_both(search_here, "search_tools", filters, arguments)
        here = own or Results("keyword", [], term_pattern(query.terms), weak=True)
        there = [
            replace(search_records.results_from_json(reply, here.highlight), notice=reply["notice"])
            for reply in replies
        ]
        merged = merge_tool_results([here, *there], limit)
        return replace(merged, notice=_join(self.notice, merged.notice))

    def list_sessions(
        self, filters: Filters, limit: int | None, subagents: bool = False
    ) -> list[ListedSession]:
        """Return the sessions that pass the filters, newest first."""
        list_here = partial(self._local.list_sessions, filters, limit, subagents)
        if self._is_sealed:
            return list_here()
        arguments = {"limit": min(limit or MAX_HITS, MAX_HITS), "subagents": subagents}
        own, replies = self._ask_both(list_here, "sessions", filters, arguments)
        theirs = [search_records.listing_from_json(each) for reply in replies for each in reply]
        listed = _one_per_session(own or [], theirs)
        return sorted(listed, key=lambda each: -(each.session.updated_at or 0))[:limit]

    def blame(self, filters: Filters, limit: int) -> list[BlamedSession]:
        """Return the sessions that changed `filters.file`, newest first."""
        blame_here = partial(self._local.blame, filters, limit)
        if self._is_sealed:
            return blame_here()
        own, replies = self._ask_both(blame_here, "blame", filters, {"limit": min(limit, MAX_HITS)})
        theirs = [search_records.blame_from_json(each) for reply in replies for each in reply]
        blamed = _one_per_session(own or [], theirs)
        return sorted(blamed, key=lambda each: -each.changes[0].at)[:limit]

    @contextmanager
    def page(self, id: str, span: Span) -> Iterator[Page]:
        """Open a page of a session, from this machine or else from the server."""
        if not self.elsewhere(id):
            with self._local.page(id, span) as page:
                yield page
            return
        request = span._asdict() | {"id": id, "kinds": sorted(span.kinds)} | self._project_limit()
        reply = self._team.ask("replay", request, WRITE_SECONDS)
        session = {"scope": reply["scope"], "id": session_from_json(reply).name}
        yield search_records.page_from_json(reply, partial(self._fetch_texts, session))

    def brief(self, id: str, tokens: int) -> tuple[SessionRow, str]:
        """Return a session and its handoff brief, from this machine or else from the server."""
        session = self.elsewhere(id)
        if not session:
            return self._local.brief(id, tokens)
        offset = (datetime.now().astimezone().utcoffset() or timedelta()) // timedelta(minutes=1)
        request = {"id": session.name, "tokens": tokens, "utc_offset": offset}
        return session, self._team.ask("handoff", request, WRITE_SECONDS)["brief"]

    def elsewhere(self, id: str) -> SessionRow | None:
        """Return the server's session for an id, or None if this machine should answer for it.

        An exact id wins over a prefix match, and then this machine wins over the server.
        """
        if self._is_sealed:
            return None
        id = id.strip()
        is_absent_here = False
        with self._store.reading() as history:
            try:
                own, turn = find(history, id)
                if turn or id in (own.name, own.native_id, history.short_name(own)):
                    return None
            except UserError as error:
                is_absent_here = isinstance(error, NotInStoreError)
        try:
            reply = self._team.ask("locate", {"id": id} | self._project_limit())
        except UserError as error:
            if not is_absent_here:
                return None
            if isinstance(error, UnavailableError):
                raise UserError(f"That id is not on this machine. {error}", error.code) from None
            if error.code != "not_found":
                raise
            problem = f"No session or turn has the id {id[:100]!r}, here or on the team server."
            raise NotInStoreError(problem) from None
        theirs = session_from_json(reply["session"])
        is_exact = id in (theirs.name, theirs.native_id)
        return theirs if is_exact or is_absent_here else None

    def _refresh_knowledge(self) -> None:
        """Fetch shared memories and tasks, which are searched here and not on the server."""
        if time.monotonic() >= self._next_refresh:
            self._refresh_problem = refresh(self._store)
            if not self._refresh_problem:
                with suppress(UserError, StoreError):  # the copies are as they last were
                    TaskClient(self._store, self._team, READ_SECONDS, has_deadline=True).catch_up()
            self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def _own_session(self) -> Json:
        """Return the field that names the caller's session, if its project is on the server."""
        with self._store.reading() as history:
            own = next(history.sessions("name = ?", self._store.privacy.audience.session), None)
        is_shared = own and own.project and self._team.settings.share_of(own.project)
        return {"own_session": own.name} if own and is_shared else {}

    def _project_limit(self) -> Json:
        """Return the field that keeps a request to the projects that the caller may see."""
        if not self._store.hidden:
            return {}
        return {"projects": visible_projects(self._store, self._team.ask("hello"))}

    def _fetch_texts(
        self, session: Json, turns: Iterable[TurnRow]
    ) -> Iterator[tuple[TurnRow, str]]:
        """Yield each turn with its text. A reply may answer only the first turns of a request."""
        remaining = iter(turns)
        pending = list(islice(remaining, _TURNS_PER_REQUEST))
        while pending:
            request = session | {"refs": [turn.ref for turn in pending]}
            texts = self._team.ask("texts", request, WRITE_SECONDS)["texts"]
            for turn, text in zip(pending, texts, strict=False):
                if text is not None:  # else it was forgotten meanwhile
                    yield turn, text
            pending = [*pending[len(texts) :], *islice(remaining, len(texts))]

    def _ask_both(
        self, read_here: Callable[[], Found], operation: str, filters: Filters, arguments: Json
    ) -> tuple[Found | None, list[Any]]:
        """Read this machine while the server answers, and return that result and each space's.

        A filter that names nothing on either side is an error.
        """
        self.server_error = None
        wait_for_reply = None
        deadline = time.monotonic() + READ_SECONDS + arguments["limit"] // _RESULTS_PER_SECOND
        if arguments.get("scan"):
            deadline += len(SCOPES) * SERVER_SCAN_SECONDS
        with self._recording_server_error():
            request = filters_for_server(self._store, filters, self._team)
            if request is not None:
                seconds = round(max(0.5, deadline - time.monotonic()), 1)
                wait_for_reply = self._team.begin(operation, request | arguments, seconds)

        own = None
        not_here = None
        try:
            own = read_here()
        except NotInStoreError as error:
            not_here = error

        replies = []
        if wait_for_reply:
            with self._recording_server_error():
                replies = list(wait_for_reply()["found"].values())
        if not_here and not (replies or self.server_error):
            raise not_here
        return own, replies

    @contextmanager
    def _recording_server_error(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            is_older_server = error.code == "not_found"  # it lacks the operation
            if not (is_older_server or isinstance(error, UnavailableError)):
                raise
            self.server_error = error


def _search_notices(
    here: Results, there: list[Results], asked_mode: Mode, merged_mode: Mode
) -> list[str]:
    """Return each side's remarks on how it searched, if they bear on the merged results."""
    notices = []
    if here.notice and any(each.hits for each in there):
        if here.hits:
            notices.append(f"On this machine: {here.notice}")
    elif here.notice and (here.hits or merged_mode != asked_mode):
        notices.append(here.notice)
    if any(each.hits and each.mode != asked_mode for each in there):
        notices.append("The team server has nothing embedded, so it used keywords.")
    least_embedded = max(there, key=lambda each: each.unembedded, default=None)
    if least_embedded and (notice := unembedded_notice(least_embedded, "the server's history")):
        notices.append(notice)
    return notices


def _join(*sentences: str | None) -> str | None:
    return " ".join(filter(None, sentences)) or None


def _one_per_session(own: list[Row], theirs: list[Row]) -> list[Row]:
    """Combine two lists. For a session that is in both, this machine's row is kept."""
    return list({row.session.name: row for row in theirs + own}.values())
