"""Merges the sessions that earlier versions made from a transcript's set-aside copies.

Those sessions were named for the copy's file. A copy is now read as part of its own session.
"""

import json
import sqlite3

from sinks.rows import FORGOTTEN, SET_ASIDE
from sinks.sqlite.edits import edit_session
from sinks.sqlite.session_turns import blank_all


def merge(db: sqlite3.Connection, names: list[str]) -> None:
    """Empty each copy of these sessions whose every turn is now in the session itself.

    The copy's row stays, which is how its refs still resolve. One that was sent to a team server
    keeps its turns, so that forgetting any of them reaches the server's copy too.
    """
    sql = f"""
        SELECT copy.id FROM json_each(?) JOIN sessions AS own ON own.name = value
        JOIN sessions AS copy ON copy.name > value || ?2 AND copy.name < value || ?2 || '~'
        WHERE EXISTS (SELECT 1 FROM turns WHERE session = copy.id)
            AND copy.name NOT IN (SELECT session FROM uploads)
            AND NOT EXISTS (
                SELECT ref FROM turns WHERE session = copy.id AND NOT flags & {FORGOTTEN}
                EXCEPT SELECT ref FROM turns WHERE session = own.id)"""
    for (copy,) in db.execute(sql, (json.dumps(names), SET_ASIDE)).fetchall():
        edit_session(db, copy, blank_all)
        db.execute("DELETE FROM turns WHERE session = ?", (copy,))
        db.execute("UPDATE sessions SET title = NULL WHERE id = ?", (copy,))
