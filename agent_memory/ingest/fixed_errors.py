"""Lists the errors that each session got past, so that a hook can quickly tell when none did.

A row of `fixed_errors` holds only while its session is unchanged. For a session with no such row,
the hook opens the store and reads the session itself, so this work only ever saves time.
"""

import sqlite3
from contextlib import suppress

import anyio

from agent_memory.recall.tools.fixes import failures_in, fixed_keys
from pipeline.error_lines import checksum
from sinks.errors import DamagedError
from sinks.sqlite.connection import Connection
from sinks.sqlite.database import suppress_damage
from sinks.sqlite.history import SqliteHistory

MAX_FAILURES = 1000  # examined at once, which takes about a second
PAUSE_SECONDS = 60.0

_CHANGED_SESSIONS = """
SELECT id, sessions.seq FROM sessions LEFT JOIN fixed_errors ON session = id
WHERE fixed_errors.seq IS NOT sessions.seq ORDER BY updated_at DESC"""


async def list_fixed_errors(db: Connection) -> None:
    """Examine the failed commands of the newest sessions that have changed."""
    async with db.transaction():
        await db.call(_examine)


async def keep_listing_fixed_errors(db: Connection) -> None:
    """Examine sessions now and then, if anything has been stored since the last time."""
    commits = 0
    while True:
        await anyio.sleep(PAUSE_SECONDS)
        if db.commits != commits:
            await list_fixed_errors(db)
            commits = db.commits


def _examine(db: sqlite3.Connection) -> None:
    history = SqliteHistory(db)
    examined = 0
    with suppress_damage():  # `doctor` reports it
        db.execute("DELETE FROM fixed_errors WHERE session NOT IN (SELECT id FROM sessions)")
        for session, seq in db.execute(_CHANGED_SESSIONS).fetchall():
            if examined >= MAX_FAILURES:
                break
            with suppress(DamagedError):
                failures = failures_in(history, session)
                examined += len(failures)
                checksums = " ".join(sorted(map(checksum, fixed_keys(history, failures))))
                db.execute("REPLACE INTO fixed_errors VALUES (?, ?, ?)", (session, seq, checksums))
