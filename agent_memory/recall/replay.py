"""Selects the turns of a session that a replay shows, and labels them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.recall.prompts import PARENT_AGENT, prompts_from_parent, question_for
from pipeline.kinds import MESSAGE_KINDS, Kind
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED, SessionRow, TurnRow

CONTEXT_PREVIEW_CHARS = 160

TextLoader = Callable[[Iterable[TurnRow]], Iterator[tuple[TurnRow, str]]]


class Span(NamedTuple):
    """The part of a session to show.

    It starts at `cursor`, a ref. Without one, it has `around` messages on each side of the turn
    that was cited, or else it is the whole session. It has at most `limit` turns.
    """

    kinds: set[Kind]
    around: int | None = None
    cursor: str | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Page:
    """Consecutive turns of a session, and where they lie in it."""

    session: SessionRow
    turns: list[TurnRow]
    focus: TurnRow | None  # the turn that was asked for by its ref
    texts: TextLoader  # reads the turns' texts only as they are wanted
    title: str
    messages: int  # in the whole session
    earlier: int  # how many turns come before this page
    later: int
    cursor: str | None  # the ref of the first later turn
    from_parent: set[int]  # the refs of the prompts that a parent agent wrote


def kinds_shown(thinking: bool, tools: bool) -> set[Kind]:
    """Return the kinds of turn that a replay shows, given its two options."""
    kinds: set[Kind] = {"user", "assistant", "context"}
    if thinking:
        kinds.add("thinking")
    if tools:
        kinds |= {"tool_call", "tool_result"}
    return kinds


def select_page(history: History, session: SessionRow, focus: TurnRow | None, span: Span) -> Page:
    """Return the page of a session that `span` asks for. `focus` is the turn cited, if one was."""
    resumed = _cursor_turn(history, session, span.cursor) if span.cursor else None
    named = {turn.id for turn in (focus, resumed) if turn}
    outline = history.outline(session)
    turns = [turn for turn in outline if turn.kind in span.kinds or turn.id in named]
    places = {turn.id: place for place, turn in enumerate(turns)}
    start, end = 0, len(turns)
    if resumed:
        start = places[resumed.id]
    elif focus and span.around is not None:
        start, end = _range_around(turns, places[focus.id], span.around)
        if question := _question_of(history, session, turns[start]):
            start = places.get(question.id, start)
        if span.limit is not None:
            start = max(start, places[focus.id] - span.limit // 2)
    if span.limit is not None:
        end = min(end, start + span.limit)
    return Page(
        session=session,
        turns=turns[start:end],
        focus=turns[places[focus.id]] if focus else None,
        texts=history.texts,
        title=history.title(session),
        messages=history.message_count(session),
        earlier=start,
        later=len(turns) - end,
        cursor=ref_of(session, turns[end]) if end < len(turns) else None,
        from_parent=prompts_from_parent(history, session),
    )


def _range_around(turns: list[TurnRow], center: int, count: int) -> tuple[int, int]:
    """Return the start and end of the turns that hold `count` messages on each side of one."""
    messages = [place for place, turn in enumerate(turns) if turn.kind in MESSAGE_KINDS]
    before = [place for place in messages if place < center]
    after = [place for place in messages if place > center]
    start = [*before, center][-count - 1] if count < len(before) else 0
    end = [center, *after][count] + 1 if count < len(after) else len(turns)
    return start, end


def _question_of(history: History, session: SessionRow, turn: TurnRow) -> TurnRow | None:
    """Return the question that a turn answers, without which a page should not start with it."""
    if turn.kind != "user":
        return None
    [(_, text)] = history.texts([turn])
    question = question_for(history, session, turn.id, text)
    return question.turn if question else None


def _cursor_turn(history: History, session: SessionRow, cursor: str) -> TurnRow:
    for owner, turn in history.turns_cited(cursor):
        if owner.id == session.id:
            return turn
    raise UserError(f"The cursor {cursor[:40]!r} is not a ref of a turn in {session.name}.")


def turn_label(page: Page, turn: TurnRow) -> str:
    """Return a turn's kind and flags in words, such as `tool result (failed)`."""
    name = PARENT_AGENT if turn.ref in page.from_parent else turn.kind.replace("_", " ")
    remarks = {FAILED: "failed", ABANDONED: "abandoned", INHERITED: "inherited"}
    flagged = ", ".join(remark for flag, remark in remarks.items() if turn.flags & flag)
    return name + (f" ({flagged})" if flagged else "")


def shorten_context(turn: TurnRow, text: str, in_full: bool) -> str:
    """Cut a context turn to one line, unless `in_full`. Other turns are returned as they are.

    Context is mostly long, and written by nobody in the conversation.
    """
    if in_full or turn.kind != "context":
        return text
    line = " ".join(text[: 2 * CONTEXT_PREVIEW_CHARS].split())
    return line if len(text) <= CONTEXT_PREVIEW_CHARS else line[:CONTEXT_PREVIEW_CHARS] + "…"
