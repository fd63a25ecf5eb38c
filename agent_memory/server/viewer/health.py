"""Whether capture is keeping up: what `status` prints, as a page."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.status import health as report_on
from agent_memory.server.viewer.access import with_library
from agent_memory.server.viewer.pages import show
from agent_memory.store.context import Shelf


@with_library
def health(request: Request, library: Shelf) -> Response:
    if request.state.visitor.member:  # it describes the owner's own machine
        raise HTTPException(404)
    return show(request, library, "health.html", report=report_on(library))
