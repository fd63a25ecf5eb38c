"""The viewer's pages for a session, and for single turns."""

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
from agent_memory.server.viewer.pages import find_or_404, link_in, number, parameter, show
from agent_memory.server.viewer.transcript import (
    LIVE_PAGES,
    MESSAGE_CHARS,
    Transcript,
    Window,
    load_in_full,
    single_step,
)
from agent_memory.store.context import StoreContext
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow
from sources.writers import WRITERS

PROMPTS_EACH_SIDE = 5
PASSAGE_CHARS = 400


class PromptLink(NamedTuple):
    """An entry in the list of the user's prompts beside a session."""

    ref: str
    text: str
    is_here: bool  # it is on this page


@with_store
def replay(request: Request, store: StoreContext) -> Response:
    """Show a page of a session.

    An open page sends its version as `seen`, and gets 204 while nothing has changed.
    """
    with store.reading() as history:
        session, _ = find_or_404(history, request.path_params["id"])
        if parameter(request, "seen") and session.name != request.path_params["id"]:
            raise HTTPException(404)  # forgotten, and this is another whose id starts the same
        children = history.children_of(session)
        state = store.state(session)
        is_capturing = bool(session.author) or _is_capturing(store)  # a member's is uploaded
        newest = max(each.seq for each in (session, *children))
        version = f"{newest}-{len(children)}-{state}-{is_capturing:d}"
        if parameter(request, "seen") == version:
            return Response(status_code=204)
        cited = _turn_in_parameter(request, "turn", history, session)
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
            focus=load_in_full(history, focus) if focus else None,
            passage=_passage(request, history, cited),
            dated=window.first_of_each_day(),
            prompts=_prompts(history, window),
            restore_targets=list(WRITERS),
            version=version,
            is_capturing=is_capturing,
            message_chars=MESSAGE_CHARS,
            typeset=Typesetter(term_pattern(terms) if terms else None),
        )


def _passage(request: Request, history: History, cited: TurnRow | None) -> str:
    """Return the part of the cited turn that starts at the offset `at`, for the page to open at."""
    start = number(parameter(request, "at"), 0)
    if not (cited and start):
        return ""
    [(_, text)] = history.texts([cited])
    return one_line(text[start : start + PASSAGE_CHARS])


def _is_capturing(store: StoreContext) -> bool:
    watcher = running_watcher(store.home)
    return bool(watcher and not watcher.problem)


def _window(
    request: Request, history: History, session: SessionRow, focus: TurnRow | None, is_active: bool
) -> Window:
    """Return the steps that the request's parameters ask for."""
    start, end = (
        _turn_in_parameter(request, name, history, session) for name in ("from", "before")
    )
    at = partial(Transcript, history, session)
    beyond = session.last_position + 1
    if start and parameter(request, "seen"):  # an open page keeps its turns, and may grow
        return at(start.position).forward(LIVE_PAGES, until=end.position if end else None)
    if start:
        return at(start.position).forward()
    if end:
        return at(end.position).backward()
    if focus:
        return at(focus.position).around()
    is_last = (parameter(request, "page") or ("last" if is_active else "first")) == "last"
    return at(beyond).backward() if is_last else at(0).forward()


def _turn_in_parameter(
    request: Request, name: str, history: History, session: SessionRow
) -> TurnRow | None:
    """Return the turn of this session that a query parameter cites, or None.

    A forgotten turn gives None too, because its session is still worth showing.
    """
    cited = history.turns_cited(parameter(request, name) or "")
    return next((turn for owner, turn in cited if owner.id == session.id), None)


def _prompts(history: History, window: Window) -> list[PromptLink]:
    """Return links to what the user said on this page and near it."""
    before, here, after = (
        [step for step in steps if step.turn.kind == "user" and not step.lineage]
        for steps in (window.before, window.steps, window.after)
    )
    steps = [*before[-PROMPTS_EACH_SIDE:], *here, *after[:PROMPTS_EACH_SIDE]]
    texts = history.texts(step.turn for step in steps)
    return [
        PromptLink(step.ref, one_line(text[:200]), step in here)
        for step, (_, text) in zip(steps, texts, strict=True)
    ]


@with_store
def turn(request: Request, store: StoreContext) -> Response:
    """Redirect to the page that now holds a turn, so that a link to a turn lasts."""
    with store.reading() as history:
        session, cited = _turn_in_path(request, history)
    ref = ref_of(session, cited)
    of_search = {name: parameter(request, name) for name in ("q", "at")}
    address = link_in(request, "/sessions", session.name, turn=ref, **of_search)
    return RedirectResponse(f"{address}#{ref}", 303)


@with_store
def fold(request: Request, store: StoreContext) -> Response:
    """Show the inside of a folded step that was too large to send with its page."""
    with store.reading() as history:
        session, cited = _turn_in_path(request, history)
        step = single_step(history, session, cited)
    return show(request, store, "fold.html", step=step)


@with_store
def plain_text(request: Request, store: StoreContext) -> Response:
    """Send a turn's whole text as plain text."""
    with store.reading() as history:
        _, cited = _turn_in_path(request, history)
        [(_, text)] = history.texts([cited])
    return PlainTextResponse(text)


def _turn_in_path(request: Request, history: History) -> tuple[SessionRow, TurnRow]:
    session, cited = find_or_404(history, request.path_params["ref"])
    if cited is None:
        raise HTTPException(404, "That names a session, not a turn.")
    return session, cited
