"""Finds the files that stored shell commands changed.

Commands are parsed when they are asked about, so capture does no work for this.
"""

import os
import re
from collections.abc import Iterable, Iterator

from agent_memory.recall.file_edits import Edit
from pipeline.calls import ToolCall
from pipeline.checkouts import Checkouts
from pipeline.model import Batch, Effect, Session
from sinks.calls import stored_call
from sinks.effects import EffectRow
from sinks.history import History
from sinks.rows import SessionRow, TurnRow
from sources.call_arguments import guess_call
from sources.changes.calls import call_changes
from sources.changes.commands import SIGNS_OF_A_CHANGE
from sources.changes.patches import TextChange

MAX_COMMANDS = 2000  # to read for one name

_NEXT_STEP = re.compile(r"&&|[;\n]")
_EXIT = re.compile(r"exit(?:ed with|_| )\s?code", re.IGNORECASE)


def read_call(turn: TurnRow, text: str) -> ToolCall:
    """Return a turn's call, which is guessed from its text if it was stored without structure."""
    return stored_call(turn, text) or guess_call(text)


def edits_naming(history: History, name: str, is_local: bool) -> list[tuple[Edit, str]]:
    """Return the edits of the commands that hold a name, each with any path that it moved."""
    runs = history.effects.containing("run", SIGNS_OF_A_CHANGE, named=name)
    naming = [run for run in runs if name in run.target]
    cut_short = [run for run in runs if name not in run.target]
    candidates = [*naming[-MAX_COMMANDS:], *cut_short[-MAX_COMMANDS:]]
    return edits_by(history, candidates, is_local, mentioning=name)


def edits_by(
    history: History, runs: list[EffectRow], is_local: bool, mentioning: str = ""
) -> list[tuple[Edit, str]]:
    """Return the edits of some commands, each with any path that it moved.

    Moving a file is an edit of both of its paths.
    """
    runs = [run for run in runs if any(sign in run.target for sign in SIGNS_OF_A_CHANGE)]
    run_of = {run.call.id: run for run in runs}
    edits = []
    for edit, change in shell_changes(history, runs, is_local, mentioning):
        if edit.path and has_run(history, run_of[edit.call.id]):
            edits.append((edit, change.moved_from))
            if change.moved_from:
                edits.append((edit._replace(path=change.moved_from), ""))
    return edits


def has_run(history: History, run: EffectRow) -> bool:
    """Return whether a command succeeded, or had several steps of which the last may have failed.

    One that was refused has no exit code.
    """
    if not history.effects.has_failed(run):
        return True
    results = history.texts(filter(None, [history.effects.result_of(run.call)]))
    return bool(_NEXT_STEP.search(run.target)) and any(_EXIT.search(text) for _, text in results)


def shell_changes(
    history: History, runs: Iterable[EffectRow], is_local: bool, mentioning: str = ""
) -> Iterator[tuple[Edit, TextChange]]:
    """Yield the changes that some commands show, each with its file's place.

    A change's `moved_from` is placed too. Unless `is_local`, no folder is looked up on this disk.
    """
    calls = {run.call.id: run.call for run in runs}
    sessions = history.sessions_by_id({call.session for call in calls.values()})
    visible = (call for call in calls.values() if call.session in sessions)
    checkouts = Checkouts() if is_local else None
    for call, text in history.texts(sorted(visible, key=lambda call: call.block)):
        session = sessions[call.session]
        for change in call_changes(read_call(call, text)) if mentioning in text else ():
            project, path = _place(change.path, session, checkouts)
            _, moved_from = _place(change.moved_from, session, checkouts)
            yield Edit(session, call, project, path), change._replace(moved_from=moved_from)


def _place(path: str, session: SessionRow, checkouts: Checkouts | None) -> tuple[str | None, str]:
    """Return a path's project and its place in that, as capture stores them for an edit."""
    if not path:
        return session.project, ""
    if not checkouts:
        cwd = session.cwd or ""
        absolute = os.path.normpath(os.path.join(cwd, path))
        return session.project, absolute.removeprefix(f"{cwd.rstrip('/')}/") if cwd else absolute
    effect = Effect(0, "edit", path)
    about = Session(session.agent, session.native_id, cwd=session.cwd, project=session.project)
    checkouts.place_effects(Batch(about, [effect]))
    return effect.project or session.project, effect.target
