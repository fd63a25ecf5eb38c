"""What all posted forms share: reading them, giving them back, and carrying them out once."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs

import anyio
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory.accounts.credentials import digest
from pipeline.clock import MINUTE, Clock

LOCAL_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")  # no backslash, which browsers take for a slash
REPLY_LIFE = MINUTE
_REPLIES_KEPT = 256


def is_form(request: Request) -> bool:
    """Return whether a request is a posted HTML form."""
    content_type = request.headers.get("content-type", "")
    return request.method == "POST" and content_type.startswith("application/x-www-form-urlencoded")


def unsaved_fields(request: Request) -> FormData | None:
    """Return the request's form if it has a text, which a refusal must give back."""
    form: FormData | None = getattr(request.state, "form", None)
    return form if form and form.get("text") else None


def referring_page(request: Request) -> str | None:
    """Return the path and the query of the page of ours that a request came from, or None."""
    origin = getattr(request.state, "origin", None)  # a request for another host has none
    referrer = request.headers.get("referer", "")
    if not (origin and referrer.startswith(f"{origin}/")):
        return None
    path = referrer.removeprefix(origin)
    return path if LOCAL_PATH.fullmatch(path) else None


async def replay_body(request: Request) -> Receive:
    """Read a request's body, and return a `receive` from which it can be read again."""
    unread: list[Message] = [{"type": "http.request", "body": await request.body()}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


@dataclass
class _Reply:
    expires_at: int
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    messages: list[Message] = field(default_factory=list)  # empty until the form has succeeded


class RepeatedFormMiddleware:
    """Carries out a form once, however often it is sent.

    After a double click, a browser shows only the reply to the second request. Each form has a
    random `form_id`, so an identical request is a repeat, and it gets the reply to the first.
    Replies are kept by one server. Where there are several, `forms.js` holds back the second click.
    """

    def __init__(self, app: ASGIApp, clock: Clock) -> None:
        self._app = app
        self._clock = clock
        self._replies: dict[str, _Reply] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not is_form(request := Request(scope, receive)):
            return await self._app(scope, receive, send)
        receive = await replay_body(request)
        body = (await request.body()).decode("latin-1")
        if "form_id" not in parse_qs(body):
            return await self._app(scope, receive, send)
        reply = self._reply_to(digest(repr((str(request.url), request.cookies, body))))
        async with reply.lock:
            messages = reply.messages or await self._run(scope, receive)
            if messages[0]["status"] < 400:  # a form that was refused may be tried again
                reply.messages = messages
        for message in messages:
            await send(dict(message))
        return None

    def _reply_to(self, key: str) -> _Reply:
        """Return the reply to a request, which is empty the first time. Old ones are dropped."""
        now = self._clock()
        recent = list(self._replies.items())[-_REPLIES_KEPT:]
        self._replies = {each: reply for each, reply in recent if now < reply.expires_at}
        return self._replies.setdefault(key, _Reply(now + REPLY_LIFE))

    async def _run(self, scope: Scope, receive: Receive) -> list[Message]:
        messages: list[Message] = []

        async def collect(message: Message) -> None:
            messages.append(message)

        await self._app(scope, receive, collect)
        return messages
