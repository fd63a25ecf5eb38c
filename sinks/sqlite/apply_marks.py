"""Brings history up to date with the file of marks. Each function needs a writing transaction."""

import sqlite3
from collections.abc import Sequence

from sinks.rows import ForgetRule
from sinks.sqlite import forget, memory_calls, text_scan, wrong_clock
from sinks.sqlite.marks import MemoryMark, RemovalLog, RemovalRecord, applied, note_applied


def catch_up(db: sqlite3.Connection, marks: RemovalLog) -> None:
    """Apply the records that this database has not yet applied."""
    if not marks.are_ahead_of(db):
        return
    records, size = marks.read(applied(db))
    for wrong, true in (pair for record in records for pair in record.ends):
        wrong_clock.correct_stored(db, wrong, true)
    rules = wrong_clock.corrected((rule for each in records for rule in each.rules), records)
    later = wrong_clock.corrected((rule for each in records for rule in each.later), records)
    rules += _calls_that_wrote(db, [memory for each in records for memory in each.memories])
    if rules and forget.forget(db, rules):
        marks.note_scrub_due()
    if later:
        forget.remember(db, later)
    note_applied(db, size)


def correct_ends(db: sqlite3.Connection, marks: RemovalLog, now: int) -> None:
    """Record and apply the true ends of ranges that were forgotten by a clock which was ahead."""
    if ends := wrong_clock.wrong_ends(db, marks.read()[0], now):
        marks.append(RemovalRecord(ends=list(ends.items())))
        catch_up(db, marks)


def _calls_that_wrote(db: sqlite3.Connection, memories: Sequence[MemoryMark]) -> list[ForgetRule]:
    """The records name those that were stored when they were made. These are any others."""
    if not any(memory.paths for memory in memories):
        return []
    return [
        rule
        for session, turn, write in text_scan.memory_writes(db)
        if any(memory_calls.wrote(write, each, session.project, turn.at) for each in memories)
        for rule in forget.turn_rules(turn)
    ]
