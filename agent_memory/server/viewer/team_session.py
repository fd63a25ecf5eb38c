"""The page of a member's own viewer for a session that only the team server has."""

from collections.abc import Awaitable, Callable
from functools import wraps

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.history import open_history
from agent_memory.core.paths import has_team
from agent_memory.recall.replay import Span, kinds_shown
from agent_memory.recall.service import NotInStoreError
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import parameter, show
from agent_memory.store.context import StoreContext
from sinks.rows import ABANDONED, FAILED, INHERITED, TurnRow

TURNS_PER_PAGE = 100
TURN_CHARS = 20_000
_LABELS = {ABANDONED: "abandoned", INHERITED: "inherited", FAILED: "failed"}

Endpoint = Callable[[Request], Awaitable[Response]]


def or_from_team(endpoint: Endpoint) -> Endpoint:
    """Make the page of a session or a turn ask the team server for one that is not here."""

    @wraps(endpoint)
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except HTTPException as error:
            is_in_team = has_team(str(request.app.state.home.folder))
            is_following = parameter(request, "seen")  # a session that was here, and is forgotten
            is_member = request.state.principal.member  # who may not use this machine's key
            if error.status_code != 404 or not is_in_team or is_following or is_member:
                raise
        return await _team_session(request)

    return answer


@with_store
def _team_session(request: Request, store: StoreContext) -> Response:
    [id] = request.path_params.values()
    history = open_history(store)
    try:
        is_on_server = history.elsewhere(id) is not None
    except NotInStoreError:
        is_on_server = False
    if not is_on_server:
        problem = "That is neither here nor on the team server. It may be unshared, or forgotten."
        raise HTTPException(404, problem)
    span = Span(
        kinds_shown(thinking=True, tools=True),
        around=TURNS_PER_PAGE,
        cursor=parameter(request, "from"),
        limit=TURNS_PER_PAGE,
    )
    with history.page(id, span) as page:
        turns = [(turn, text[:TURN_CHARS]) for turn, text in page.texts(page.turns)]
    labels = {turn.ref: _label(turn) for turn in page.turns}
    return show(request, store, "team_session.html", page=page, turns=turns, labels=labels)


def _label(turn: TurnRow) -> str:
    return ", ".join(label for flag, label in _LABELS.items() if turn.flags & flag)
