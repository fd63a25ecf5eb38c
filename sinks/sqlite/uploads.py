"""Records how far each session has been pushed to a team server.

The record is in the same file as the sessions, so a restored backup has the record that fits it.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sinks.rows import EACH
from sinks.sqlite.database import transaction
from sinks.sqlite.history import HAS_MESSAGES


class Upload(NamedTuple):
    """How much of one session a server has."""

    session: str
    scope: str
    project: str
    sent: int = 0  # the server has every change up to this sequence number ...
    sending: int = 0  # ... and up to this one, those of the turns ...
    position: int = 0  # ... up to this position
    problem: str | None = None  # why the server would not take it
    retry_at: int = 0


_COLUMNS = ", ".join(f"uploads.{name}" for name in Upload._fields)
_SAVE = f"REPLACE INTO uploads VALUES (?{', ?' * len(Upload._fields)})"


class Uploads:
    """The uploads to one `recipient`, which is a member at a server."""

    def __init__(self, db: sqlite3.Connection, recipient: str) -> None:
        self._db = db
        self._recipient = recipient

    def due(self, scope: str, projects: Collection[str]) -> list[Upload]:
        """Return the uploads with changes to send, newest first.

        A session that has moved to another project is sent again from its start.
        """
        # A session that was sent stays in step even if `forget` has left it no message.
        sql = f"""SELECT name, sessions.project, {_COLUMNS} FROM sessions LEFT JOIN uploads
                  ON recipient = ? AND uploads.session = name AND scope = ?
                  WHERE sessions.project IN {EACH} AND seq > coalesce(sent, 0)
                  AND (sent NOTNULL OR {HAS_MESSAGES}) ORDER BY updated_at DESC"""
        rows = self._db.execute(sql, (self._recipient, scope, json.dumps(list(projects))))
        return [
            Upload(*row) if Upload(*row).project == project else Upload(name, scope, project)
            for name, project, *row in rows
        ]

    def moved_or_removed(self) -> list[tuple[Upload, str | None, bool]]:
        """Return the uploads whose sessions have left their project.

        Each comes with the session's project now, and whether the session has been removed.
        """
        sql = f"""SELECT sessions.project, name ISNULL, {_COLUMNS} FROM uploads
                  LEFT JOIN sessions ON name = session
                  WHERE recipient = ? AND sessions.project IS NOT uploads.project"""
        rows = self._db.execute(sql, (self._recipient,))
        return [(Upload(*row), project, bool(is_gone)) for project, is_gone, *row in rows]

    def save(self, uploads: Iterable[Upload]) -> None:
        with transaction(self._db):
            self._db.executemany(_SAVE, [(self._recipient, *upload) for upload in uploads])

    def drop(self, sessions: Collection[str]) -> None:
        """Delete the record of these sessions' uploads."""
        sql = f"DELETE FROM uploads WHERE recipient = ? AND session IN {EACH}"
        self._db.execute(sql, (self._recipient, json.dumps(list(sessions))))

    def of(self, scope: str, project: str) -> list[Upload]:
        """Return the uploads of one project in one scope."""
        sql = f"SELECT {_COLUMNS} FROM uploads WHERE recipient = ? AND scope = ? AND project = ?"
        return [Upload(*row) for row in self._db.execute(sql, (self._recipient, scope, project))]


def size_of(db: sqlite3.Connection, project: str) -> tuple[int, int]:
    """Return a project's numbers of sessions and of turns."""
    sql = f"""SELECT count(*), total((SELECT count(*) FROM turns WHERE session = sessions.id))
              FROM sessions WHERE project = ? AND {HAS_MESSAGES}"""
    sessions, turns = db.execute(sql, (project,)).fetchone()
    return sessions, int(turns)
