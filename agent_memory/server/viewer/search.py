"""The search page, which its script asks for again at each pause in typing."""

from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.core.errors import UserError
from agent_memory.recall.search import Mode
from agent_memory.recall.service import Filters, SearchService
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.markup import Typesetter
from agent_memory.server.viewer.pages import filter_choices, number, parameter, show
from agent_memory.store.context import StoreContext

HITS_PER_PAGE = 20
MAX_HITS = 200

_MODES: dict[str | None, Mode] = {"keyword": "keyword", "semantic": "semantic"}
_ROLES: tuple[Literal["user", "assistant", "memory"], ...] = ("user", "assistant", "memory")


@with_store
def search(request: Request, store: StoreContext) -> Response:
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
        try:
            query = SearchService(store).completed(typed, filters)
            results = SearchService(store).search(query, filters, mode, limit)
        except UserError as error:  # on this page, so that what was typed stays
            problem = str(error)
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
            is_filtered=filters != Filters(),
            more=results and len(results.ranked) == limit < MAX_HITS and limit + 2 * HITS_PER_PAGE,
            typeset=Typesetter(results.highlight if results else None),
            choices=filter_choices(history),
        )
