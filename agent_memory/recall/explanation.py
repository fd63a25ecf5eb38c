"""Finds the conversation around an edit: what the person asked, and what the agent said."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from agent_memory.recall.prompts import Answer, Prompt, reason_for
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, SessionRow, TurnRow

MAX_CORRECTIONS = 3
MAX_SAID_CHARS = 4000

_TURNS_AROUND = 300
_CORRECTION = re.compile(
    r"\W*(?:no|nope|not|wait|stop|actually|but|hmm+|oops|sorry|don'?t|do not|undo|revert"
    r"|that'?s (?:not|wrong)|i meant)\b|.{0,200}\b(?:instead|rather)\b",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Explanation:
    """Why a tool call was made."""

    at: int
    request: Prompt | None
    answers: list[Answer]
    from_parent: bool
    abandoned: bool
    preceded_by: list[Prompt]  # the requests that this one corrects or serves, oldest first
    said: list[Prompt]  # the agent's last reply before the call, and the one that ended the work


class Explained(NamedTuple):
    """A tool call's session and explanation."""

    session: SessionRow
    name: str  # the session's id, perhaps cut short
    explanation: Explanation


def explain(history: History, refs: Iterable[str]) -> dict[str, Explained]:
    """Return the session and the explanation of each call that this history has, by its ref."""
    return {
        ref: Explained(session, history.short_name(session), _explain(history, session, call))
        for ref in refs
        for session, call in history.turns_cited(ref)[:1]
    }


def _explain(history: History, session: SessionRow, call: TurnRow) -> Explanation:
    request, answers, from_parent = reason_for(history, session, call)
    preceded_by = _corrected_requests(history, request)
    if from_parent and (parent := history.parent_of(session)):
        prompts = history.messages_back(parent, "user")
        if asked := next((each for each in prompts if each.at <= call.at), None):
            [(_, text)] = history.texts([asked])
            preceded_by.insert(0, Prompt(ref_of(parent, asked), asked.at, text))
    replies = history.texts(_replies_around(history, session, call))
    return Explanation(
        at=call.at,
        request=request,
        answers=answers,
        from_parent=from_parent,
        abandoned=bool(call.flags & ABANDONED),
        preceded_by=preceded_by,
        said=[
            Prompt(ref_of(session, each), each.at, text[:MAX_SAID_CHARS]) for each, text in replies
        ],
    )


def _corrected_requests(history: History, request: Prompt | None) -> list[Prompt]:
    """Return the requests before one that is worded as a correction, back to one that is not."""
    found: list[Prompt] = []
    while request and len(found) < MAX_CORRECTIONS and _CORRECTION.match(request.text):
        [(session, turn), *_] = history.turns_cited(request.ref)
        if request := reason_for(history, session, turn).request:
            found.insert(0, request)
    return found


def _replies_around(history: History, session: SessionRow, call: TurnRow) -> list[TurnRow]:
    """Return the last reply before a call and the last after it, between the same two prompts."""
    turns = history.turns_around(session, call.position, _TURNS_AROUND)
    before = [turn for turn in reversed(turns) if turn.position < call.position]
    after = [turn for turn in turns if turn.position > call.position]
    return [*_replies_until_a_prompt(before)[:1], *_replies_until_a_prompt(after)[-1:]]


def _replies_until_a_prompt(turns: list[TurnRow]) -> list[TurnRow]:
    unprompted = takewhile(lambda turn: turn.kind != "user", turns)
    return [turn for turn in unprompted if turn.kind == "assistant"]
