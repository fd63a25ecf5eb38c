"""Forgetting a session: first what would go, then, once that is confirmed, the removal."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.archive.removal import removal_of
from agent_memory.server.viewer.access import member_call, with_store
from agent_memory.server.viewer.pages import located, show
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.team.server import uploads
from agent_memory.team.server.calls import MemberRequest
from sinks.rows import SessionRow


@with_store
def forget(request: Request, store: StoreContext) -> Response:
    name = request.path_params["id"]
    with store.reading() as history:
        session, _ = located(history, name)
    if session.name != name:  # sent twice, the form would take a session whose id starts the same
        raise HTTPException(404, "No session has exactly that id. It may have been forgotten.")
    if call := member_call(request):
        return _forget_copy(request, store, call, session)
    removal, is_confirmed = removal_of(store, name), request.method == "POST"
    loss = removal.execute(Caller()) if is_confirmed else removal.preview()
    return show(request, store, "forget.html", session=session, loss=loss, is_done=is_confirmed)


def _forget_copy(
    request: Request, store: StoreContext, call: MemberRequest, session: SessionRow
) -> Response:
    """The server's, of one of the member's own sessions."""
    with store.reading() as history:
        family = uploads.forgettable(call, history, session)
        titled = [(each, history.title(each)) for each in family]
    if is_confirmed := request.method == "POST":
        uploads.forget(call, request.state.space, family)
    shown = {"session": session, "family": titled, "is_done": is_confirmed}
    return show(request, store, "forget_copy.html", **shown)
