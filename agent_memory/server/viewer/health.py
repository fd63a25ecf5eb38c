"""The viewer's health page, which shows the same report as `status`."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.status import status_report
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import show
from agent_memory.store.context import StoreContext


@with_store
def health(request: Request, store: StoreContext) -> Response:
    """Show the page. A team's members get a 404, since it describes the owner's own machine."""
    if request.state.principal.member:
        raise HTTPException(404)
    return show(request, store, "health.html", report=status_report(store))
