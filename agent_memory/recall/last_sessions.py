"""For the start note: where work in a project left off."""

from collections.abc import Iterator
from itertools import islice, takewhile

from agent_memory.knowledge.caller import Caller
from agent_memory.plain import one_line
from agent_memory.recall.budget import Entry, fill, size
from agent_memory.recall.requests import is_go_ahead, is_thanks
from agent_memory.recall.shelf import Shelf, projects_at
from agent_memory.times import local
from pipeline.projects import project_name
from sinks.history import History, ref_of
from sinks.sqlite.rows import SessionRow, TurnRow

ASK_BYTES = 300
OUTCOME_BYTES = 700
_PROMPTS_CONSIDERED = 10


def last_sessions(shelf: Shelf, caller: Caller, room: int) -> list[str]:
    """Those of the caller's project, but for its own. No lines if there are none."""
    with shelf.reading() as history:
        projects = projects_at(caller.directory or "/", history)
        found = history.sessions(
            "project IN (?, ?) AND name != ? AND coalesce(relation, '') != 'subagent'",
            *(*projects, caller.session or ""),
        )
        sessions = list(islice(found, shelf.config.notes.sessions))
        opening = (
            f"Where work on {one_line(project_name(projects[0]))[:60]} left off, newest first."
            " agent-memory's `replay` shows more of any ref."
        )
        headings = [_heading(session, shelf) for session in sessions]
        chosen = fill(_by_importance(history, sessions), room - size(opening) - 1, headings)
    lines = [line for number, shown in chosen.items() for line in (headings[number], *shown)]
    return [opening, *lines] if lines else []


def _heading(session: SessionRow, shelf: Shelf) -> str:
    branch = session.branch and f"branch {session.branch[:60]}"
    activity = "may still be running" if shelf.state(session) == "active" else None
    facts = (session.agent, local(session.updated_at), branch, activity)
    return one_line(", ".join(filter(None, facts))) + ":"


def _by_importance(history: History, sessions: list[SessionRow]) -> Iterator[tuple[Entry, int]]:
    """A little of everything, newest session first, and then more of each in the same order."""
    wanted = [
        (
            Entry(number, turn.position, f"{ref_of(session, turn)} {label}", one_line(text[:4000])),
            most,
        )
        for number, session in enumerate(sessions)
        for label, most, (turn, text) in _highlights(history, session)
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
