"""`search` and `fetch`, in the shapes that ChatGPT's research modes require, and `replay`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from agent_memory.accounts.oauth_scopes import READ_HISTORY, READ_MEMORY, require
from agent_memory.core.query import parse_query
from agent_memory.core.text import one_line, quoted, to_json
from agent_memory.core.times import local_time, rfc3339
from agent_memory.mcp.history import REPLAY
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text
from agent_memory.memory.model import names_a_memory
from agent_memory.memory.render import page
from agent_memory.memory.service import Memories
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.search import Hit
from agent_memory.recall.service import Filters, SearchService, find
from agent_memory.store.context import StoreContext
from agent_memory.team.result_merge import merged, with_terms
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.history import History, ref_of
from sinks.rows import SessionRow

RESULTS = 10
FETCH_TOKENS = 6000

Json = dict[str, Any]

_SOURCE: Json = {
    "type": "object",
    "properties": {name: text() for name in ("id", "title", "text", "url")},
    "required": ["id", "title", "text", "url"],
}
OUTPUT_SCHEMAS: dict[str, Json] = {
    "search": {
        "type": "object",
        "properties": {"notice": text(), "results": {"type": "array", "items": _SOURCE}},
        "required": ["results"],
    },
    "fetch": _SOURCE | {"properties": dict(_SOURCE["properties"], metadata={"type": "object"})},
}


class SearchTools:
    """As a client with these scopes sees them. Links go to the viewer at `url`."""

    def __init__(
        self, scopes: Collection[str], url: str, searched: Sequence[StoreContext] = ()
    ) -> None:
        """`searched` is a member's spaces. Without it, `search` covers the desk's library."""
        self._searched = searched
        self._scopes = scopes
        self._url = url
        self.search = Tool(
            "search",
            "Search the user's past sessions with their coding agents, and their memories:"
            " decisions, fixes, errors, earlier work. Each result has an id for `fetch`."
            " An empty query lists recent sessions.",
            {"query": text('A question, words, an identifier, a path or a "quoted phrase"')},
            self._search,
            required=("query",),
            read_only=True,
            may_be_empty=("query",),
        )
        self.fetch = Tool(
            "fetch",
            "Check a source: the turn that `search` cited, with the conversation around it and a"
            " link for the user, or a memory. To read on, give `replay` this id and the cursor.",
            {"id": text("From a result of `search`")},
            self._fetch,
            required=("id",),
            read_only=True,
        )
        self.replay = replace(REPLAY, run=self._replay)

    def _search(self, context: ToolContext, arguments: Arguments) -> str:
        store_pool, query = self._searched or [context.store], arguments["query"].strip()
        results = self._found(store_pool, query) if query else self._recent(store_pool)
        return to_json({"notice": QUOTATION_NOTICE, "results": results})

    def _found(self, store_pool: Sequence[StoreContext], query: str) -> list[Json]:
        filters = Filters(role=None if READ_HISTORY in self._scopes else "memory")
        terms = parse_query(query, store_pool[0].clock()).terms
        each_ones, titles = [], dict[str, str]()
        for store in store_pool:
            found = SearchService(store).search(
                query, filters, "hybrid", RESULTS, READ_MEMORY in self._scopes
            )
            each_ones.append(with_terms(found, terms))
            with store.reading() as history:
                titles |= {hit.ref: _title(history, hit.session, hit.at) for hit in found.hits}
        return [self._result(hit, titles) for hit in merged(each_ones, terms, RESULTS).ranked]

    def _result(self, hit: Hit | MemoryHit, titles: dict[str, str]) -> Json:
        if isinstance(hit, MemoryHit):
            title = f"{hit.memory.path}, {hit.label}"
            return self._source("memory", hit.memory.id, title, quoted(hit.snippet))
        said = f"{hit.kind}{' (abandoned)' * hit.abandoned}:\n{quoted(hit.snippet)}"
        return self._source("turns", hit.ref, titles[hit.ref], said)

    def _recent(self, store_pool: Sequence[StoreContext]) -> list[Json]:
        require(self._scopes, READ_HISTORY)
        found = []
        for store in store_pool:
            with store.reading() as history:
                recent = SearchService(store).recent(history, Filters(), RESULTS)
                found += [(each, _title(history, each), store.state(each)) for each in recent]
        found.sort(key=lambda entry: -(entry[0].updated_at or 0))
        return [
            self._source("sessions", session.name, title, f"session, {state}")
            for session, title, state in found[:RESULTS]
        ]

    def _fetch(self, context: ToolContext, arguments: Arguments) -> str:
        id = arguments["id"].strip()
        return to_json(
            self._memory(context, id) if names_a_memory(id) else self._turns(context, id)
        )

    def _memory(self, context: ToolContext, id: str) -> Json:
        require(self._scopes, READ_MEMORY)
        memories = Memories(context.store, context.caller)
        memory = (reading := memories.read(id)).memory
        context.seen[memory.id] = memory.version
        facts = {"kind": "memory", "project": memory.project or None, "at": rfc3339(memory.at)}
        source = self._source("memory", memory.id, memory.path, page(memories, reading))
        return source | {"metadata": facts}

    def _turns(self, context: ToolContext, id: str) -> Json:
        require(self._scopes, READ_HISTORY)
        with context.store.reading() as history:
            session, turn = find(history, id)
            title = _title(history, session, turn.at if turn else None)
        place, id = ("turns", ref_of(session, turn)) if turn else ("sessions", session.name)
        facts = {
            "kind": turn.kind if turn else "session",
            "project": session.project,
            "at": rfc3339(turn.at if turn else session.started_at),
            "session": session.name,
            "agent": session.agent,
        } | ({"author": session.author} if session.author else {})
        said = REPLAY.run(context, {"id": id, "max_tokens": FETCH_TOKENS})
        return self._source(place, id, title, said) | {"metadata": facts}

    def _replay(self, context: ToolContext, arguments: Arguments) -> str:
        if names_a_memory(arguments["id"]):
            require(self._scopes, READ_MEMORY)
        return REPLAY.run(context, arguments)

    def _source(self, place: str, id: str, title: str, said: str) -> Json:
        url = f"{self._url}/{place}/{quote(id, safe=':')}"
        return {"id": id, "title": one_line(title), "text": said, "url": url}


def _title(history: History, session: SessionRow, at: int | None = None) -> str:
    project = session.project and project_name(session.project)
    facts = [
        session.author and f"by {session.author}",
        session.agent,
        project,
        local_time(at or session.updated_at, "%Y-%m-%d"),
    ]
    return f"{history.title(session)} ({', '.join(filter(None, facts))})"
