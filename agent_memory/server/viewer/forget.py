"""The viewer's page for forgetting a session, and how other open pages hear of it."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.forget import prepare_removal
from agent_memory.app.forget_on_server import forget_on_server
from agent_memory.app.removal_stamps import has_removed_since
from agent_memory.server.viewer.access import member_request, with_store
from agent_memory.server.viewer.pages import find_or_404, parameter, show
from agent_memory.store.context import StoreContext
from agent_memory.team.server.calls import MemberRequest
from sinks.rows import SessionRow


@with_store
def forget(request: Request, store: StoreContext) -> Response:
    """Show what would go or, when the form is posted, remove it."""
    name = request.path_params["id"]
    with store.reading() as history:
        session, _ = find_or_404(history, name)
    if session.name != name:  # sent twice, the form would take a session whose id starts the same
        raise HTTPException(404, "No session has exactly that id. It may have been forgotten.")
    if call := member_request(request):
        return _forget_copy(request, store, call, session)
    removal = prepare_removal(store, name)
    is_confirmed = request.method == "POST"
    plan = removal.execute() if is_confirmed else removal.preview()
    return show(request, store, "forget.html", session=session, loss=plan, is_done=is_confirmed)


def _forget_copy(
    request: Request, store: StoreContext, call: MemberRequest, session: SessionRow
) -> Response:
    """Preview or remove a team server's copy of one of the member's own sessions."""
    is_confirmed = request.method == "POST"
    titled = forget_on_server(call, request.state.space, store, session, dry_run=not is_confirmed)
    return show(
        request, store, "forget_copy.html", session=session, family=titled, is_done=is_confirmed
    )


@with_store
def removals(request: Request, store: StoreContext) -> Response:
    """Answer 205, Reset Content, if anything was removed after the stamp `seen`, and else 204."""
    is_stale = has_removed_since(store, parameter(request, "seen") or "")
    return Response(status_code=205 if is_stale else 204)
