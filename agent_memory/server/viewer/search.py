"""The viewer's search page, which its script requests again at each pause in typing."""

from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.history import open_history
from agent_memory.app.team_sync import synced_with_team
from agent_memory.core.errors import UserError
from agent_memory.recall.search import Mode
from agent_memory.recall.service import Filters
from agent_memory.recall.tools.places import Place
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.markup import Typesetter
from agent_memory.server.viewer.pages import filter_choices, number, parameter, show
from agent_memory.store.context import StoreContext

HITS_PER_PAGE = 20
MAX_HITS = 200

_MODES: dict[str | None, Mode] = {"keyword": "keyword", "semantic": "semantic"}
_PLACES: dict[str | None, Place] = {"tools": "tools", "all": "all"}
_ROLES: tuple[Literal["user", "assistant", "memory"], ...] = ("user", "assistant", "memory")


@with_store
def search(request: Request, store: StoreContext) -> Response:
    """Show the search form and, if there is a query, its hits.

    The team's memories are fetched when the page is opened, so that typing never waits for them.
    """
    is_from_script = request.headers.get("sec-fetch-dest") == "empty"
    with synced_with_team(store, fetch=not is_from_script) as team:
        team_notice = team.notice
    typed = query = request.query_params.get("q", "")
    named = ("project", "agent", "branch", "session", "file", "since", "until")
    filters = Filters(
        role=next((role for role in _ROLES if role == parameter(request, "role")), None),
        **{name: parameter(request, name) for name in named},
    )
    limit = max(1, min(number(parameter(request, "limit"), HITS_PER_PAGE), MAX_HITS))
    results = problem = None
    if typed.strip():
        mode = _MODES.get(parameter(request, "mode"), "hybrid")
        place = _PLACES.get(parameter(request, "in"), "messages")
        scan = bool(parameter(request, "scan"))
        queries = open_history(store, local=True)
        try:
            if place == "messages" and not scan:  # the words that it offers are from messages
                query = queries.complete_query(typed, filters)
            results = queries.search(query, filters, mode, limit, place, scan)
        except UserError as error:  # shown on this page, so that what was typed stays
            problem = str(error)
    may_have_more = results and len(results.ranked) == limit and limit < MAX_HITS
    with store.reading() as history:
        return show(
            request,
            store,
            "search.html",
            400 if problem else 200,
            history=history,
            typed=typed,
            query=query,
            results=results,
            problem=problem,
            team_notice=team_notice,
            is_filtered=filters != Filters(),
            more=limit + 2 * HITS_PER_PAGE if may_have_more else None,
            typeset=Typesetter(results.highlight if results else None),
            choices=filter_choices(history),
        )
