"""For the start note: where work in a project left off."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from agent_memory.core.budget import BudgetItem, fill, size
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall.prompts import is_go_ahead, is_thanks
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.team.joined import joined_team
from pipeline.projects import project_name
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow

ASK_BYTES = 300
OUTCOME_BYTES = 700
_PROMPTS_CONSIDERED = 10


class Highlight(NamedTuple):
    position: int
    label: str
    text: str
    most_bytes: int


class SessionSummary(NamedTuple):
    session: SessionRow
    said: list[Highlight]


def last_sessions(store: StoreContext, caller: Caller, room: int) -> list[str]:
    """Those of the caller's project, but for its own. No lines if there are none."""
    count = store.config.notes.sessions
    with store.reading() as history:
        projects = projects_at(caller.directory or "/", history)
        own = left_off(history, projects, caller.session, count)
    theirs, notice = _of_team(store, projects[0], caller.session, count)
    by_name = {each.session.name: each for each in [*theirs, *own]}
    latest = sorted(
        by_name.values(), key=lambda each: (-(each.session.updated_at or 0), each.session.name)
    )[:count]
    opening = (
        f"Where work on {one_line(project_name(projects[0]))[:60]} left off, newest first."
        " agent-memory's `replay` shows more of any ref."
    )
    headings = [_heading(each.session, store) for each in latest]
    notices = [notice] if notice and size(notice) < room else []
    room -= sum(size(line) + 1 for line in [opening, *notices])
    chosen = fill(_by_importance(latest), room, headings)
    lines = [line for number, shown in chosen.items() for line in (headings[number], *shown)]
    return [opening, *lines, *notices] if lines else notices


def left_off(
    history: History, projects: Sequence[str], own_session: str | None, count: int
) -> list[SessionSummary]:
    found = history.sessions(
        "project IN (?, ?) AND name != ? AND coalesce(relation, '') != 'subagent'",
        *(projects[0], projects[-1], own_session or ""),
    )
    return [
        SessionSummary(
            session,
            [
                Highlight(
                    turn.position, f"{ref_of(session, turn)} {label}", one_line(text[:4000]), most
                )
                for label, most, (turn, text) in _highlights(history, session)
            ],
        )
        for session in list(islice(found, count))
    ]


def _of_team(
    store: StoreContext, project: str, own_session: str | None, count: int
) -> tuple[list[SessionSummary], str | None]:
    """With a notice if the server could not say, and is known to have the project."""
    if not (count and (team := joined_team(store))):
        return [], None
    from agent_memory.team.client import (
        last_sessions,  # others need not load them
        seals,
    )

    if not seals.may_ask(store, team.settings):
        return [], None
    try:
        return last_sessions.left_off(team, project, own_session, count), None
    except UserError as error:
        notice = one_line(f"{error} Teammates' sessions are left out.")
        return [], notice if team.settings.share_of(project) else None


def _heading(session: SessionRow, store: StoreContext) -> str:
    branch = session.branch and f"branch {session.branch[:60]}"
    activity = "may still be running" if store.state(session) == "active" else None
    agent = f"{session.author}'s {session.agent}" if session.author else session.agent
    return (
        one_line(", ".join(filter(None, (agent, local_time(session.updated_at), branch, activity))))
        + ":"
    )


def _by_importance(sessions: list[SessionSummary]) -> Iterator[tuple[BudgetItem, int]]:
    """A little of everything, newest session first, and then more of each in the same order."""
    wanted = [
        (BudgetItem(number, position, label, text), most)
        for number, each in enumerate(sessions)
        for position, label, text, most in each.said
    ]
    yield from ((entry, most // (3 if entry.section else 2)) for entry, most in wanted)
    yield from wanted


def _highlights(
    history: History, session: SessionRow
) -> Iterator[tuple[str, int, tuple[TurnRow, str]]]:
    prompts = list(history.messages_back(session, "user"))
    latest = list(history.texts(prompts[:_PROMPTS_CONSIDERED]))
    thanks = [turn for turn, _ in takewhile(lambda said: is_thanks(said[1]), latest)]
    first = list(history.texts(prompts[-1:]))
    last = [said for said in latest if not is_go_ahead(said[1])][:1] or first
    for said in last:
        yield "asked" if last == first else "last asked", ASK_BYTES, said
    replies = history.messages_back(session, "assistant", thanks[-1] if thanks else None)
    for said in history.texts(islice(replies, 1)):
        is_earlier = last and last[0][0].position > said[0].position
        yield (
            "earlier reply (the last ask has none)" if is_earlier else "outcome",
            OUTCOME_BYTES,
            said,
        )
    if first != last:
        yield "first asked", ASK_BYTES, first[0]
