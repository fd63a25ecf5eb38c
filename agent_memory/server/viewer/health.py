"""Whether capture is keeping up: what `status` prints, as a page."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.status import status_report as report_on
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import show
from agent_memory.store.context import StoreContext


@with_store
def health(request: Request, store: StoreContext) -> Response:
    if request.state.visitor.member:  # it describes the owner's own machine
        raise HTTPException(404)
    return show(request, store, "health.html", report=report_on(store))
