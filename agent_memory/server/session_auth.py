"""Nothing is served to a browser that has not signed in, unless its path is named as open."""

import hmac
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, urlsplit

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory.accounts.credentials import digest
from agent_memory.accounts.members import KEY_PREFIX, Members
from agent_memory.accounts.principal import Principal, has_members
from agent_memory.accounts.sign_ins import SIGN_IN_LIFE, SIGN_IN_PATH, SignIns
from agent_memory.server.assets import STATIC_PATH
from agent_memory.server.rate_limit import RateLimit
from agent_memory.server.render import render
from agent_memory.team.protocol import API_ROOT
from pipeline.clock import Clock

WRONG_LINKS_A_MINUTE = 10
# The API checks its own keys. Clients probe the last, and expect a 404.
_OPEN_FOLDERS = (f"{STATIC_PATH}/", f"{API_ROOT}/", "/.well-known/")
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")  # no backslash, which browsers take for a slash


class SessionAuthMiddleware:
    """Sets `visitor` and `csrf` in `request.state`, and for an unsafe method `form`."""

    def __init__(self, app: ASGIApp, sign_ins: SignIns, open_paths: Collection[str]) -> None:
        self._app = app
        self._sign_ins = sign_ins
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_open(scope["path"]):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        is_safe = request.method in ("GET", "HEAD")
        if not (visitor := await _signed_in(request, self._sign_ins)):
            here = quote(scope["path"]) + f"?{request.url.query}" * bool(request.url.query)
            page = await _sign_in_page(request, 401, next=here if is_safe else "/")
            return await page(scope, receive, send)
        request.state.visitor, request.state.csrf = visitor, digest(f"csrf {_cookie(request)}")
        return await self._app(scope, receive if is_safe else await _check_form(request), send)

    def _is_open(self, path: str) -> bool:
        return path in self._open_paths or path.startswith(_OPEN_FOLDERS)


async def _check_form(request: Request) -> Receive:
    """Returns a way to read the body again."""
    unread: list[Message] = [{"type": "http.request", "body": await request.body()}]
    form = request.state.form = await request.form(max_files=0)
    if not hmac.compare_digest(str(form.get("csrf")).encode(), request.state.csrf.encode()):
        raise HTTPException(403, "This form is out of date. Reload its page and try again.")

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


class SignInPages:
    def __init__(self, sign_ins: SignIns, clock: Clock) -> None:
        self._sign_ins = sign_ins
        self._wrong_links = RateLimit(WRONG_LINKS_A_MINUTE, clock)
        self.sign_in = Route(SIGN_IN_PATH, self._sign_in, methods=["GET", "POST"])
        self.sign_out = Route("/sign-out", self._sign_out, methods=["POST"])

    async def _sign_in(self, request: Request) -> Response:
        is_posted = request.method == "POST"
        given = await request.form(max_files=0) if is_posted else request.query_params
        token = str(given.get("token", "")).rpartition("token=")[2].strip()  # or a whole link
        onward = str(given.get("next"))
        onward = onward if _OWN_PATH.fullmatch(onward) else "/"
        cookie, origin = None, request.state.origin
        if invited := await to_thread.run_sync(self._sign_ins.invited, token):
            if not (is_posted or _is_opened_on_purpose(request)):
                return render(request, "sign_in.html", token=token, name=invited.name, next=onward)
            cookie = await to_thread.run_sync(self._sign_ins.sign_in, token, origin)
        elif is_posted and (key := await to_thread.run_sync(_members(request).key_with, token)):
            # Only from a form: browsers and proxies keep addresses.
            cookie = await to_thread.run_sync(self._sign_ins.admit, key.id, origin)
        if cookie:
            response = RedirectResponse(onward, 303)
            response.set_cookie(value=cookie, max_age=SIGN_IN_LIFE // 1000, **_jar(request))
            return response
        if await _signed_in(request, self._sign_ins):
            return RedirectResponse(onward, 303)
        if token:  # only now: strangers may share the owner's address, and no link can be guessed
            self._wrong_links.take(request)
        refused = token and ("key" if is_posted and token.startswith(KEY_PREFIX) else "link")
        return await _sign_in_page(request, 401 if token else 200, refused=refused, next=onward)

    async def _sign_out(self, request: Request) -> Response:
        await to_thread.run_sync(self._sign_ins.sign_out, _cookie(request))
        response = RedirectResponse(SIGN_IN_PATH, 303)
        response.delete_cookie(**_jar(request))
        return response


def _is_opened_on_purpose(request: Request) -> bool:
    """A preview or a prefetch must not use the link up. In doubt, the page has a button."""
    headers = request.headers
    if request.method != "GET" or "sec-purpose" in headers or "purpose" in headers:
        return False
    if request.app.state.address.public_url:  # which a chat service's servers can reach
        return headers.get("sec-fetch-user") == "?1"
    return headers.get("sec-fetch-dest", "document") == "document"


async def _sign_in_page(request: Request, status: int, **context: object) -> Response:
    has_team = await to_thread.run_sync(has_members, request.app.state.db)
    return render(request, "sign_in.html", status, has_team=has_team, **context)


def _members(request: Request) -> Members:
    return Members(request.app.state.db)


async def _signed_in(request: Request, sign_ins: SignIns) -> Principal | None:
    cookie, origin = _cookie(request), request.state.origin
    return await to_thread.run_sync(sign_ins.signed_in, cookie, origin) if cookie else None


def _cookie(request: Request) -> str:
    return request.cookies.get(_jar(request)["key"], "")


def _jar(request: Request) -> dict[str, Any]:
    origin = urlsplit(request.state.origin)
    is_secure = origin.scheme == "https"
    # Ports share their cookies, so two servers on one machine need a name each.
    name = "__Host-" * is_secure + "agent-memory" + f"-{origin.port}" * bool(origin.port)
    # Lax, since an assistant's site sends the browser to the consent page.
    return {"key": name, "secure": is_secure, "httponly": True, "samesite": "lax"}
