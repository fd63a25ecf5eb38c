"""Applies the removal log to history. Each function must run in a write transaction."""

import sqlite3
from collections.abc import Sequence

from sinks.rows import ForgetRule
from sinks.sqlite.removal import forget, memory_calls, text_scan, wrong_clock
from sinks.sqlite.removal.removal_log import (
    MemoryMark,
    RemovalLog,
    RemovalRecord,
    applied_size,
    note_applied,
)


def catch_up(db: sqlite3.Connection, log: RemovalLog) -> None:
    """Apply the records that this database has not yet applied."""
    if not log.is_ahead_of(db):
        return
    records, size = log.read(offset=applied_size(db))
    for wrong_end, true_end in (pair for record in records for pair in record.ends):
        wrong_clock.correct_stored(db, wrong_end, true_end)
    rules = wrong_clock.correct_rules((rule for each in records for rule in each.rules), records)
    later = wrong_clock.correct_rules((rule for each in records for rule in each.later), records)
    rules += _calls_that_wrote(db, [memory for each in records for memory in each.memories])
    if rules and forget.forget(db, rules):
        log.note_scrub_due()
    if later:
        forget.store_rules(db, later)
    note_applied(db, size)


def correct_ends(db: sqlite3.Connection, log: RemovalLog, now: int) -> None:
    """Record and apply the true ends of ranges that were forgotten by a clock which was ahead."""
    records, _ = log.read()
    if ends := wrong_clock.wrong_ends(db, records, now):
        log.append(RemovalRecord(ends=list(ends.items())))
        catch_up(db, log)


def _calls_that_wrote(db: sqlite3.Connection, memories: Sequence[MemoryMark]) -> list[ForgetRule]:
    """Return rules for the stored calls that wrote these forgotten memories.

    A record already names the calls that were stored when it was made, so this finds any others.
    """
    if not any(memory.paths for memory in memories):
        return []
    return [
        rule
        for session, turn, write in text_scan.memory_writes(db)
        if any(memory_calls.wrote(write, each, session.project, turn.at) for each in memories)
        for rule in forget.turn_rules(turn)
    ]
