"""A team server's record of each removed memory and anchor: who removed it, and why."""

from typing import NamedTuple

from agent_memory.store.change_log import Removal
from agent_memory.store.knowledge import Sql


class Tombstone(NamedTuple):
    """The member who removed a thing, and the reason."""

    member: str
    how: Removal


def add(sql: Sql, id: str, member: str, how: Removal) -> None:
    """Record a removal, in place of any earlier one of the same id."""
    insert = """INSERT INTO knowledge_removals VALUES (?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET member = excluded.member, how = excluded.how"""
    sql.run(insert, id, member, how)


def get(sql: Sql, id: str) -> Tombstone | None:
    """Return the record of a thing's removal, if it was removed."""
    rows = sql.rows("SELECT member, how FROM knowledge_removals WHERE id = ?", id)
    return Tombstone(*rows[0]) if rows else None


def clear(sql: Sql, id: str) -> None:
    """Delete the record of a removal, for a thing that has been shared again."""
    sql.run("DELETE FROM knowledge_removals WHERE id = ?", id)
