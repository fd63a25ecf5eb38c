"""Forgetting a session: first what would go, then, once that is confirmed, the removal."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.archive.removal import removal_of
from agent_memory.recall.library import Library
from agent_memory.server.libraries import with_library
from agent_memory.server.viewer.pages import located, show


@with_library
def forget(request: Request, library: Library) -> Response:
    name = request.path_params["id"]
    with library.reading() as history:
        session, _ = located(history, name)
    if session.name != name:  # sent twice, the form would take a session whose id starts the same
        raise HTTPException(404, "No session has exactly that id. It may have been forgotten.")
    removal, is_confirmed = removal_of(library, name), request.method == "POST"
    loss = removal.carry_out() if is_confirmed else removal.preview()
    return show(request, library, "forget.html", session=session, loss=loss, is_done=is_confirmed)
