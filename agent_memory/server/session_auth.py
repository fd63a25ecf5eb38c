"""Signs browsers in and out, and refuses every other page to one that is not signed in."""

import hmac
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, urlsplit

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_memory.accounts.credentials import digest
from agent_memory.accounts.members import KEY_PREFIX, Members
from agent_memory.accounts.principal import Principal, has_members
from agent_memory.accounts.sign_ins import SIGN_IN_LIFE, SIGN_IN_PATH, SignIns
from agent_memory.server.forms import (
    LOCAL_PATH,
    is_form,
    referring_page,
    replay_body,
    unsaved_fields,
)
from agent_memory.server.rate_limit import RateLimit
from agent_memory.server.render import STATIC_PATH, render
from agent_memory.team.protocol import API_ROOT
from pipeline.clock import Clock

WRONG_LINKS_A_MINUTE = 10
_WRONG_KEY = "That key is wrong or revoked."
_WRONG_LINK = "That link has been used or has expired."
# The team API checks its own keys. OAuth clients probe /.well-known/, and expect a 404.
_OPEN_FOLDERS = (f"{STATIC_PATH}/", f"{API_ROOT}/", "/.well-known/")


class SessionAuthMiddleware:
    """Requires a signed-in browser, and a CSRF token in forms, on every path that is not open.

    It puts the principal and `csrf` in `request.state`, and for an unsafe method `form` too.
    """

    def __init__(self, app: ASGIApp, sign_ins: SignIns, open_paths: Collection[str]) -> None:
        self._app = app
        self._sign_ins = sign_ins
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_open(scope["path"]):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        is_safe = request.method in ("GET", "HEAD")
        principal = await _principal(request, self._sign_ins)
        if not principal:
            page = await _ask_to_sign_in(request, is_safe)
            return await page(scope, receive, send)
        request.state.principal = principal
        request.state.csrf = digest(f"csrf {_cookie(request)}")
        if not is_safe:
            receive = await _check_csrf(request)
        return await self._app(scope, receive, send)

    def _is_open(self, path: str) -> bool:
        return path in self._open_paths or path.startswith(_OPEN_FOLDERS)


async def _ask_to_sign_in(request: Request, is_safe: bool) -> Response:
    """Return the sign-in page. It leads back to the page or the form, and shows a form's text."""
    here = quote(request.scope["path"])
    if request.url.query:
        here += f"?{request.url.query}"
    if is_safe:
        return await _sign_in_page(request, 401, next=here)
    if is_form(request):
        request.state.form = await request.form(max_files=0)
    unsaved = unsaved_fields(request)
    next_path = here if unsaved else referring_page(request) or "/"
    return await _sign_in_page(request, 401, next=next_path, has_ended=True, unsaved=unsaved)


async def _check_csrf(request: Request) -> Receive:
    """Raise a 403 unless the form has the CSRF token. Return a `receive` that replays the body."""
    receive = await replay_body(request)
    form = request.state.form = await request.form(max_files=0)
    if not hmac.compare_digest(str(form.get("csrf")).encode(), request.state.csrf.encode()):
        advice = "Save it again." if unsaved_fields(request) else "Reload its page and try again."
        raise HTTPException(
            403, f"This form is out of date: it is from an earlier sign-in. {advice}"
        )
    return receive


class SignInPages:
    """The routes that sign a browser in, with a link or a member's key, and out."""

    def __init__(self, sign_ins: SignIns, clock: Clock) -> None:
        self._sign_ins = sign_ins
        self._wrong_links = RateLimit(WRONG_LINKS_A_MINUTE, clock)
        self.sign_in = Route(SIGN_IN_PATH, self._sign_in, methods=["GET", "POST"])
        self.sign_out = Route("/sign-out", self._sign_out, methods=["POST"])

    async def _sign_in(self, request: Request) -> Response:
        is_posted = request.method == "POST"
        fields = await request.form(max_files=0) if is_posted else request.query_params
        token = str(fields.get("token", "")).rpartition("token=")[2].strip()  # or a whole link
        next_path = str(fields.get("next"))
        next_path = next_path if LOCAL_PATH.fullmatch(next_path) else "/"
        origin = request.state.origin
        cookie = None
        if principal := await to_thread.run_sync(self._sign_ins.principal_for_link, token):
            if not (is_posted or _is_user_navigation(request)):
                return render(
                    request, "sign_in.html", token=token, name=principal.name, next=next_path
                )
            cookie = await to_thread.run_sync(self._sign_ins.sign_in_with_link, token, origin)
        elif is_posted:  # a key is taken only from a form, as browsers and proxies keep addresses
            key = await to_thread.run_sync(Members(request.app.state.db).find_key, token)
            if key:
                cookie = await to_thread.run_sync(self._sign_ins.sign_in_with_key, key.id, origin)
        if cookie:
            response = RedirectResponse(next_path, 303)
            response.set_cookie(
                value=cookie, max_age=SIGN_IN_LIFE // 1000, **_cookie_options(request)
            )
            return response
        if await _principal(request, self._sign_ins):
            return RedirectResponse(next_path, 303)
        if not token:
            return await _sign_in_page(request, 200, next=next_path)
        # Only failures are limited: strangers may share the owner's IP address, and no link can
        # be guessed.
        try:
            self._wrong_links.count_request(request)
        except HTTPException as error:
            page = await _sign_in_page(request, 429, problem=error.detail, next=next_path)
            page.headers.update(error.headers or {})
            return page
        is_key = is_posted and token.startswith(KEY_PREFIX)
        problem = _WRONG_KEY if is_key else _WRONG_LINK
        return await _sign_in_page(request, 401, problem=problem, next=next_path)

    async def _sign_out(self, request: Request) -> Response:
        await to_thread.run_sync(self._sign_ins.sign_out, _cookie(request))
        response = RedirectResponse(SIGN_IN_PATH, 303)
        response.delete_cookie(**_cookie_options(request))
        return response


def _is_user_navigation(request: Request) -> bool:
    """Return whether a person opened the link, so that no preview or prefetch uses it up.

    If the headers do not show that, the page asks for a click on a button.
    """
    headers = request.headers
    if request.method != "GET" or "sec-purpose" in headers or "purpose" in headers:
        return False
    if request.app.state.address.public_url:  # which a chat service's servers can reach
        return headers.get("sec-fetch-user") == "?1"
    return headers.get("sec-fetch-dest", "document") == "document"


async def _sign_in_page(request: Request, status: int, **context: object) -> Response:
    has_team = await to_thread.run_sync(has_members, request.app.state.db)
    return render(request, "sign_in.html", status, has_team=has_team, **context)


async def _principal(request: Request, sign_ins: SignIns) -> Principal | None:
    """Return whom the request's cookie is signed in as, or None."""
    cookie = _cookie(request)
    if not cookie:
        return None
    return await to_thread.run_sync(sign_ins.principal_for_cookie, cookie, request.state.origin)


def _cookie(request: Request) -> str:
    return request.cookies.get(_cookie_options(request)["key"], "")


def _cookie_options(request: Request) -> dict[str, Any]:
    """Return the sign-in cookie's name and attributes, for the origin that was requested."""
    origin = urlsplit(request.state.origin)
    is_secure = origin.scheme == "https"
    name = "__Host-agent-memory" if is_secure else "agent-memory"
    if origin.port:  # ports share their cookies, so two servers on one machine need a name each
        name += f"-{origin.port}"
    # Lax, since an assistant's site sends the browser to the consent page.
    return {"key": name, "secure": is_secure, "httponly": True, "samesite": "lax"}
