"""Finds what ties a session to a commit when the record has neither its edits nor the command."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from agent_memory.recall.writes import recent_sessions
from pipeline.clock import HOUR, MINUTE
from pipeline.kinds import Kind
from sinks.history import History, ref_of
from sinks.rows import FAILED, INHERITED, SessionRow, TurnRow

_LOOK_BACK = 2 * HOUR
_MIN_SUBJECT_CHARS = 30  # a shorter subject may be in any text
_MAX_TASK_TIME = HOUR // 2  # of a sub-agent whose end is not recorded
_DELEGATES = re.compile(r"(?:task|\w*agent)\n", re.IGNORECASE)  # a call starts with its tool


class Delegation(NamedTuple):
    """A task for a sub-agent whose own transcript was not captured."""

    ref: str
    at: int
    task: str
    report: str
    is_running: bool  # at the time that was asked about


def delegations_at(history: History, projects: Collection[str], at: int) -> list[Delegation]:
    """Return the tasks that such sub-agents were working on at a time, or shortly before it."""
    found = []
    for session, calls in _turns_before(history, projects, at, ["tool_call"]):
        if any(child.relation == "subagent" for child in history.children_of(session)):
            continue
        for call, task in [each for each in history.texts(calls) if _DELEGATES.match(each[1])]:
            result = history.effects.result_of(call)
            is_running = at <= (result.at + MINUTE if result else call.at + _MAX_TASK_TIME)
            if is_running or (result and not result.flags & FAILED):
                report = "".join(text for _, text in history.texts(filter(None, [result])))
                found.append(Delegation(ref_of(session, call), call.at, task, report, is_running))
    return found


def writer_of_subject(
    history: History, projects: Collection[str], at: int, subject: str
) -> str | None:
    """Return the ref of a turn in which an agent wrote a commit's subject, shortly before it.

    An agent that had been shown the subject, in a prompt or some output, only repeated it.
    """
    if len(subject) < _MIN_SUBJECT_CHARS:
        return None
    kinds: list[Kind] = ["user", "assistant", "tool_call", "tool_result"]
    for session, turns in _turns_before(history, projects, at, kinds):
        first = next((turn for turn, text in history.texts(turns) if subject in text), None)
        if first and first.kind in ("assistant", "tool_call"):
            return ref_of(session, first)
    return None


def _turns_before(
    history: History, projects: Collection[str], at: int, kinds: list[Kind]
) -> Iterator[tuple[SessionRow, list[TurnRow]]]:
    """Yield each session that was active shortly before a time, with its own turns from then."""
    since = at - _LOOK_BACK
    for session in recent_sessions(history, projects, at).values():
        if (session.updated_at or 0) >= since:
            own = (turn for turn in history.outline(session, kinds) if not turn.flags & INHERITED)
            yield session, [turn for turn in own if since <= turn.at <= at]
