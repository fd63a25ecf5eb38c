"""Reads the live turns of a session, and joins each tool call to its result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent_memory.recall.replay import Page
from pipeline.kinds import MESSAGE_KINDS
from pipeline.model import Turn, embedded_key
from sinks.history import DAMAGED_TEXT, LOST_TEXT
from sinks.rows import ABANDONED, FAILED, INHERITED, POSITIONAL, PRUNED


@dataclass(slots=True)
class ToolUse:
    """A call and its result, either of which may be missing.

    Each list has that turn, and then the messages that were taken from it.
    """

    call: list[Turn] = field(default_factory=list)
    result: list[Turn] = field(default_factory=list)
    is_with_previous: bool = False  # it was made before the previous call had its result


def live_turns(page: Page) -> Iterator[Turn]:
    """Yield the turns that were not undone and still have their text, except for thinking."""
    wanted = [t for t in page.turns if t.kind != "thinking" and not t.flags & (ABANDONED | PRUNED)]
    for row, text in page.texts(wanted):
        if text not in (DAMAGED_TEXT, LOST_TEXT):
            yield Turn(
                key=row.key,
                kind=row.kind,
                text=text,
                at=row.at,
                positional=bool(row.flags & POSITIONAL),
                failed=bool(row.flags & FAILED),
                inherited=bool(row.flags & INHERITED),
                call=row.call,
                ref=row.ref,
                layout=row.layout,
            )


def paired(turns: list[Turn]) -> list[Turn | ToolUse]:
    """Return the turns in order, with each result moved up to its call."""
    items: list[Turn | ToolUse] = []
    waiting: dict[int, list[ToolUse]] = defaultdict(list)
    last: list[Turn] = []  # the last call or result, if only its own messages have followed it
    for turn in turns:
        if turn.kind == "tool_call":
            follows_call = bool(last) and last[0].kind == "tool_call"
            last = [turn]
            items.append(use := ToolUse(call=last, is_with_previous=follows_call))
            waiting[turn.call].append(use)
        elif turn.kind == "tool_result":
            last = [turn]
            if calls := waiting[turn.call]:
                # An id that is used again means the later call. Without ids, results are in order.
                calls.pop(-1 if turn.call else 0).result = last
            else:
                items.append(ToolUse(result=last))
        elif last and _is_taken_from(turn, last):
            last.append(turn)
        else:
            last = []
            items.append(turn)
            if turn.kind == "user":
                waiting.pop(0, None)
    return items


def _is_taken_from(turn: Turn, group: list[Turn]) -> bool:
    """Return whether a turn is the next message in a call or result."""
    return turn.kind in MESSAGE_KINDS and turn.key == embedded_key(group[0].key, len(group) - 1)
