"""The remote server's `search`, `fetch` and `replay` tools.

The first two have the shapes that ChatGPT's research modes require.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from agent_memory.accounts.oauth_scopes import READ_HISTORY, READ_MEMORY, require
from agent_memory.app.space_search import recent_in_spaces, search_spaces
from agent_memory.core.text import format_block_quote, one_line, to_json
from agent_memory.core.times import local_time, rfc3339
from agent_memory.mcp.definitions import REPLAY
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text
from agent_memory.memory.model import names_a_memory
from agent_memory.memory.render import page
from agent_memory.memory.service import Memories
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.search import Hit
from agent_memory.recall.service import Filters, find
from agent_memory.recall.tools.places import Place
from agent_memory.store.context import StoreContext
from pipeline.projects import project_name
from pipeline.refs import QUOTATION_NOTICE
from sinks.history import ref_of
from sinks.rows import SessionRow

RESULTS = 10
FETCH_TOKENS = 6000

# Research modes give `search` nothing but a query, so that says where to look.
_PLACE = re.compile(r"in:(tools|all)\s+")
_TOOLS_ADVICE = "Commands and their output match better: start the query with in:tools."

Json = dict[str, Any]

_SOURCE: Json = {
    "type": "object",
    "properties": {name: text() for name in ("id", "title", "text", "url")},
    "required": ["id", "title", "text", "url"],
}
OUTPUT_SCHEMAS: dict[str, Json] = {
    "search": {
        "type": "object",
        "properties": {
            "warning": text(),
            "advice": text(),
            "notice": text(),
            "results": {"type": "array", "items": _SOURCE},
        },
        "required": ["results"],
    },
    "fetch": _SOURCE | {"properties": dict(_SOURCE["properties"], metadata={"type": "object"})},
}


class SearchTools:
    """The tools as a client with these OAuth scopes sees them. Links go to the viewer at `url`."""

    def __init__(
        self, scopes: Collection[str], url: str, searched: Sequence[StoreContext] = ()
    ) -> None:
        """`searched` is a member's spaces. Without it, `search` covers the call's own store."""
        self._searched = searched
        self._oauth_scopes = scopes
        self._url = url
        self.search = Tool(
            "search",
            "Search the user's past sessions with their coding agents, and their memories:"
            " decisions, fixes, errors, earlier work. Each result has an id for `fetch`."
            " Start the query with in:tools to search commands and their output."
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
            {"id": text("The id of a result of `search`")},
            self._fetch,
            required=("id",),
            read_only=True,
        )
        self.replay = replace(REPLAY, run=self._replay)

    def _search(self, context: ToolContext, arguments: Arguments) -> str:
        stores = self._searched or [context.store]
        query = arguments["query"].strip()
        if not query:
            return to_json({"notice": QUOTATION_NOTICE, "results": self._recent(stores)})
        return to_json(self._found(stores, query))

    def _found(self, stores: Sequence[StoreContext], query: str) -> Json:
        place: Place = "messages"
        if named := _PLACE.match(query):
            place = "tools" if named[1] == "tools" else "all"
            query = query[named.end() :]
        if place == "tools":
            require(self._oauth_scopes, READ_HISTORY)
        filters = Filters(role=None if READ_HISTORY in self._oauth_scopes else "memory")
        memories = READ_MEMORY in self._oauth_scopes
        results, titles = search_spaces(stores, query, filters, RESULTS, memories, place)
        warning = {"warning": results.warning} if results.warning else {}
        found = [self._result(hit, titles) for hit in results.shown]
        advice = {"advice": _TOOLS_ADVICE} if results.suggestion == "tools" else {}
        return {**warning, **advice, "notice": QUOTATION_NOTICE, "results": found}

    def _result(self, hit: Hit | MemoryHit, titles: dict[str, str]) -> Json:
        if isinstance(hit, MemoryHit):
            title = f"{hit.memory.path}, {hit.label}"
            return self._source("memory", hit.memory.id, title, format_block_quote(hit.snippet))
        title = _title(titles[hit.ref], hit.session, hit.at)
        return self._source(
            "turns", hit.ref, title, f"{hit.label}:\n{format_block_quote(hit.quotation)}"
        )

    def _recent(self, stores: Sequence[StoreContext]) -> list[Json]:
        require(self._oauth_scopes, READ_HISTORY)
        return [
            self._source("sessions", session.name, _title(title, session), f"session, {state}")
            for session, title, state in recent_in_spaces(stores, RESULTS)
        ]

    def _fetch(self, context: ToolContext, arguments: Arguments) -> str:
        id = arguments["id"].strip()
        fetch = self._fetch_memory if names_a_memory(id) else self._fetch_turns
        return to_json(fetch(context, id))

    def _fetch_memory(self, context: ToolContext, id: str) -> Json:
        require(self._oauth_scopes, READ_MEMORY)
        memories = Memories(context.store, context.caller)
        content = memories.read(id)
        memory = content.memory
        context.seen[memory.id] = memory.version
        facts = {"kind": "memory", "project": memory.project or None, "at": rfc3339(memory.at)}
        source = self._source("memory", memory.id, memory.path, page(memories, content))
        return source | {"metadata": facts}

    def _fetch_turns(self, context: ToolContext, id: str) -> Json:
        require(self._oauth_scopes, READ_HISTORY)
        with context.store.reading() as history:
            session, turn = find(history, id)
            title = _title(history.title(session), session, turn.at if turn else None)
        section = "turns" if turn else "sessions"
        id = ref_of(session, turn) if turn else session.name
        facts = {
            "kind": turn.kind if turn else "session",
            "project": session.project,
            "at": rfc3339(turn.at if turn else session.started_at),
            "session": session.name,
            "agent": session.agent,
        } | ({"author": session.author} if session.author else {})
        content = REPLAY.run(context, {"id": id, "max_tokens": FETCH_TOKENS})
        return self._source(section, id, title, content) | {"metadata": facts}

    def _replay(self, context: ToolContext, arguments: Arguments) -> str:
        if names_a_memory(arguments["id"]):
            require(self._oauth_scopes, READ_MEMORY)
        return REPLAY.run(context, arguments)

    def _source(self, section: str, id: str, title: str, content: str) -> Json:
        """Return one result, with a link into that section of the viewer."""
        url = f"{self._url}/{section}/{quote(id, safe=':')}"
        return {"id": id, "title": one_line(title), "text": content, "url": url}


def _title(title: str, session: SessionRow, at: int | None = None) -> str:
    """Return a session's title, followed by its author, agent, project and date."""
    project = session.project and project_name(session.project)
    facts = [
        session.author and f"by {session.author}",
        session.agent,
        project,
        local_time(at or session.updated_at, "%Y-%m-%d"),
    ]
    return f"{title} ({', '.join(filter(None, facts))})"
