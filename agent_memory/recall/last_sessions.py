"""Summarizes a project's latest sessions for the start note: what was asked, and how it ended."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from agent_memory.core.budget import BudgetItem, fill, size
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall.prompts import Question, is_request, question_for
from agent_memory.store.context import StoreContext
from pipeline.projects import project_name
from pipeline.prompt_text import is_chore, is_go_ahead, is_narration, is_thanks, without_boilerplate
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow

ASK_BYTES = 300
OUTCOME_BYTES = 700
_PROMPTS_CONSIDERED = 10
_REPLIES_CONSIDERED = 10
_CHARS_READ = 4000  # of each quoted turn


class Highlight(NamedTuple):
    """A turn that is worth quoting. A team server sends these fields as a list, in this order."""

    position: int
    label: str
    text: str
    max_bytes: int


class SessionSummary(NamedTuple):
    """A session with its first and last request, and its outcome."""

    session: SessionRow
    highlights: list[Highlight]


def summarize_latest(
    history: History, projects: Sequence[str], own_session: str | None, count: int
) -> list[SessionSummary]:
    """Summarize a project's latest sessions, other than the caller's own and sub-agents.

    `projects` is the project's name, followed by its earlier name if it had one.
    """
    found = history.sessions(
        "project IN (?, ?) AND name != ? AND coalesce(relation, '') != 'subagent'",
        projects[0],
        projects[-1],
        own_session or "",
    )
    sessions = list(islice(found, count))
    return [SessionSummary(session, list(_highlights(history, session))) for session in sessions]


def format_summaries(
    store: StoreContext,
    project: str,
    summaries: list[SessionSummary],
    notice: str | None,
    room: int,
) -> list[str]:
    """Return lines that quote the summaries in at most `room` bytes, and end with the notice."""
    opening = (
        f"Where work on {one_line(project_name(project))[:60]} left off, newest first."
        " agent-memory's `replay` shows more of any ref."
    )
    headings = [_heading(each.session, store) for each in summaries]
    notices = [notice] if notice and size(notice) < room else []
    room -= sum(size(line) + 1 for line in [opening, *notices])
    chosen = fill(_by_importance(summaries), room, headings)
    lines = [line for number, shown in chosen.items() for line in (headings[number], *shown)]
    return [opening, *lines, *notices] if lines else notices


def _heading(session: SessionRow, store: StoreContext) -> str:
    agent = f"{session.author}'s {session.agent}" if session.author else session.agent
    branch = session.branch and f"branch {session.branch[:60]}"
    activity = "may still be running" if store.state(session) == "active" else None
    facts = (agent, local_time(session.updated_at), branch, activity)
    return one_line(", ".join(filter(None, facts))) + ":"


def _by_importance(summaries: list[SessionSummary]) -> Iterator[tuple[BudgetItem, int]]:
    """Yield a little of every highlight, newest session first, and then more of each."""
    wanted = [
        (BudgetItem(section, each.position, each.label, each.text), each.max_bytes)
        for section, summary in enumerate(summaries)
        for each in summary.highlights
    ]
    for item, max_bytes in wanted:
        is_newest = item.section == 0
        yield item, max_bytes // (2 if is_newest else 3)
    yield from wanted


def _highlights(history: History, session: SessionRow) -> Iterator[Highlight]:
    """Yield the last real request, the outcome, the last decision since, and the first request."""

    def highlight(turn: TurnRow, text: str, label: str, max_bytes: int) -> Highlight:
        return Highlight(
            position=turn.position,
            label=f"{ref_of(session, turn)} {label}",
            text=one_line(text[:_CHARS_READ]),
            max_bytes=max_bytes,
        )

    def ask(turn: TurnRow, text: str, question: Question | None, label: str) -> Highlight:
        text = question.with_answer if question else without_boilerplate(text)
        return highlight(turn, text, label, ASK_BYTES)

    prompts = list(history.messages_back(session, "user"))
    latest = list(history.texts(prompts[:_PROMPTS_CONSIDERED]))
    first = next(history.texts(prompts[-1:]), None)
    last: tuple[TurnRow, str, Question | None] | None = (*first, None) if first else None
    decision = None
    for turn, text in latest:
        question = question_for(history, session, turn.id, text)
        if is_request(text, question) and not is_chore(text):
            last = turn, text, question
            break
        if is_chore(text):
            decision = decision or ask(turn, text, None, "then asked")
        elif question and not is_go_ahead(text):
            decision = decision or ask(turn, text, question, "then answered")
    is_first = bool(last and first and last[0].id == first[0].id)
    if last:
        yield ask(*last, "asked" if is_first else "last asked")

    last_position = last[0].position if last else -1
    if outcome := _outcome(history, session, latest, last_position):
        turn, text = outcome
        is_earlier = turn.position < last_position
        label = "earlier reply (the last ask has none)" if is_earlier else "outcome"
        yield highlight(turn, text, label, OUTCOME_BYTES)

    if decision and decision.position > last_position:
        yield decision
    if first and not is_first:
        yield ask(*first, None, "first asked")


def _outcome(
    history: History, session: SessionRow, prompts: list[tuple[TurnRow, str]], asked_at: int
) -> tuple[TurnRow, str] | None:
    """Return the last reply since position `asked_at` that is not narration, or else the last.

    Replies to closing thanks are passed over. `prompts` are the latest, newest first.
    """
    closing_thanks = None
    for turn, text in prompts:
        if not is_thanks(text):
            break
        closing_thanks = turn
    turns = history.messages_back(session, "assistant", closing_thanks)
    last = None
    for turn, text in history.texts(list(islice(turns, _REPLIES_CONSIDERED))):
        last = last or (turn, text)
        if turn.position < asked_at:
            break
        if not is_narration(text):
            return turn, text
    return last
