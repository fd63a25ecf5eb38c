"""Removes the text of old tool results, a session at a time so that capture never waits long."""

import sqlite3
from collections.abc import Callable

from sinks.rows import FORGOTTEN, PRUNED, TurnRow
from sinks.sqlite.database import transaction
from sinks.sqlite.edits import edit_session, empty_wal
from sinks.sqlite.tool_index import SqliteToolIndex

VACUUM_PAGES = 32

Progress = Callable[[int, int], None]  # done, total

_PRUNABLE = f"kind = 'tool_result' AND at < ? AND NOT flags & {FORGOTTEN | PRUNED}"


def prunable(db: sqlite3.Connection, before: int) -> tuple[int, int]:
    """Return the number of tool results from before a time, and their uncompressed bytes."""
    sql = f"SELECT count(*), coalesce(sum(size), 0) FROM turns WHERE {_PRUNABLE}"
    count, size = db.execute(sql, (before,)).fetchone()
    return count, size


def prune(db: sqlite3.Connection, before: int, on_progress: Progress) -> int:
    """Remove the text of the tool results from before a time, and return how many there were."""

    def edit(turns: list[TurnRow]) -> None:
        for turn in turns:
            if turn.kind == "tool_result" and turn.at < before and not turn.flags & PRUNED:
                turn.flags |= PRUNED
                turn.text = ""
                turn.block = 0
                turn.start = 0
                turn.size = 0

    sql = f"SELECT DISTINCT session FROM turns WHERE {_PRUNABLE}"
    sessions = db.execute(sql, (before,)).fetchall()
    pruned = 0
    for done, (session,) in enumerate(sessions):
        on_progress(done, len(sessions))
        with transaction(db):
            pruned += edit_session(db, session, edit)
        # A little at a time, with the WAL reused: the disk is probably nearly full.
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        _release_free_pages(db)
    SqliteToolIndex(db).purge()
    _release_free_pages(db)
    empty_wal(db)
    return pruned


def _release_free_pages(db: sqlite3.Connection) -> None:
    """Shrink the file by its free pages, a few at a time."""
    [(free,)] = db.execute("PRAGMA freelist_count")
    for _ in range(0, free, VACUUM_PAGES):
        # As a script, which is run to its end: each step of this statement frees one page.
        db.executescript(f"PRAGMA incremental_vacuum({VACUUM_PAGES}); PRAGMA wal_checkpoint")
