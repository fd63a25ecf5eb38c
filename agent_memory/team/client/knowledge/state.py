"""This machine's record of what the server has, and of how far it has pulled.

It is kept in knowledge.db, so that a backup restores it together with the memories.
"""

import json
from typing import NamedTuple

from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Scope


class CopyState(NamedTuple):
    """A memory or an anchor that the server has, or may have."""

    id: str
    scope: Scope
    project: str  # the project that it has on the server
    confirmed: int = 0  # whether the server has shown that it has it
    unsent: int = 1  # the last change that the server lacks, or 0; a trigger sets it
    removal: str | None = None  # moved or forgotten, until the server has been told


class Cursor(NamedTuple):
    """The last of a space's changes that this machine has pulled."""

    seq: int = 0
    mark: str = ""  # of that change, to notice a server that was restored from a backup
    shared: tuple[str, ...] = ()  # the projects that the server takes from this member
    needs_scrub: int = 0  # whether erased text may still be in the database file


def select(sql: Sql, where: str, *parameters: object) -> list[CopyState]:
    """Return the states that satisfy a SQL condition."""
    return list(
        map(CopyState._make, sql.rows(f"SELECT * FROM team_copies WHERE {where}", *parameters))
    )


def get(sql: Sql, id: str) -> CopyState | None:
    """Return the state of a thing's copy, or None if it has never been shared."""
    return next(iter(select(sql, "id = ?", id)), None)


def save(sql: Sql, entry: CopyState) -> None:
    """Store a copy's state, in place of any earlier one."""
    drop(sql, entry.id)
    sql.run("INSERT INTO team_copies VALUES (?, ?, ?, ?, ?, ?)", *entry)


def confirm(sql: Sql, id: str, scope: Scope, project: str, is_ahead: bool) -> None:
    """Record that the server has a thing. `is_ahead` says that this machine has more to send."""
    save(sql, CopyState(id, scope, project, confirmed=1, unsent=int(is_ahead)))


def mark_sent(sql: Sql, sent: CopyState) -> None:
    """Record that a thing was sent, unless it has changed again since."""
    sql.run("UPDATE team_copies SET unsent = 0 WHERE id = ? AND unsent = ?", sent.id, sent.unsent)


def drop(sql: Sql, id: str) -> None:
    """Stop tracking a thing's copy."""
    sql.run("DELETE FROM team_copies WHERE id = ?", id)


def drop_never_arrived(sql: Sql, scope: Scope, project: str) -> None:
    """Stop tracking our items that never reached the server, so that a later share sends them."""
    sql.run(
        """DELETE FROM team_copies
           WHERE scope = ? AND project = ? AND confirmed = 0 AND removal IS NULL AND id IN (
               SELECT id FROM memories WHERE owner IS NULL
               UNION SELECT id FROM anchors WHERE owner IS NULL)""",
        scope,
        project,
    )


def cursor(sql: Sql, scope: Scope) -> Cursor:
    """Return a space's cursor, which is at the start if nothing has been pulled."""
    query = "SELECT seq, mark, shared, needs_scrub FROM team_cursors WHERE scope = ?"
    for seq, mark, shared, needs_scrub in sql.rows(query, scope):
        return Cursor(seq, mark, tuple(json.loads(shared)), needs_scrub)
    return Cursor()


def save_cursor(sql: Sql, scope: Scope, cursor: Cursor) -> None:
    """Store a space's cursor."""
    sql.run("DELETE FROM team_cursors WHERE scope = ?", scope)
    row = scope, cursor.seq, cursor.mark, json.dumps(cursor.shared), cursor.needs_scrub
    sql.run("INSERT INTO team_cursors VALUES (?, ?, ?, ?, ?)", *row)
