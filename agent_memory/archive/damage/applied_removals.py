"""Tells a salvaged database which removals the damaged one had applied, and restores their marks.

Applying those again would lose what has come to match them since, such as a new anchor on the same
code, or the sessions of a folder that has joined a forgotten project.
"""

import sqlite3
from collections.abc import Callable

from agent_memory.memory.archive import is_forgotten, mark_forgotten
from agent_memory.store.knowledge import SqliteSql
from pipeline.clock import now
from sinks.sqlite.database import transaction
from sinks.sqlite.removal import forget, wrong_clock
from sinks.sqlite.removal.removal_log import RemovalLog, RemovalRecord, note_applied
from sinks.sqlite.repair.pages import Pages


def restore_in_history(pages: Pages, db: sqlite3.Connection) -> None:
    """Note what the damaged history had applied, and store any of those rules that were lost."""
    stored = set(forget.stored_rules(db))

    def has_left_trace(record: RemovalRecord) -> bool:
        rules = set(filter(forget.is_portable, (*record.rules, *record.later)))
        return bool(rules) and rules <= stored

    with transaction(db):
        if records := _note_applied_records(pages, db, has_left_trace):
            rules = (rule for record in records for rule in (*record.rules, *record.later))
            forget.store_rules(db, wrong_clock.correct_rules(rules, records))


def restore_in_knowledge(pages: Pages, db: sqlite3.Connection) -> None:
    """Note what the damaged knowledge had applied, and mark its forgotten memories again."""
    sql = SqliteSql(db, now)
    anchored_at: dict[str, int] = dict(sql.rows("SELECT id, at FROM anchors"))

    def has_left_trace(record: RemovalRecord) -> bool:
        if any(anchored_at.get(id, 0) > record.at for id in record.knowledge):
            return True
        return bool(record.memories) and all(is_forgotten(sql, m.id) for m in record.memories)

    with transaction(db):
        for record in _note_applied_records(pages, db, has_left_trace):
            for memory in record.memories:
                mark_forgotten(sql, memory.id, memory.digest)


def _note_applied_records(
    pages: Pages, db: sqlite3.Connection, has_left_trace: Callable[[RemovalRecord], bool]
) -> list[RemovalRecord]:
    """Note in `db` how much of the log the damaged database had applied, and return those records.

    If its header is lost, that is up to the last record that has left a trace in the rows, since
    they are applied in order. While a removal is unfinished, no trace is trusted.
    """
    log = RemovalLog(pages.path.parent)
    records = log.records_by_end()
    size = pages.application_id
    if size is None:
        ends = (end for end, record in records.items() if has_left_trace(record))
        size = 0 if log.scrub_due.exists() else max(ends, default=0)
    note_applied(db, size)
    return [record for end, record in records.items() if end <= size]
