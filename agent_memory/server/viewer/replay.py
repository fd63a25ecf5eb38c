"""A session's pages, and single turns."""

from functools import partial
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from agent_memory.core.query import parse_query
from agent_memory.core.text import one_line
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.recall.snippets import term_pattern
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.markup import Typesetter
from agent_memory.server.viewer.pages import link_in, located, parameter, show
from agent_memory.server.viewer.transcript import (
    LIVE_PAGES,
    MESSAGE_CHARS,
    Transcript,
    Window,
    in_full,
    single_step,
)
from agent_memory.store.context import StoreContext
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow

PROMPTS_EACH_SIDE = 5


class Prompt(NamedTuple):
    ref: str
    text: str
    is_here: bool


@with_store
def replay(request: Request, store: StoreContext) -> Response:
    """With `seen`, the answer is 204 while the page would be the same as it was then."""
    with store.reading() as history:
        session, _ = located(history, request.path_params["id"])
        if parameter(request, "seen") and session.name != request.path_params["id"]:
            raise HTTPException(404)  # forgotten, and this is another whose id starts the same
        children, state = history.children_of(session), store.state(session)
        is_capturing = bool(session.author) or _is_capturing(store)  # a member's is uploaded
        newest = max(each.seq for each in (session, *children))
        version = f"{newest}-{len(children)}-{state}-{is_capturing:d}"
        if parameter(request, "seen") == version:
            return Response(status_code=204)
        cited = _cited(request, "turn", history, session)
        window = _window(request, history, session, cited, state == "active")
        focus = window.step_of(cited)
        terms = parse_query(parameter(request, "q") or "", store.clock()).terms
        return show(
            request,
            store,
            "replay.html",
            history=history,
            session=session,
            parent=history.parent_of(session),
            children=children,
            window=window,
            focus=in_full(history, focus) if focus else None,
            dated=window.first_of_each_day(),
            prompts=_prompts(history, window),
            version=version,
            is_capturing=is_capturing,
            message_chars=MESSAGE_CHARS,
            typeset=Typesetter(term_pattern(terms) if terms else None),
        )


def _is_capturing(store: StoreContext) -> bool:
    watcher = running_watcher(store.home)
    return bool(watcher and not watcher.problem)


def _window(
    request: Request, history: History, session: SessionRow, focus: TurnRow | None, is_active: bool
) -> Window:
    start, end = (_cited(request, name, history, session) for name in ("from", "before"))
    at, beyond = partial(Transcript, history, session), session.last_position + 1
    if parameter(request, "seen"):
        grown = at(start.position).onward(LIVE_PAGES) if start else None
        return grown if grown and not grown.later else at(beyond).backward()
    if start:
        return at(start.position).onward()
    if end:
        return at(end.position).backward()
    if focus:
        return at(focus.position).around()
    is_last = (parameter(request, "page") or ("last" if is_active else "first")) == "last"
    return at(beyond).backward() if is_last else at(0).onward()


def _cited(request: Request, name: str, history: History, session: SessionRow) -> TurnRow | None:
    """None too for a turn that has since been forgotten: its session is still worth showing."""
    cited = history.turns_cited(parameter(request, name) or "")
    return next((turn for owner, turn in cited if owner.id == session.id), None)


def _prompts(history: History, window: Window) -> list[Prompt]:
    """What the person said on this page and near it."""
    before, here, after = (
        [step for step in steps if step.turn.kind == "user" and not step.lineage]
        for steps in (window.before, window.steps, window.after)
    )
    steps = [*before[-PROMPTS_EACH_SIDE:], *here, *after[:PROMPTS_EACH_SIDE]]
    texts = history.texts(step.turn for step in steps)
    return [
        Prompt(step.ref, one_line(text[:200]), step in here)
        for step, (_, text) in zip(steps, texts, strict=True)
    ]


@with_store
def turn(request: Request, store: StoreContext) -> Response:
    """A link that lasts, wherever the session's pages come to divide."""
    with store.reading() as history:
        ref = ref_of(*(cited := _turn(request, history)))
    address = link_in(request, "/sessions", cited[0].name, turn=ref, q=parameter(request, "q"))
    return RedirectResponse(f"{address}#{ref}", 303)


@with_store
def fold(request: Request, store: StoreContext) -> Response:
    """What goes inside a fold that was too large to be sent with its page."""
    with store.reading() as history:
        step = single_step(history, *_turn(request, history))
    return show(request, store, "fold.html", step=step)


@with_store
def plain_text(request: Request, store: StoreContext) -> Response:
    with store.reading() as history:
        [(_, text)] = history.texts([_turn(request, history)[1]])
    return PlainTextResponse(text)


def _turn(request: Request, history: History) -> tuple[SessionRow, TurnRow]:
    session, cited = located(history, request.path_params["ref"])
    if cited is None:
        raise HTTPException(404, "That names a session, not a turn.")
    return session, cited
