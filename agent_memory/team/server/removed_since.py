"""Says whether a space has lost any memory, anchor or task since some moment."""

from typing import NamedTuple

from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql


class KnowledgeMark(NamedTuple):
    """The numbers of a space's last changes at one moment."""

    seq: int  # in the change log
    task_change: int


def knowledge_mark(sql: Sql) -> KnowledgeMark:
    """Return the mark of the present."""
    [(task_change,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_changes")
    return KnowledgeMark(change_log.last_seq(sql), task_change)


def has_lost_knowledge(sql: Sql, mark: KnowledgeMark) -> bool:
    """Return whether anything that has changed since the mark has been removed, or lost a part.

    The part may have gone earlier, which costs an open page one needless reload.
    """
    memories = """SELECT 1 FROM knowledge_changes AS changes WHERE seq > ? AND (
                      EXISTS (SELECT 1 FROM knowledge_removals WHERE id = changes.id)
                      OR EXISTS (SELECT 1 FROM memory_stamps
                                 WHERE memory = changes.id AND fate != 'earlier'))"""
    tasks = """SELECT 1 FROM task_changes AS changes WHERE number > ? AND (
                   NOT EXISTS (SELECT 1 FROM tasks WHERE id = changes.task)
                   OR EXISTS (SELECT 1 FROM task_events
                              WHERE task = changes.task AND details LIKE ?))"""
    return bool(sql.rows(memories, mark.seq) or sql.rows(tasks, mark.task_change, '%"forgotten":%'))
