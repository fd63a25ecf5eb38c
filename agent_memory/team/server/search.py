"""Search and replay, for members' machines. Each operation covers both of the caller's spaces.

Nothing in a request is looked up in the server's own folders.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta, timezone
from typing import get_args

from agent_memory.core.errors import UserError
from agent_memory.core.query import parse_query
from agent_memory.recall import handoff
from agent_memory.recall.file_edits import FileQuery
from agent_memory.recall.last_sessions import left_off
from agent_memory.recall.reader import Reader
from agent_memory.recall.replay import Span
from agent_memory.recall.search import Mode
from agent_memory.recall.service import MAX_HITS, Filters, NotInStoreError, SearchService, find
from agent_memory.store.context import StoreContext
from agent_memory.team import search_records
from agent_memory.team.protocol import SCOPES, Json, Scope
from agent_memory.team.result_merge import LEAST_HITS, with_terms
from agent_memory.team.server.calls import MemberRequest, Operation
from pipeline.errors import BadRecordError
from pipeline.kinds import KINDS
from pipeline.text import storable
from sinks.copies import session_json
from sinks.rows import SessionRow
from sources.fields import choice_field, flag_field, objects_field, text_field

MAX_TEXT_CHARS = 2 << 20  # in one reply, but for a single turn that is longer
_MAX_LISTED = 10_000
_MAX_CHARS = 4096  # of a filter or an id
_ANY_NUMBER = 2**62


def _search(call: MemberRequest) -> Json:
    text, filters = text_field(call.request, "query") or "", _filters(call.request)
    mode: Mode = choice_field({"mode": "hybrid"} | call.request, "mode", get_args(Mode))
    limit = max(LEAST_HITS, _limit(call.request))
    found = {}
    for scope in SCOPES:
        with suppress(NotInStoreError), _store(call, scope) as store:
            results = SearchService(store).search(text, filters, mode, limit, memories=False)
            terms = parse_query(text, store.clock()).terms
            found[scope] = search_records.results_json(with_terms(results, terms))
    return {"found": found}


def _sessions(call: MemberRequest) -> Json:
    filters, limit = _filters(call.request), _limit(call.request)
    found = {}
    for scope in SCOPES:
        with suppress(NotInStoreError), _store(call, scope) as store:
            listed = Reader(store).recent(
                filters, limit, bool(flag_field(call.request, "subagents"))
            )
            found[scope] = list(map(search_records.listed_json, listed))
    return {"found": found}


def _blame(call: MemberRequest) -> Json:
    filters, limit = _filters(call.request), _limit(call.request)
    if not filters.file:
        raise BadRecordError("`file` is missing")
    found = {}
    for scope in SCOPES:
        with suppress(NotInStoreError), _store(call, scope) as store:
            found[scope] = list(
                map(search_records.blamed_json, Reader(store).blame(filters, limit))
            )
    return {"found": found}


def _last_sessions(call: MemberRequest) -> Json:
    project, own = _text(call.request, "project") or "", _text(call.request, "except")
    count = _number(call.request, "limit", 0, 100) or 0
    found = []
    for scope in SCOPES:
        with _store(call, scope) as store, store.reading() as history:
            found += left_off(history, [project], own, count)
    return {"sessions": [session_json(s) | {"said": list(map(list, said))} for s, said in found]}


def _replay(call: MemberRequest) -> Json:
    request = call.request
    kinds = {kind for kind in KINDS if kind in (_texts(request, "kinds") or KINDS)}
    around, limit = _number(request, "around", 0), _number(request, "limit", 1)
    span = Span(kinds, around, _text(request, "cursor"), limit)
    scope, _ = located(call)
    with _store(call, scope) as store, Reader(store).page(_id(request), span) as shown:
        return search_records.page_json(shown) | {"scope": scope}


def _turn_texts(call: MemberRequest) -> Json:
    """As many of them as fit, in order. One that has been forgotten since is null."""
    refs = call.request.get("refs")
    if not _is_list_of(int, refs):
        raise BadRecordError(f"`refs` is not a list of at most {_MAX_LISTED:,} numbers")
    texts: list[str | None] = []
    with call.store(call.scope) as store, store.reading() as history:
        session, _ = find(history, _id(call.request))
        turns = {turn.ref: turn for turn in history.outline(session)}
        said = history.texts(turns[ref] for ref in call.request["refs"] if ref in turns)
        room = MAX_TEXT_CHARS
        for ref in call.request["refs"]:
            texts.append(text := next(said)[1] if ref in turns else None)
            if (room := room - len(text or "")) <= 0:
                break
    return {"texts": texts}


def _handoff(call: MemberRequest) -> Json:
    tokens = _number(call.request, "tokens", handoff.MIN_TOKENS) or handoff.DEFAULT_TOKENS
    zone = timezone(timedelta(minutes=_number(call.request, "utc_offset", -1439, 1439) or 0))
    scope, session = located(call)
    with call.store(scope) as store, store.reading() as history:
        brief = handoff.brief(history, session, tokens, zone)
    return {"session": session_json(session), "brief": brief}


def _locate(call: MemberRequest) -> Json:
    return {"session": session_json(located(call)[1])}


def located(call: MemberRequest) -> tuple[Scope, SessionRow]:
    id = _id(call.request)
    found: dict[str, tuple[Scope, SessionRow]] = {}
    for scope in SCOPES:
        with suppress(NotInStoreError), _store(call, scope) as store, store.reading() as history:
            session, _ = find(history, id)
            found[session.name] = scope, session
    exact = [each for each in found.values() if id in (each[1].name, each[1].native_id)]
    if len(candidates := exact or list(found.values())) > 1:
        raise UserError(f"{id!r} matches 2 sessions: {' and '.join(found)}.", "ambiguous")
    if not candidates:
        raise UserError("No session or turn has that id.", "not_found")
    return candidates[0]


@contextmanager
def _store(call: MemberRequest, scope: Scope) -> Iterator[StoreContext]:
    """It holds only the `projects` that the request lists, if there is such a list."""
    listed = _texts(call.request, "projects")
    with call.store(scope, None if listed is None else set(listed)) as store:
        yield store


def _id(request: Json) -> str:
    return (_text(request, "id") or "").strip()


def _filters(request: Json) -> Filters:
    places = {(_text(p, "project"), _text(p, "path") or "") for p in _places(request)}
    ending = _text(request, "path_ending")
    return Filters(
        role=choice_field(request, "role", ("user", "assistant", None)),
        file=FileQuery(places, ending) if places or ending else None,
        **{name: _text(request, name) for name in ("agent", "branch", "session", "since", "until")},
    )


def _places(request: Json) -> list[Json]:
    if len(places := objects_field(request, "places")) > 100:
        raise BadRecordError("`places` has more than 100")
    return places


def _limit(request: Json) -> int:
    return _number(request, "limit", 1, MAX_HITS) or 10


def _number(request: Json, name: str, least: int, most: int = _ANY_NUMBER) -> int | None:
    value = request.get(name)
    if value is None or (type(value) is int and least <= value <= most):
        return value
    raise BadRecordError(f"`{name}` is not a whole number from {least:,} to {most:,}")


def _text(request: Json, name: str) -> str | None:
    if len(value := text_field(request, name) or "") > _MAX_CHARS:
        raise BadRecordError(f"`{name}` has more than {_MAX_CHARS:,} characters")
    return storable(value).replace("\0", "") or None


def _texts(request: Json, name: str) -> list[str] | None:
    value = request.get(name)
    if value is None or _is_list_of(str, value):
        return value
    raise BadRecordError(f"`{name}` is not a list of at most {_MAX_LISTED:,} strings")


def _is_list_of(kind: type, value: object) -> bool:
    return (
        isinstance(value, list)
        and len(value) <= _MAX_LISTED
        and all(type(each) is kind for each in value)
    )


OPERATIONS: dict[str, Operation] = {
    "search": _search,
    "sessions": _sessions,
    "blame": _blame,
    "last_sessions": _last_sessions,
    "locate": _locate,
    "replay": _replay,
    "texts": _turn_texts,
    "handoff": _handoff,
}
