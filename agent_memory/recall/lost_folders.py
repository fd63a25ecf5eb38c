"""Finds the folders that were gone when their sessions were captured, as a worktree often is.

Nothing says which repository such a folder held, so it is a project of its own.
"""

import os

from sinks.history import History

MAX_FOLDERS = 8
_MAX_EDITS = 500


def lost_folders_with(history: History, path: str, until: int) -> list[str]:
    """Return the last such folders in which a relative path was edited, up to a time."""
    calls = [effect.call for effect in history.effects.latest_edits([path], until, _MAX_EDITS)]
    sessions = history.sessions_by_id({call.session for call in calls})
    projects = dict.fromkeys(session.project or "" for session in sessions.values())
    lost = [each for each in projects if os.path.isabs(each) and not os.path.exists(each)]
    return lost[:MAX_FOLDERS]
