"""Builds the start note: a session's task, its project's memories, and the last sessions.

An agent waits for it, so the code for tasks, memories and teams is loaded only if there are any.
"""

import time
from contextlib import suppress

from agent_memory.app.stores import open_store
from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.memory_switches import load_switches
from agent_memory.core.paths import has_team
from agent_memory.core.quotation_marks import as_quotation
from agent_memory.recall.last_sessions import (
    best_of,
    format_summaries,
    summarize_latest,
    without_repeats,
)
from agent_memory.recall.relevant_sessions import Workplace
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.store.privacy import agent_in
from agent_memory.team.joined import joined_team
from pipeline.projects import checkout_of, head_of
from sinks.errors import DamagedError

TEAM_SECONDS = 4.0  # in all: a slow server's answers would add up to more than a hook may take
_SEARCH_ADVICE = (
    "Use agent-memory's `search` when the user mentions earlier work, or before you investigate."
)
_FRAME_BYTES = size(as_quotation(f"\n{_SEARCH_ADVICE}"))


def start_note(directory: str, own_session: str, max_bytes: int, takes_over: bool = False) -> str:
    """Return the start note in at most `max_bytes`, or "" if there is nothing to say.

    With `takes_over`, it may give the session a lease.
    """
    home = Home()
    config = load_config(home.config)
    with open_store(home, config, agent_in(directory, own_session)) as store:
        if not config.notes.start:
            return ""
        agent, _, _ = own_session.partition(":")
        caller = store.caller(directory, agent, own_session)
        if team := joined_team(store):
            from agent_memory.team.client.refresh import refresh

            team.overall_deadline = time.monotonic() + TEAM_SECONDS
            refresh(store)  # if that fails, so will the last sessions, which say so
        room = max_bytes - _FRAME_BYTES
        memory = _memory_advice(home, caller)
        # Agents write the other parts, so those must not be able to crowd out what is pinned.
        reserved = min(_size(memory) + _pinned_bytes(store, caller.project or ""), room * 3 // 4)
        work = _work_lines(store, caller, min(room // 2, room - reserved), takes_over)
        room -= _size(work)
        for_sessions = min(room, config.notes.max_tokens * BYTES_PER_TOKEN - _FRAME_BYTES)
        for_memory = max(reserved, room - min(for_sessions, room // 3)) - _size(memory)
        said = "\n".join(work)
        memory += _memory_lines(store, caller.project or "", for_memory, said)
        sessions = _session_lines(store, caller, min(for_sessions, room - _size(memory)), said)
    lines = [*work, *memory, *sessions]
    return as_quotation("\n".join([*lines, _SEARCH_ADVICE])) if lines else ""


def _memory_advice(home: Home, caller: Caller) -> list[str]:
    """Return a line on the `memory` tool, for an agent whose built-in memory is switched off.

    Such an agent has lost its own instructions to keep a memory.
    """
    if caller.agent not in load_switches(home):
        return []
    from agent_memory.memory.model import folder_of

    return [
        "agent-memory's `memory` tool has replaced your built-in memory. Use it to save what later"
        f" sessions should know, in {folder_of(caller.project or '')}/ if it is for this project."
    ]


def _work_lines(store: StoreContext, caller: Caller, room: int, takes_over: bool) -> list[str]:
    if not store.config.has_work:
        return []
    with suppress(DamagedError):  # the note still has the last sessions
        if has_team(str(store.home.folder)) or _has_open_task(store, caller):
            from agent_memory.app.hook_context.task_brief import task_brief

            return task_brief(store, caller, room, takes_over)
    return []


def _session_lines(store: StoreContext, caller: Caller, room: int, said: str) -> list[str]:
    """Return lines on the sessions that matter most here, teammates' included."""
    count = store.config.notes.sessions
    directory = caller.directory or "/"
    branch, _ = head_of(directory)
    place = Workplace(branch, checkout_of(directory))
    with store.reading() as history:
        project, earlier_name = projects_at(directory, history)
        summaries = summarize_latest(history, [project, earlier_name], caller.session, count, place)
    notice = None
    team = joined_team(store) if count else None
    if team:
        from agent_memory.team.client.last_sessions import fetch_summaries

        theirs, notice = fetch_summaries(store, team, project, branch, caller.session, count)
        summaries = best_of([*theirs, *summaries], place, count)
    return format_summaries(store, project, place, without_repeats(summaries, said), notice, room)


def _has_open_task(store: StoreContext, caller: Caller) -> bool:
    if not store.knowledge.exists():
        return False
    any_open = "SELECT 1 FROM tasks WHERE project = ? AND status IN (?, ?, ?) LIMIT 1"
    with store.knowledge.reading() as sql:
        return bool(sql.rows(any_open, caller.project, "in_progress", "blocked", "pending"))


def _has_memories(store: StoreContext, project: str) -> bool:
    if not store.knowledge.exists():
        return False
    any_memory = "SELECT 1 FROM memories WHERE project IN ('', ?) AND deleted = 0 LIMIT 1"
    with suppress(DamagedError), store.knowledge.reading() as sql:
        return bool(sql.rows(any_memory, project))
    return False


def _pinned_bytes(store: StoreContext, project: str) -> int:
    if not _has_memories(store, project):
        return 0
    from agent_memory.app.hook_context.memory_index import room_for_pinned

    with suppress(DamagedError), store.knowledge.reading() as sql:
        return room_for_pinned(sql, project)
    return 0


def _memory_lines(store: StoreContext, project: str, room: int, said: str) -> list[str]:
    if not _has_memories(store, project):
        return []
    from agent_memory.app.hook_context.memory_index import index_lines

    with suppress(DamagedError), store.knowledge.reading() as sql:
        return index_lines(sql, project, room, said)
    return []


def _size(lines: list[str]) -> int:
    return sum(size(line) + 1 for line in lines)
