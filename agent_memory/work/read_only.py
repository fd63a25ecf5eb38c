"""Read-only tasks, which this store holds for reading while another store decides their state."""

from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.work.model import Task

# A condition on `tasks` that leaves out the read-only tasks that other people created.
NOT_ANOTHERS = "id NOT IN (SELECT task FROM read_only_tasks WHERE is_own = 0)"


class Ownership(NamedTuple):
    """How the owner of this store relates to a read-only task."""

    is_own: bool  # they created it
    person: str | None  # their name in its events


def contains(sql: Sql, id: str) -> bool:
    """Return whether the task with this id is read-only."""
    return bool(sql.rows("SELECT 1 FROM read_only_tasks WHERE task = ?", id))


def ownerships(sql: Sql) -> dict[str, Ownership]:
    """Return the ownership of every read-only task, by id."""
    rows = sql.rows("SELECT task, is_own, person FROM read_only_tasks")
    return {id: Ownership(bool(is_own), person) for id, is_own, person in rows}


def refuse_write(sql: Sql, task: Task) -> None:
    """Raise if the task is read-only. This is the default guard of `Work`."""
    if contains(sql, task.id):
        raise UserError(f"{task.id} is read-only here, so nothing was changed.", "forbidden")
