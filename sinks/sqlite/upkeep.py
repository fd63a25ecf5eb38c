"""Passes over the whole store. Each takes a session at a time, so capture is never held up long."""

import sqlite3
from collections.abc import Callable

from pipeline.redaction import Redactor
from sinks.sqlite.database import transaction
from sinks.sqlite.editing import demand_scrub, edit_session, empty_wal, next_seq
from sinks.sqlite.history import all_sessions
from sinks.sqlite.rows import FORGOTTEN, PRUNED, TurnRow

VACUUM_PAGES = 32

Progress = Callable[[int, int], None]  # done, total

_PRUNABLE = f"kind = 'tool_result' AND at < ? AND NOT flags & {FORGOTTEN | PRUNED}"


def prunable(db: sqlite3.Connection, before: int) -> tuple[int, int]:
    """How many tool results there are from before a time, and their bytes uncompressed."""
    sql = f"SELECT count(*), coalesce(sum(size), 0) FROM turns WHERE {_PRUNABLE}"
    count, size = db.execute(sql, (before,)).fetchone()
    return count, size


def prune(db: sqlite3.Connection, before: int, on_progress: Progress) -> int:
    def edit(turns: list[TurnRow]) -> None:
        for turn in turns:
            if turn.kind == "tool_result" and turn.at < before and not turn.flags & PRUNED:
                turn.flags |= PRUNED
                turn.text, turn.block, turn.start, turn.size = "", 0, 0, 0

    sql = f"SELECT DISTINCT session FROM turns WHERE {_PRUNABLE}"
    sessions = db.execute(sql, (before,)).fetchall()
    pruned = 0
    for done, (session,) in enumerate(sessions):
        on_progress(done, len(sessions))
        with transaction(db):
            pruned += edit_session(db, session, edit)
        # A little at a time, with the WAL reused: the disk is probably nearly full.
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        _give_back_free_pages(db)
    _give_back_free_pages(db)
    empty_wal(db)
    return pruned


def _give_back_free_pages(db: sqlite3.Connection) -> None:
    [(free,)] = db.execute("PRAGMA freelist_count")
    for _ in range(0, free, VACUUM_PAGES):
        # As a script, which is run to its end: each step of this statement frees one page.
        db.executescript(f"PRAGMA incremental_vacuum({VACUUM_PAGES}); PRAGMA wal_checkpoint")


def rescan(db: sqlite3.Connection, redactor: Redactor, on_progress: Progress) -> int:
    """Returns the turns and titles changed. What they held stays on disk until it is scrubbed."""

    def edit(turns: list[TurnRow]) -> None:
        turns = [turn for turn in turns if not turn.flags & PRUNED]
        for turn, text in zip(turns, redactor.redact_all([t.text for t in turns]), strict=True):
            turn.text = text

    sessions, changed = all_sessions(db), 0
    for done, session in enumerate(sessions):
        on_progress(done, len(sessions))
        with transaction(db):
            changed += edit_session(db, session.id, edit)
            _rescan_effects(db, session.id, redactor)
            if session.title and (title := redactor.redact(session.title)) != session.title:
                sql = "UPDATE sessions SET title = ?, seq = ? WHERE id = ? AND title = ?"
                changed += db.execute(
                    sql, (title, next_seq(db), session.id, session.title)
                ).rowcount
            demand_scrub(db)
    return changed


def _rescan_effects(db: sqlite3.Connection, session: int, redactor: Redactor) -> None:
    sql = "SELECT effects.rowid, target FROM turns JOIN effects ON turn = id WHERE session = ?"
    targets = dict(db.execute(sql, (session,)))
    for row, target in zip(targets, redactor.redact_all([*targets.values()]), strict=True):
        if target != targets[row]:
            sql = "UPDATE OR REPLACE effects SET target = ?, seq = ? WHERE rowid = ?"
            db.execute(sql, (target, next_seq(db), row))
