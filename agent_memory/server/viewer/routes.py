"""Every page of the viewer. The server puts them all behind sign-in."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agent_memory.server.rendering import render


async def home(request: Request) -> Response:
    return render(request, "base.html")


ROUTES = [Route("/", home)]
