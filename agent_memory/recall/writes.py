"""Finds the text that sessions wrote into files, with their tools or through the shell."""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from agent_memory.recall.file_edits import Edit, Place, drop_fork_copies, place_of
from agent_memory.recall.shell_edits import has_run, read_call, shell_changes
from sinks.effects import EffectRow
from sinks.history import History, ref_of
from sinks.rows import INHERITED, SessionRow
from sources.changes.calls import call_changes
from sources.changes.commands import SIGNS_OF_A_CHANGE
from sources.changes.patches import TextChange

RECENT_SESSIONS = 60
MAX_RECENT_CALLS = 120


class Write(NamedTuple):
    """Text that one tool call put in place of other text. Both may hold lines that it kept."""

    ref: str
    at: int
    path: str  # within its project, or else absolute, or empty if the call does not show it
    old: str
    new: str
    through_shell: bool
    moved_from: str = ""


def writes_to(history: History, places: Collection[Place], until: int, limit: int) -> list[Write]:
    """Return what the last `limit` calls of edit tools up to a time wrote to one file."""
    effects = history.effects.latest_edits({path for _, path in places}, until, limit)
    edits = [edit for edit in _edits(history, effects) if place_of(edit) in places]
    return list(_tool_writes(history, edits))


def recent_edits(history: History, projects: Collection[str], until: int, name: str) -> list[Write]:
    """Return what the last calls of edit tools up to a time wrote to paths that contain `name`."""
    sessions = recent_sessions(history, projects, until)
    effects = history.effects.latest_containing("edit", [name], sessions, until, MAX_RECENT_CALLS)
    return list(_tool_writes(history, _edits(history, effects)))


def recent_shell_writes(
    history: History, projects: Collection[str], until: int, is_local: bool
) -> list[Write]:
    """Return what the last shell commands up to a time wrote, moved or removed.

    A command that failed is included, since it may have written its file first. One that was
    refused is not.
    """
    sessions = recent_sessions(history, projects, until)
    runs = history.effects.latest_containing(
        "run", SIGNS_OF_A_CHANGE, sessions, until, MAX_RECENT_CALLS
    )
    run_of = {run.call.id: run for run in runs}
    return [
        Write(
            ref=ref_of(session, call),
            at=call.at,
            path=path,
            old=change.old,
            new=change.new,
            through_shell=True,
            moved_from=change.moved_from,
        )
        for (session, call, _, path), change in shell_changes(history, runs, is_local)
        if (path or change.old or change.new) and not call.flags & INHERITED
        if has_run(history, run_of[call.id])
    ]


def recent_sessions(
    history: History, projects: Collection[str], until: int
) -> dict[int, SessionRow]:
    """Return the last sessions of some projects that had begun by a time, by id."""
    where = f"project {history.sql.among} AND started_at <= ?"
    sessions = islice(history.sessions(where, list(projects), until), RECENT_SESSIONS)
    return {session.id: session for session in sessions}


def _edits(history: History, effects: list[EffectRow]) -> list[Edit]:
    sessions = history.sessions_by_id({effect.call.session for effect in effects})
    return [
        Edit(session, effect.call, effect.project or session.project, effect.target)
        for effect in effects
        if (session := sessions.get(effect.call.session)) and not history.effects.has_failed(effect)
    ]


def _tool_writes(history: History, edits: list[Edit]) -> Iterator[Write]:
    edits = sorted(drop_fork_copies(edits), key=lambda edit: edit.call.block)
    for edit, (call, text) in zip(edits, history.texts(edit.call for edit in edits), strict=True):
        ref = ref_of(edit.session, call)
        for change in _changes_to(edit.path, call_changes(read_call(call, text))):
            yield Write(ref, call.at, edit.path, change.old, change.new, through_shell=False)


def _changes_to(path: str, changes: list[TextChange]) -> Iterable[TextChange]:
    """Return those of a call's changes that are to the file with this stored path."""
    if len({change.path for change in changes}) == 1:
        return changes

    def is_same(spelled: str) -> bool:
        spelled = os.path.normpath(spelled.replace("\\", "/")).lstrip("./")
        stored = path.lstrip("./")
        return spelled.endswith(stored) or stored.endswith(spelled)

    return [change for change in changes if is_same(change.path)]
