"""Which turns of a session to show, and what to call each."""

from dataclasses import dataclass

from agent_memory.errors import UserError
from agent_memory.recall.library import find
from pipeline.kinds import MESSAGE_KINDS, Kind
from sinks.history import History
from sinks.sqlite.rows import ABANDONED, FAILED, INHERITED, SessionRow, TurnRow

CONTEXT_PREVIEW = 160


@dataclass(frozen=True)
class Page:
    session: SessionRow
    turns: list[TurnRow]
    focus: TurnRow | None  # the turn that was asked for by its ref
    earlier: list[TurnRow]
    later: list[TurnRow]


def kinds_shown(thinking: bool, tools: bool) -> set[Kind]:
    kinds: set[Kind] = {"user", "assistant", "context"}
    return kinds.union(["thinking"] * thinking, ["tool_call", "tool_result"] * tools)


def page(
    history: History,
    id: str,
    kinds: set[Kind],
    around: int | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Page:
    """From `cursor`, a ref; else `around` messages each side of the turn cited; else all."""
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
    return Page(session, turns[start:end], focus, turns[:start], turns[end:])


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
