"""Which turns of a session to show, and what to call each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.recall.service import find
from pipeline.kinds import MESSAGE_KINDS, Kind
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED, SessionRow, TurnRow

CONTEXT_PREVIEW = 160

Texts = Callable[[Iterable[TurnRow]], Iterator[tuple[TurnRow, str]]]


class Span(NamedTuple):
    """From `cursor`, a ref; else `around` messages each side of the turn cited; else all."""

    kinds: set[Kind]
    around: int | None = None
    cursor: str | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Page:
    session: SessionRow
    turns: list[TurnRow]
    focus: TurnRow | None  # the turn that was asked for by its ref
    texts: Texts  # reads them only as they are wanted
    title: str
    messages: int  # in the whole session
    earlier: int
    later: int
    cursor: str | None  # the ref of the first later turn


def kinds_shown(thinking: bool, tools: bool) -> set[Kind]:
    kinds: set[Kind] = {"user", "assistant", "context"}
    return kinds.union(["thinking"] * thinking, ["tool_call", "tool_result"] * tools)


def page(history: History, id: str, span: Span) -> Page:
    kinds, around, cursor, limit = span
    session, focus = find(history, id)
    resumed = _cursor_turn(history, session, cursor) if cursor else None
    wanted = {turn.id for turn in (focus, resumed) if turn}
    turns = [turn for turn in history.outline(session) if turn.kind in kinds or turn.id in wanted]
    places = {turn.id: place for place, turn in enumerate(turns)}
    start, end = 0, len(turns)
    if resumed:
        start = places[resumed.id]
    elif focus and around is not None:
        at = places[focus.id]
        messages = [place for place, turn in enumerate(turns) if turn.kind in MESSAGE_KINDS]
        before = [place for place in messages if place < at]
        after = [place for place in messages if place > at]
        start = [*before, at][-around - 1] if around < len(before) else 0
        end = [at, *after][around] + 1 if around < len(after) else end
    if limit is not None:
        if focus and around is not None and not resumed:
            start = max(start, places[focus.id] - limit // 2)
        end = min(end, start + limit)
    focus = turns[places[focus.id]] if focus else None
    return Page(
        *(session, turns[start:end], focus, history.texts),
        title=history.title(session),
        messages=history.message_count(session),
        earlier=start,
        later=len(turns) - end,
        cursor=ref_of(session, turns[end]) if end < len(turns) else None,
    )


def _cursor_turn(history: History, session: SessionRow, cursor: str) -> TurnRow:
    for owner, turn in history.turns_cited(cursor):
        if owner.id == session.id:
            return turn
    raise UserError(f"The cursor {cursor[:40]!r} is not a ref of a turn in {session.name}.")


def label(turn: TurnRow) -> str:
    notes = {FAILED: "failed", ABANDONED: "abandoned", INHERITED: "inherited"}
    noted = ", ".join(note for flag, note in notes.items() if turn.flags & flag)
    return turn.kind.replace("_", " ") + (f" ({noted})" if noted else "")


def shortened(turn: TurnRow, text: str, in_full: bool) -> str:
    """Context is mostly long and by no one in the conversation: a line of it will do."""
    if in_full or turn.kind != "context":
        return text
    line = " ".join(text[: 2 * CONTEXT_PREVIEW].split())
    return line if len(text) <= CONTEXT_PREVIEW else line[:CONTEXT_PREVIEW] + "…"
