"""What holds for every request: its Host, Origin and size, and the headers of its answer."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory.server.address import Address
from agent_memory.server.errors import problem

FORM_BYTES = 1 << 20

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self';"
    " connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; form-action 'self'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would send `Origin: null`
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}


class SecurityMiddleware:
    """Sets `request.state.origin`, and `base_url`, which tokens and links name.

    `body_bytes` has the paths, and the top folders, whose limit is not a form's.
    """

    def __init__(self, app: ASGIApp, address: Address, body_bytes: dict[str, int]) -> None:
        self._app = app
        self._origins, self._public_url = address.origins, address.public_url
        self._body_bytes = body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, has_begun = Request(scope), False
        request.state.csrf = ""

        async def send_guarded(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            request.state.origin = self._origin(request)
            request.state.base_url = self._public_url or request.state.origin
            folder = "/".join(scope["path"].split("/")[:2]) + "/"
            limit = self._body_bytes.get(scope["path"]) or self._body_bytes.get(folder, FORM_BYTES)
            await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send_guarded)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = problem(request, error)
            if not has_begun:
                await response(scope, receive, send_guarded)

    def _origin(self, request: Request) -> str:
        """Another site's name can be made to resolve to this machine, and its pages can post."""
        host = _host_in(request, "host")
        asked_for = _host_in(request, "x-forwarded-host") or host  # if a tunnel rewrote Host
        if not {host, asked_for} <= self._origins.keys():
            raise HTTPException(
                421, "This server has another name. Give a tunnel's address with --public-url."
            )
        if not set(request.headers.getlist("origin")) <= set(self._origins.values()):
            raise HTTPException(403, "Requests from other sites are refused.")
        if self._public_url and request.scope["scheme"] == "https":  # by X-Forwarded-Proto
            return self._public_url
        return self._origins[asked_for]


def _host_in(request: Request, header: str) -> str:
    return ",".join(request.headers.getlist(header)).lower()
