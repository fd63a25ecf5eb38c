"""Deletes whole sessions, with everything that is stored of their turns."""

import json
import sqlite3
from collections.abc import Sequence

from sinks.history import DAMAGED_TEXT
from sinks.rows import EACH, IS_MESSAGE, SELECT_TURNS, TurnRow
from sinks.sqlite import fulltext
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.tool_index import SqliteToolIndex

_OF_SESSIONS = f"session IN {EACH}"
_TURN_IDS = f"(SELECT id FROM turns WHERE {_OF_SESSIONS})"
_DELETIONS = (
    f"DELETE FROM backlog WHERE (at, turn) IN (SELECT at, id FROM turns WHERE {_OF_SESSIONS})",
    f"DELETE FROM vectors WHERE turn IN {_TURN_IDS}",
    f"DELETE FROM messages WHERE turn IN {_TURN_IDS}",
    f"DELETE FROM effects WHERE turn IN {_TURN_IDS}",
    f"DELETE FROM blocks WHERE {_OF_SESSIONS}",
    f"DELETE FROM turns WHERE {_OF_SESSIONS}",
    f"DELETE FROM sessions WHERE id IN {EACH}",
)


def delete_sessions(db: sqlite3.Connection, sessions: Sequence[int]) -> None:
    """Delete the sessions with these ids, in the caller's transaction."""
    ids = (json.dumps(sessions),)
    SqliteToolIndex(db).mark_sessions_changed(sessions)
    # In order, and with no other write between them, or the index makes a segment for each one.
    rows = db.execute(f"{SELECT_TURNS} WHERE {_OF_SESSIONS} AND {IS_MESSAGE} ORDER BY id", ids)
    is_damaged = False
    for turn, text in SqliteHistory(db).texts(TurnRow(*row) for row in rows):
        if text is DAMAGED_TEXT:
            is_damaged = True
        else:
            fulltext.remove(db, turn.id, text)
    for sql in _DELETIONS:
        db.execute(sql, ids)
    if is_damaged:  # the index can only drop words that it is given
        fulltext.rebuild(db)
