"""The server's search and replay operations. Each one covers both of the member's spaces.

Nothing in a request is looked up in the server's own folders.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import timedelta, timezone
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, field

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.recall import handoff
from agent_memory.recall.file_edits import FileQuery
from agent_memory.recall.last_sessions import summarize_latest
from agent_memory.recall.relevant_sessions import Workplace
from agent_memory.recall.replay import Span
from agent_memory.recall.search import Mode
from agent_memory.recall.service import MAX_HITS, Filters, NotInStoreError, SearchService, find
from agent_memory.store.context import StoreContext
from agent_memory.team import search_records
from agent_memory.team.protocol import SCOPES, Json, Scope
from agent_memory.team.result_merge import MIN_HITS_PER_STORE, prepare_to_merge
from agent_memory.team.server.calls import MemberRequest, Operation
from pipeline.errors import BadRecordError
from pipeline.kinds import KINDS
from pipeline.records import parse
from pipeline.text import storable
from sinks.copies import session_to_json
from sinks.rows import SessionRow

MAX_TEXT_CHARS = 2 << 20  # in one reply, unless a single turn is longer
_DEFAULT_LIMIT = 10
_MAX_LISTED = 10_000
_MAX_NUMBER = 2**62

ShortText = Annotated[str, Meta(max_length=4096)]  # a filter or an id
Names = Annotated[list[str], Meta(max_length=_MAX_LISTED)]
Found = TypeVar("Found")


class ReadRequest(Struct, kw_only=True):
    """The base of requests that can keep to some projects, as those of a sealed caller do."""

    projects: Names | None = None


class FilePlace(Struct):
    """A path within a project."""

    project: ShortText | None = None
    path: ShortText | None = None
    until: Annotated[int, Meta(ge=0, le=_MAX_NUMBER)] | None = None  # when it was renamed


class FilteredRequest(ReadRequest, kw_only=True):
    """A request to `blame`, and the base of those to `search` and `sessions`."""

    agent: ShortText | None = None
    branch: ShortText | None = None
    role: Literal["user", "assistant"] | None = None
    session: ShortText | None = None
    since: ShortText | None = None
    until: ShortText | None = None
    places: Annotated[list[FilePlace], Meta(max_length=100)] | None = None
    path_ending: ShortText | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_HITS)] | None = None

    def filters(self) -> Filters:
        given = [
            ((sanitize(each.project), sanitize(each.path) or ""), each.until)
            for each in self.places or []
        ]
        places = {place for place, until in given if until is None}
        former = tuple((place, until) for place, until in given if until is not None)
        ending = sanitize(self.path_ending)
        return Filters(
            agent=sanitize(self.agent),
            branch=sanitize(self.branch),
            role=self.role,
            session=sanitize(self.session),
            file=FileQuery(places, ending, former) if places or ending else None,
            since=sanitize(self.since),
            until=sanitize(self.until),
        )


class SearchRequest(FilteredRequest, kw_only=True):
    """A request to `search`."""

    query: str | None = None
    mode: Mode = "hybrid"
    own_session: ShortText | None = None


class ToolSearchRequest(SearchRequest, kw_only=True):
    """A request to `search_tools`."""

    scan: bool = False


class SessionsRequest(FilteredRequest, kw_only=True):
    """A request to `sessions`."""

    subagents: bool | None = None


class LastSessionsRequest(ReadRequest, kw_only=True):
    """A request to `last_sessions`."""

    project: ShortText | None = None
    branch: ShortText | None = None
    own_session: ShortText | None = field(default=None, name="except")
    limit: Annotated[int, Meta(ge=0, le=100)] | None = None


class LocateRequest(ReadRequest, kw_only=True):
    """A request to `locate`, and the base of the others that name a session or a turn."""

    id: ShortText | None = None

    def sanitized_id(self) -> str:
        return (sanitize(self.id) or "").strip()


class ReplayRequest(LocateRequest, kw_only=True):
    """A request to `replay`."""

    kinds: Names | None = None
    around: Annotated[int, Meta(ge=0, le=_MAX_NUMBER)] | None = None
    cursor: ShortText | None = None
    limit: Annotated[int, Meta(ge=1, le=_MAX_NUMBER)] | None = None


class TextsRequest(LocateRequest, kw_only=True):
    """A request to `texts`."""

    refs: Annotated[list[int], Meta(max_length=_MAX_LISTED)]


class HandoffRequest(LocateRequest, kw_only=True):
    """A request to `handoff`."""

    tokens: Annotated[int, Meta(ge=handoff.MIN_TOKENS, le=_MAX_NUMBER)] | None = None
    utc_offset: Annotated[int, Meta(ge=-1439, le=1439)] | None = None  # in minutes


def _search(call: MemberRequest) -> Json:
    request = parse(call.request, SearchRequest)
    text = request.query or ""
    limit = max(MIN_HITS_PER_STORE, request.limit or _DEFAULT_LIMIT)

    def search(store: StoreContext) -> Json:
        service = SearchService(store, sanitize(request.own_session))
        results = service.search(text, request.filters(), request.mode, limit, memories=False)
        terms = parse_query(text, store.clock()).terms
        with store.reading() as history:
            return search_records.results_to_json(prepare_to_merge(results, terms), history)

    return {"found": _in_each_space(call, request, search)}


def _search_tools(call: MemberRequest) -> Json:
    request = parse(call.request, ToolSearchRequest)
    limit = request.limit or _DEFAULT_LIMIT

    def search(store: StoreContext) -> Json:
        service = SearchService(store, sanitize(request.own_session))
        results = service.search_tools(request.query or "", request.filters(), limit, request.scan)
        with store.reading() as history:
            return search_records.results_to_json(results, history) | {"notice": results.notice}

    return {"found": _in_each_space(call, request, search)}


def _sessions(call: MemberRequest) -> Json:
    request = parse(call.request, SessionsRequest)

    def list_sessions(store: StoreContext) -> list[Json]:
        listed = SearchService(store).list_sessions(
            request.filters(), request.limit or _DEFAULT_LIMIT, bool(request.subagents)
        )
        return [search_records.listing_to_json(each) for each in listed]

    return {"found": _in_each_space(call, request, list_sessions)}


def _blame(call: MemberRequest) -> Json:
    request = parse(call.request, FilteredRequest)
    filters = request.filters()
    if not filters.file:
        raise BadRecordError("`file` is missing")

    def blame(store: StoreContext) -> list[Json]:
        blamed = SearchService(store).blame(filters, request.limit or _DEFAULT_LIMIT)
        return [search_records.blame_to_json(each) for each in blamed]

    return {"found": _in_each_space(call, request, blame)}


def _last_sessions(call: MemberRequest) -> Json:
    request = parse(call.request, LastSessionsRequest)
    project = sanitize(request.project) or ""
    own_session = sanitize(request.own_session)
    place = Workplace(sanitize(request.branch))
    summaries = []
    for scope in SCOPES:
        with _open_space(call, scope, request) as store, store.reading() as history:
            summaries += summarize_latest(
                history, [project], own_session, request.limit or 0, place
            )
    return {"sessions": [search_records.summary_to_json(each) for each in summaries]}


def _replay(call: MemberRequest) -> Json:
    request = parse(call.request, ReplayRequest)
    span = Span(
        kinds={kind for kind in KINDS if kind in (request.kinds or KINDS)},
        around=request.around,
        cursor=sanitize(request.cursor),
        limit=request.limit,
    )
    scope, _ = locate_session(call)
    with (
        _open_space(call, scope, request) as store,
        SearchService(store).page(request.sanitized_id(), span) as page,
    ):
        return search_records.page_to_json(page) | {"scope": scope}


def _turn_texts(call: MemberRequest) -> Json:
    """Return as many of the texts as fit, in order. A turn that was forgotten since gives null."""
    request = parse(call.request, TextsRequest)
    texts: list[str | None] = []
    with call.store(call.scope) as store, store.reading() as history:
        session, _ = find(history, request.sanitized_id())
        turns = {turn.ref: turn for turn in history.outline(session)}
        loaded = history.texts(turns[ref] for ref in request.refs if ref in turns)
        room = MAX_TEXT_CHARS
        for ref in request.refs:
            if ref not in turns:
                texts.append(None)
                continue
            _, text = next(loaded)
            texts.append(text)
            room -= len(text)
            if room <= 0:
                break
    return {"texts": texts}


def _handoff(call: MemberRequest) -> Json:
    request = parse(call.request, HandoffRequest)
    zone = timezone(timedelta(minutes=request.utc_offset or 0))
    scope, session = locate_session(call)
    with call.store(scope) as store, store.reading() as history:
        brief = handoff.brief(history, session, request.tokens or handoff.DEFAULT_TOKENS, zone)
    return {"session": session_to_json(session), "brief": brief}


def _locate(call: MemberRequest) -> Json:
    _, session = locate_session(call)
    return {"session": session_to_json(session)}


def locate_session(call: MemberRequest) -> tuple[Scope, SessionRow]:
    """Return the session that the request's `id` names, and the scope of the space that has it.

    An exact id wins over a prefix match.
    """
    request = parse(call.request, LocateRequest)
    id = request.sanitized_id()

    def find_session(store: StoreContext) -> SessionRow:
        with store.reading() as history:
            session, _ = find(history, id)
        return session

    by_scope = _in_each_space(call, request, find_session)
    by_name = {session.name: (scope, session) for scope, session in by_scope.items()}
    exact = [(scope, each) for scope, each in by_name.values() if id in (each.name, each.native_id)]
    candidates = exact or list(by_name.values())
    if len(candidates) > 1:
        raise UserError(f"{id!r} matches 2 sessions: {' and '.join(by_name)}.", "ambiguous")
    if not candidates:
        raise UserError("No session or turn has that id.", "not_found")
    return candidates[0]


def _in_each_space(
    call: MemberRequest, request: ReadRequest, read: Callable[[StoreContext], Found]
) -> dict[Scope, Found]:
    """Call `read` on each of the member's spaces, leaving out one that lacks what was named."""
    found = {}
    for scope in SCOPES:
        with suppress(NotInStoreError), _open_space(call, scope, request) as store:
            found[scope] = read(store)
    return found


def _open_space(
    call: MemberRequest, scope: Scope, request: ReadRequest
) -> AbstractContextManager[StoreContext]:
    """Open a space so that it shows only the request's `projects`, if the request lists any."""
    return call.store(scope, None if request.projects is None else set(request.projects))


def sanitize(text: str | None) -> str | None:
    """Return the text as both databases accept it, or None if that leaves nothing."""
    return storable(text or "").replace("\0", "") or None


OPERATIONS: dict[str, Operation] = {
    "search": _search,
    "search_tools": _search_tools,
    "sessions": _sessions,
    "blame": _blame,
    "last_sessions": _last_sessions,
    "locate": _locate,
    "replay": _replay,
    "texts": _turn_texts,
    "handoff": _handoff,
}
