"""Describes a tool call in one line, and finds what came after it."""

from agent_memory.core.text import one_line
from agent_memory.recall.tools.facts import Step, ToolFacts
from pipeline.kinds import MESSAGE_KINDS
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, SessionRow
from sinks.tools.uses import ToolUse, uses_of, with_texts

SUMMARY_LENGTH = 160
STEP_LENGTH = 120
_TURNS_AHEAD = 12


def facts_of(history: History, session: SessionRow, use: ToolUse) -> ToolFacts:
    """Return what a hit shows of a tool use whose text is loaded."""
    return ToolFacts(
        tool=shorten(use.call_text.partition("\n")[0], STEP_LENGTH),
        command=use.command,
        summary=shorten(summary_of(use), SUMMARY_LENGTH),
        failed=use.failed if use.result or use.failed else None,
        next=_next_steps(history, session, use),
    )


def summary_of(use: ToolUse) -> str:
    """Return the command that a call ran, the files that it edited, or else how it starts."""
    if use.command is not None:
        return f"$ {use.command}"
    return f"edit {', '.join(use.edited)}" if use.edited else use.call_text[: 4 * SUMMARY_LENGTH]


def shorten(text: str, length: int) -> str:
    """Return a text as one line of at most `length` characters."""
    line = one_line(text[: 8 * length])
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def _next_steps(history: History, session: SessionRow, use: ToolUse) -> list[Step]:
    """Return the next message, and the next command or edit. A new prompt ends the list."""
    position = use.turn.position
    later = [
        turn
        for turn in history.turns_around(session, position + 1, _TURNS_AHEAD)
        if turn.position > position and not turn.flags & ABANDONED & ~use.turn.flags
    ]
    end = next((n + 1 for n, turn in enumerate(later) if turn.kind == "user"), None)
    later = later[:end]
    calls = uses_of(history, [turn for turn in later if turn.kind == "tool_call"])
    actions = [call for call in calls if call.command or call.edited][:1]
    found = [(each.turn, summary_of(each)) for each in actions]
    found = found or [(each.turn, summary_of(each)) for each in with_texts(history, calls[:1])]
    messages = history.texts([turn for turn in later if turn.kind in MESSAGE_KINDS][:1])
    found += [(turn, f"{turn.kind}: {text}") for turn, text in messages]
    return [
        Step(ref_of(session, turn), turn.kind, shorten(text, STEP_LENGTH))
        for turn, text in sorted(found, key=lambda each: each[0].position)
    ]
