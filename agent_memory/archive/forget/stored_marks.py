"""Copies to the removal log the marks of forgotten text that only the databases hold.

Such marks come from an earlier version, from an import, or from a team member's other machine.
"""

import sqlite3
from contextlib import closing

from agent_memory.core.home import Home
from agent_memory.store.knowledge import SqliteDatabase
from sinks.rows import FORGOTTEN, ForgetRule, hashed_project
from sinks.sqlite.database import connect
from sinks.sqlite.removal import forget, wrong_clock
from sinks.sqlite.removal.removal_log import MemoryMark, RemovalLog, RemovalRecord


def save_stored_marks(home: Home) -> None:
    """Append the marks that the removal log lacks. The log exists afterwards, even if empty."""
    removal_log = RemovalLog(home.folder)
    logged, _ = removal_log.read()
    record = RemovalRecord()
    if home.history.exists():
        logged_rules = (rule for each in logged for rule in (*each.rules, *each.later))
        with closing(connect(home.history)) as db:
            record = _unlogged_rules(db, set(wrong_clock.correct_rules(logged_rules, logged)))
    with closing(SqliteDatabase(home.knowledge)) as knowledge, knowledge.reading() as sql:
        rows = sql.rows("SELECT id, digest FROM memory_forgotten")
    logged_memories = {memory.id for each in logged for memory in each.memories}
    memories = [MemoryMark(id, digest) for id, digest in rows if id not in logged_memories]
    record = record._replace(knowledge=[memory.id for memory in memories], memories=memories)
    if any(record):
        removal_log.append(record)
    elif not removal_log.path.exists():
        removal_log.append()


def _unlogged_rules(db: sqlite3.Connection, logged: set[ForgetRule]) -> RemovalRecord:
    """Return a record of the rules that history has and the log lacks.

    A rule that has left stored turns alone, as an imported one does, goes on doing so.
    """
    stored = (
        rule._replace(project=rule.project and hashed_project(rule.project))
        for rule in forget.stored_rules(db)
    )
    unlogged = [rule for rule in dict.fromkeys(stored) if rule not in logged]
    if not unlogged:
        return RemovalRecord()
    sql = f"""SELECT key FROM turns
              WHERE NOT flags & {FORGOTTEN} AND key IN (SELECT key FROM forgotten)"""
    kept = {key for (key,) in db.execute(sql)}
    rules = []
    later = []
    for rule in unlogged:
        if rule.is_whole_session or (rule.key is not None and rule.key not in kept):
            rules.append(rule)
        else:
            later.append(rule)  # each turn that a range removed has a rule of its own
    return RemovalRecord(rules=rules, later=later)
