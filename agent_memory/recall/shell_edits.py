"""Finds the files that stored shell commands changed.

Commands are parsed when they are asked about, so capture does no work for this.
"""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.calls import ToolCall
from pipeline.checkouts import Checkouts
from pipeline.model import Batch, Effect, Session
from sinks.calls import stored_call
from sinks.effects import EffectRow
from sinks.history import History
from sinks.rows import SessionRow, TurnRow
from sources.call_arguments import guess_call
from sources.changes.calls import call_changes
from sources.changes.patches import TextChange


class Edit(NamedTuple):
    """One tool call's change to one file."""

    session: SessionRow
    call: TurnRow
    project: str | None
    path: str


def read_call(turn: TurnRow, text: str) -> ToolCall:
    """Return a turn's call, which is guessed from its text if it was stored without structure."""
    return stored_call(turn, text) or guess_call(text)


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
