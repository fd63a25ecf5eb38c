"""Recaps a stretch of time: by project, what each session was asked, concluded and changed.

It only quotes, and no model takes part. `recap_render.py` has the text and JSON forms.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.core.text import one_line
from agent_memory.recall.conversation import Conversation, Said, read_conversation
from pipeline.kinds import MESSAGE_KINDS
from pipeline.prompt_text import is_chore, is_greeting, returned_plan
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, INHERITED, SessionRow, TurnRow
from sinks.titles import title_from

QUOTE_CHARS = 500

_MARKUP = re.compile(
    r"^#{2,6} |\A# |^```.*|(?<!\S)\*\*(?=[\w`])|(?<=[\w`:.])\*\*(?![\w/])", re.MULTILINE
)


class Period(NamedTuple):
    """A start and an exclusive end, in Unix milliseconds."""

    since: int
    until: int

    def holds(self, turn: TurnRow) -> bool:
        """Return whether a turn is from the period, and is neither rewound nor a fork's copy."""
        return self.since <= turn.at < self.until and not turn.flags & (ABANDONED | INHERITED)


ALL_TIME = Period(0, sys.maxsize)


@dataclass(frozen=True)
class Quote:
    """The start of a message, as one line without Markdown's headings, fences and bold."""

    ref: str
    at: int
    text: str
    is_chore: bool = False  # it asks for finished work to be committed, or is the reply to that


@dataclass(frozen=True)
class ChangedFile:
    """A file that a session or its sub-agents edited."""

    path: str
    project: str | None  # None for the session's own
    edits: int
    ref: str  # of the last edit


@dataclass(frozen=True)
class SessionRecap:
    """What one session did within the period. Each list is oldest first."""

    session: SessionRow
    title: str
    ref: str  # of its first message in the period
    first_at: int
    last_at: int
    asked: list[Quote]
    concluded: list[Quote]
    changed: list[ChangedFile]

    @property
    def outcome(self) -> Quote | None:
        """The last conclusion of the work itself, or else that of committing it."""
        of_work = [quote for quote in self.concluded if not quote.is_chore]
        return next(reversed(of_work or self.concluded), None)


@dataclass(frozen=True)
class ProjectRecap:
    """A project's sessions, in the order in which they became active in the period."""

    project: str | None
    sessions: list[SessionRecap]


@dataclass(frozen=True)
class Recap:
    """What was done in a period. The project with the most requests comes first."""

    period: Period
    projects: list[ProjectRecap]

    @property
    def sessions(self) -> list[SessionRecap]:
        return [session for project in self.projects for session in project.sessions]


def recap_of(history: History, sessions: Iterable[SessionRow], period: Period) -> Recap:
    """Recap those of the sessions that have a message in the period."""
    recaps = filter(None, (session_recap(history, session, period) for session in sessions))
    by_project = defaultdict(list)
    for each in sorted(recaps, key=lambda each: each.first_at):
        by_project[each.session.project].append(each)
    projects = [ProjectRecap(project, found) for project, found in by_project.items()]
    projects.sort(key=lambda project: -sum(len(each.asked) for each in project.sessions))
    return Recap(period, projects)


def session_recap(history: History, session: SessionRow, period: Period) -> SessionRecap | None:
    """Recap one session, or return None if it has no message of its own in the period."""
    messages = list(filter(period.holds, history.outline(session, MESSAGE_KINDS)))
    if not messages:
        return None
    conversation = read_conversation(history, session)
    asked = [
        _quote(session, said.turn, _request_text(said), is_chore(said.text))
        for said in conversation.prompts
        if period.holds(said.turn) and said.is_request and not is_greeting(said.text)
    ]
    concluded = [
        _quote(session, turn, text, _replies_to_chore(conversation, turn))
        for turn, text in history.texts(filter(period.holds, conversation.conclusions))
    ]
    return SessionRecap(
        session=session,
        title=history.title(session),
        ref=ref_of(session, messages[0]),
        first_at=min(turn.at for turn in messages),
        last_at=max(turn.at for turn in messages),
        asked=asked,
        concluded=concluded,
        changed=_changed_files(history, session, period),
    )


def _request_text(said: Said) -> str:
    """Return what a prompt asks. For an accepted plan, that is its subject and any feedback."""
    if plan := returned_plan(said.text):
        return " ".join([title_from([("user", said.text)]), plan.feedback])
    return said.quotation


def _replies_to_chore(conversation: Conversation, reply: TurnRow) -> bool:
    earlier = (
        said for said in reversed(conversation.prompts) if said.turn.position < reply.position
    )
    prompt = next(earlier, None)
    return prompt is not None and is_chore(prompt.text)


def _quote(session: SessionRow, turn: TurnRow, text: str, is_chore: bool) -> Quote:
    line = one_line(_MARKUP.sub("", text[: 2 * QUOTE_CHARS]))
    if len(line) > QUOTE_CHARS or len(text) > 2 * QUOTE_CHARS:
        line = line[: QUOTE_CHARS - 1] + "…"
    return Quote(ref=ref_of(session, turn), at=turn.at, text=line, is_chore=is_chore)


def _changed_files(history: History, session: SessionRow, period: Period) -> list[ChangedFile]:
    is_hidden = history.hidden or (lambda *_: False)
    family = {
        each.id: each
        for each in history.with_subagents([session])
        if each.id not in history.hidden_sessions
        and not (each.cwd and is_hidden(each.project, each.cwd))
    }
    # Not every format marks a fork's copies, but its outline knows them.
    outline = history.outline(session, ["tool_call"]) if session.parent else []
    copies = {turn.id for turn in outline if turn.flags & INHERITED}
    calls = defaultdict(list)
    for effect in history.effects.of(family):
        is_own = period.holds(effect.call) and effect.call.id not in copies
        if effect.action == "edit" and is_own and not history.effects.has_failed(effect):
            calls[effect.project, effect.target].append(effect.call)
    return [
        ChangedFile(
            path=path,
            project=project,
            edits=len(edits),
            ref=ref_of(family[edits[-1].session], edits[-1]),
        )
        for (project, path), edits in calls.items()
        if not (project and is_hidden(project, None))
    ]
