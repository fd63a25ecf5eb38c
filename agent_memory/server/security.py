"""Checks every request's Host, Origin and size, and adds security headers to every response."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory.server.address import MCP_PATHS, Address
from agent_memory.server.errors import error_response

FORM_BYTES = 1 << 20
# A hosted assistant's server may send one of these as its Origin. Only MCP, which takes no cookie,
# accepts them.
ASSISTANT_ORIGINS = ("https://chatgpt.com", "https://claude.ai", "https://claude.com")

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
    """Refuses requests from other sites or over a size limit, and turns errors into responses.

    It sets `request.state.origin`, and `base_url`, which tokens and links name. `body_limits` gives
    the size limit of each path or top folder whose limit is not FORM_BYTES.
    """

    def __init__(self, app: ASGIApp, address: Address, body_limits: dict[str, int]) -> None:
        self._app = app
        self._origins = address.origins
        self._public_url = address.public_url
        self._body_limits = body_limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope)
        request.state.principal = None  # until SessionAuthMiddleware finds a signed-in browser
        request.state.csrf = ""
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            request.state.origin = self._check_origin(request)
            request.state.base_url = self._public_url or request.state.origin
            folder = "/".join(scope["path"].split("/")[:2]) + "/"
            limit = self._body_limits.get(scope["path"]) or self._body_limits.get(
                folder, FORM_BYTES
            )
            await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = error_response(request, error)
            if not has_begun:
                await response(scope, receive, send_with_headers)

    def _check_origin(self, request: Request) -> str:
        """Return the origin that a request was made to. Refuses a foreign Host or Origin.

        Another site's name can be made to resolve to this machine, and its pages can post forms.
        """
        host = _host_header(request, "host")
        asked_for = _host_header(request, "x-forwarded-host") or host  # if a tunnel rewrote Host
        if not {host, asked_for} <= self._origins.keys():
            raise HTTPException(
                421, "This server has another name. Give a tunnel's address with --public-url."
            )
        assistants = ASSISTANT_ORIGINS if request.scope["path"] in MCP_PATHS else ()
        if not set(request.headers.getlist("origin")) <= {*self._origins.values(), *assistants}:
            raise HTTPException(403, "Requests from other sites are refused.")
        if self._public_url and request.scope["scheme"] == "https":  # by X-Forwarded-Proto
            return self._public_url
        return self._origins[asked_for]


def _host_header(request: Request, header: str) -> str:
    return ",".join(request.headers.getlist(header)).lower()
