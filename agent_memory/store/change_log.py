"""The sequence of changes to memories and anchors, which a team server and its machines follow."""

import os
from typing import Literal

from agent_memory.store.knowledge import Sql

Removal = Literal["withdrawn", "moved", "forgotten"]


def last(sql: Sql) -> int:
    return int(sql.rows("SELECT coalesce(max(seq), 0) FROM knowledge_changes")[0][0])


def note(sql: Sql, id: str) -> None:
    seq = last(sql) + 1
    sql.run("INSERT INTO knowledge_changes VALUES (?, ?, ?)", seq, id, os.urandom(6).hex())
    sql.run("UPDATE team_copies SET unsent = ? WHERE id = ?", seq, id)


def note_removal(sql: Sql, id: str, how: Removal, member: str | None = None) -> None:
    """A machine has to tell its server, and a server has to tell which member it was."""
    sql.run("UPDATE team_copies SET removal = ? WHERE id = ?", how, id)
    if member:
        sql.run(
            """INSERT INTO knowledge_removals VALUES (?, ?, ?)
               ON CONFLICT (id) DO UPDATE SET member = excluded.member, how = excluded.how""",
            *(id, member, how),
        )


def has_copy(sql: Sql, id: str) -> bool:
    """Whether this machine's team server has it, or may have."""
    return bool(sql.rows("SELECT 1 FROM team_copies WHERE id = ?", id))
