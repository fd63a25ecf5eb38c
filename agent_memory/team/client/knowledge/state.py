"""What this machine knows of the server's copies. It is in knowledge.db, so a backup keeps step."""

import json
from typing import NamedTuple

from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Scope


class Entry(NamedTuple):
    """The migration describes each field, here and below."""

    id: str
    scope: Scope
    project: str
    confirmed: int = 0
    unsent: int = 1
    removal: str | None = None


class Cursor(NamedTuple):
    seq: int = 0
    mark: str = ""
    shared: tuple[str, ...] = ()
    needs_scrub: int = 0


def entries(sql: Sql, where: str, *parameters: object) -> list[Entry]:
    return list(map(Entry._make, sql.rows(f"SELECT * FROM team_copies WHERE {where}", *parameters)))


def entry(sql: Sql, id: str) -> Entry | None:
    return next(iter(entries(sql, "id = ?", id)), None)


def save(sql: Sql, entry: Entry) -> None:
    drop(sql, entry.id)
    sql.run("INSERT INTO team_copies VALUES (?, ?, ?, ?, ?, ?)", *entry)


def confirm(sql: Sql, id: str, scope: Scope, project: str, is_ahead: bool) -> None:
    """The server has shown it. `is_ahead` is whether this machine has something to add."""
    save(sql, Entry(id, scope, project, 1, int(is_ahead)))


def settle(sql: Sql, sent: Entry) -> None:
    """Unless it has changed again."""
    sql.run("UPDATE team_copies SET unsent = 0 WHERE id = ? AND unsent = ?", sent.id, sent.unsent)


def drop(sql: Sql, id: str) -> None:
    sql.run("DELETE FROM team_copies WHERE id = ?", id)


def drop_never_arrived(sql: Sql, scope: Scope, project: str) -> None:
    """Drop the entries of one's own things that were never stored, so another share sends them."""
    sql.run(
        """DELETE FROM team_copies
           WHERE scope = ? AND project = ? AND confirmed = 0 AND removal IS NULL AND id IN (
               SELECT id FROM memories WHERE owner IS NULL
               UNION SELECT id FROM anchors WHERE owner IS NULL)""",
        *(scope, project),
    )


def cursor(sql: Sql, scope: Scope) -> Cursor:
    for _, seq, mark, shared, needs_scrub in sql.rows(
        "SELECT * FROM team_cursors WHERE scope = ?", scope
    ):
        return Cursor(seq, mark, tuple(json.loads(shared)), needs_scrub)
    return Cursor()


def save_cursor(sql: Sql, scope: Scope, cursor: Cursor) -> None:
    sql.run("DELETE FROM team_cursors WHERE scope = ?", scope)
    row = scope, cursor.seq, cursor.mark, json.dumps(cursor.shared), cursor.needs_scrub
    sql.run("INSERT INTO team_cursors VALUES (?, ?, ?, ?, ?)", *row)
