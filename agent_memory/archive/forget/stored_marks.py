"""Copies to the file of marks those that only the databases hold.

They come from an earlier version, from an import, or from another of a team member's machines.
"""

import sqlite3
from contextlib import closing

from agent_memory.core.home import Home
from agent_memory.store.knowledge import SqliteDatabase
from sinks.rows import FORGOTTEN, ForgetRule, hashed_project
from sinks.sqlite import forget, wrong_clock
from sinks.sqlite.database import connect
from sinks.sqlite.marks import MemoryMark, RemovalLog, RemovalRecord


def save_stored_marks(home: Home) -> None:
    """Append the marks that the file lacks. It exists afterwards, even if there are none."""
    marks = RemovalLog(home.folder)
    records, _ = marks.read()
    record = RemovalRecord()
    if home.history.exists():
        saved = (rule for each in records for rule in (*each.rules, *each.later))
        with closing(connect(home.history)) as db:
            record = _of_history(db, set(wrong_clock.corrected(saved, records)))
    with closing(SqliteDatabase(home.knowledge)) as knowledge, knowledge.reading() as sql:
        known = {memory.id for each in records for memory in each.memories}
        rows = sql.rows("SELECT id, digest FROM memory_forgotten")
    memories = [MemoryMark(id, digest) for id, digest in rows if id not in known]
    record = record._replace(knowledge=[memory.id for memory in memories], memories=memories)
    if any(record):
        marks.append(record)
    elif not marks.path.exists():
        marks.append()


def _of_history(db: sqlite3.Connection, saved: set[ForgetRule]) -> RemovalRecord:
    """A mark that has left stored turns alone, as an imported one does, goes on doing so."""
    stored = (
        rule._replace(project=rule.project and hashed_project(rule.project))
        for rule in forget.remembered(db)
    )
    if not (new := [rule for rule in dict.fromkeys(stored) if rule not in saved]):
        return RemovalRecord()
    sql = f"""SELECT key FROM turns
              WHERE NOT flags & {FORGOTTEN} AND key IN (SELECT key FROM forgotten)"""
    kept = {key for (key,) in db.execute(sql)}
    rules, later = [], []
    for rule in new:
        if rule.is_whole_session or (rule.key is not None and rule.key not in kept):
            rules.append(rule)
        else:
            later.append(rule)  # each turn that a range removed has a rule of its own
    return RemovalRecord(rules, later)
