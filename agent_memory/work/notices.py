"""Tells whatever keeps copies of tasks that one was changed, forgotten, redacted or removed.

Notices go through the database, in the writer's transaction, because a `forget` can be applied
while a store opens, when nothing could have registered a listener. They do nothing for a task
that nobody follows. `store/migrations/m012_task_views.py` has the triggers that receive them.
"""

from agent_memory.store.knowledge import Sql
from pipeline.text import digest


def changed(sql: Sql, task_id: str) -> None:
    """Move a task to the end of the change log, if it has an entry there.

    Numbers keep up with the clock, so that a restored backup does not give any out again.
    """
    now = sql.now()
    sql.run(
        """UPDATE task_changes SET number = (
               SELECT CASE WHEN max(number) < ? THEN ? ELSE max(number) + 1 END FROM task_changes)
           WHERE task = ?""",
        now,
        now,
        task_id,
    )


def forgotten(sql: Sql, task_id: str, id: str) -> None:
    """Announce that a task is about to be forgotten, or the event that `id` names as TASK/N."""
    _send(sql, kind="forgotten", task=task_id, id=id)


def redacted(sql: Sql, task_id: str, old: str, new: str) -> None:
    """Announce that one of a task's texts was redacted."""
    old_digest = str(digest(old))
    _send(sql, kind="redacted", task=task_id, old_text=old, old_digest=old_digest, new_text=new)


def removed(sql: Sql, task_id: str) -> None:
    """Announce that a task has left this store."""
    _send(sql, kind="removed", task=task_id)


def _send(sql: Sql, **columns: str) -> None:
    if sql.dialect == "sqlite":  # PostgreSQL never holds read-only tasks
        values = ", ".join("?" for _ in columns)
        insert = f"INSERT INTO task_notices ({', '.join(columns)}) VALUES ({values})"
        sql.run(insert, *columns.values())
