"""Builds the context for an agent that is about to fetch what another session already has."""

from collections.abc import Iterator
from itertools import islice

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.text import one_line
from agent_memory.core.times import duration
from agent_memory.store.context import projects_at
from agent_memory.store.privacy import agent_in
from pipeline.github import in_project
from pipeline.text import storable
from sinks.history import History, ref_of
from sinks.rows import PRUNED, SessionRow, TurnRow

_MAX_ITEMS = 3


def pre_fetch_context(directory: str, own_session: str, items: list[str]) -> str:
    """Return a line for each GitHub issue or pull request of which another session has a copy."""
    home = Home()
    config = load_config(home.config)
    with open_store(home, config, agent_in(directory, own_session)) as store:
        if not config.notes.before_fetch:
            return ""
        with store.reading() as history:
            project, _ = projects_at(directory, history)
            named = dict.fromkeys(in_project(item, project) for item in items[:_MAX_ITEMS])
            return "\n".join(
                f"agent-memory: an earlier session fetched {one_line(item)}"
                f" {duration(store.clock() - copy.at)} ago. That copy is ref"
                f" {ref_of(session, copy)}, which `replay` shows."
                for item in named
                for session, copy in islice(_fetched_copies(history, item, own_session), 1)
            )


def _fetched_copies(
    history: History, item: str, own_session: str
) -> Iterator[tuple[SessionRow, TurnRow]]:
    """Yield the results of other sessions' successful fetches of an item, newest first."""
    for fetch in reversed(history.effects.on("fetch", [item])):
        result = history.effects.result_of(fetch.call)
        if result and not (result.flags & PRUNED or history.effects.has_failed(fetch)):
            sessions = history.sessions(
                "id = ? AND name != ?", result.session, storable(own_session)
            )
            yield from ((session, result) for session in sessions)
