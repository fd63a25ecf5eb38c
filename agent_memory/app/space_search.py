"""Searches and lists several stores as one, such as a member's two spaces on a team server."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_memory.core.query import parse_query
from agent_memory.recall.search import Results
from agent_memory.recall.service import Filters, SearchService
from agent_memory.recall.tools.places import Place, search_in
from agent_memory.recall.tools.search import merge_tool_results
from agent_memory.store.context import StoreContext
from agent_memory.team.result_merge import merge_results, prepare_to_merge
from sinks.rows import SessionRow


class RecentSession(NamedTuple):
    """A session, with what only its own store can say of it."""

    session: SessionRow
    title: str
    state: str


def search_spaces(
    stores: Sequence[StoreContext],
    query: str,
    filters: Filters,
    limit: int,
    memories: bool,
    place: Place,
) -> tuple[Results, dict[str, str]]:
    """Return the best hits of all the stores, and the title of each hit's session by its ref."""
    services = [SearchService(store) for store in stores]

    def search_messages() -> Results:
        terms = parse_query(query, stores[0].clock()).terms
        found = (each.search(query, filters, "hybrid", limit, memories) for each in services)
        return merge_results([prepare_to_merge(each, terms) for each in found], terms, limit)

    def search_tools() -> Results:
        found = [each.search_tools(query, filters, limit, scan=False) for each in services]
        return merge_tool_results(found, limit)

    results = search_in(place, query, filters, limit, search_messages, search_tools)
    titles: dict[str, str] = {}
    for store in stores:
        with store.reading() as history:
            for hit in results.hits:
                for session in history.sessions("name = ?", hit.session.name):
                    titles[hit.ref] = history.title(session)
    return results, titles


def recent_in_spaces(stores: Sequence[StoreContext], limit: int) -> list[RecentSession]:
    """Return the latest sessions of all the stores, newest first."""
    found = []
    for store in stores:
        with store.reading() as history:
            for session in SearchService(store).recent(history, Filters(), limit):
                found.append(RecentSession(session, history.title(session), store.state(session)))
    return sorted(found, key=lambda each: -(each.session.updated_at or 0))[:limit]
