"""Reads the stored sessions that the present version of their source has not parsed."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping

from sinks.history import DAMAGED_TEXT
from sinks.rows import EACH, FORGOTTEN, PRUNED, SELECT_SESSIONS, SELECT_TURNS, SessionRow, TurnRow
from sinks.sqlite.history import SqliteHistory


def last_seq(db: sqlite3.Connection) -> int:
    """Return the sequence number of the last change."""
    return int(db.execute("SELECT seq FROM counters").fetchone()[0])


def unparsed_sessions(
    db: sqlite3.Connection, versions: Mapping[str, int], since: int, also: Collection[str]
) -> list[SessionRow]:
    """Return these agents' sessions that no transcript has given in these versions, oldest first.

    They are those that changed after the sequence number `since`, and those named in `also`.
    """
    sql = f"""{SELECT_SESSIONS} WHERE agent = ? AND (seq > ? OR name IN {EACH})
              AND NOT EXISTS (SELECT 1 FROM cursors WHERE cursors.id = name AND version = ?)"""
    sessions = [
        SessionRow(*row)
        for agent, version in versions.items()
        for row in db.execute(sql, (agent, since, json.dumps(list(also)), version))
    ]
    return sorted(sessions, key=lambda session: session.seq)


def with_ancestors(db: sqlite3.Connection, session: SessionRow) -> list[SessionRow]:
    """Return a session, and then its stored ancestors."""
    found = {session.name: session}
    while session.parent and session.parent not in found:
        row = db.execute(f"{SELECT_SESSIONS} WHERE name = ?", (session.parent,)).fetchone()
        if not row:
            break
        session = SessionRow(*row)
        found[session.name] = session
    return list(found.values())


def turns_of(db: sqlite3.Connection, session: SessionRow) -> list[TurnRow]:
    """Return all of a session's turns in order, without their text."""
    sql = f"{SELECT_TURNS} WHERE session = ? ORDER BY position"
    return [TurnRow(*row) for row in db.execute(sql, (session.id,))]


def texts_of(db: sqlite3.Connection, turns: list[TurnRow]) -> Iterator[tuple[TurnRow, str]]:
    """Yield the prompts, calls and results whose text is still there, each with that text."""
    wanted = [
        turn
        for turn in turns
        if turn.kind in ("user", "tool_call", "tool_result")
        and not turn.flags & (FORGOTTEN | PRUNED)
    ]
    return (pair for pair in SqliteHistory(db).texts(wanted) if pair[1] is not DAMAGED_TEXT)
