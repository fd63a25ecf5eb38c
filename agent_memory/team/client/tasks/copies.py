"""A machine's copies of shared tasks. They are in work's own tables, where only reads use them.

A task becomes a copy before it is sent, and stops being one only when the server has said that it
does not have it. So whatever is interrupted, its lease is never in two places.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import Json
from agent_memory.work import tables
from agent_memory.work.model import Task

Renaming = Callable[[str], str]  # of identities

LEAVING = "leaving"  # the server may not have it yet
HELD = "held"
IN_DOUBT = "in_doubt"  # held by a server that has since been replaced, or restored from a backup


class FeedPosition(NamedTuple):
    server: str
    member: str
    receipt: str  # of the last withdrawal
    cursors: dict[str, int]

    @classmethod
    def load(cls, sql: Sql) -> "FeedPosition":
        rows = sql.rows("SELECT server, member, receipt, cursors FROM task_source")
        server, member, receipt, cursors = rows[0] if rows else ("", "", "", "{}")
        return cls(server, member, receipt, json.loads(cursors))

    def save(self, sql: Sql) -> None:
        sql.run("DELETE FROM task_source")
        sql.run("INSERT INTO task_source VALUES (?, ?, ?, ?)", *self[:3], json.dumps(self.cursors))


def unsent(sql: Sql, share: Share) -> list[Task]:
    """The project's tasks that are still this machine's."""
    return tables.select(sql, f"project = ? AND id NOT {tables.AMONG_COPIES}", share.project)


def where(sql: Sql, condition: str, *parameters: object) -> list[Task]:
    """The copies whose row in `task_copies` fits."""
    among = f"id IN (SELECT task FROM task_copies WHERE {condition})"
    return tables.select(sql, f"{among} ORDER BY created_at, id", *parameters)


def let_go(sql: Sql, task: Task, share: Share, outward: Renaming) -> None:
    _rename(sql, task, outward)
    _mark(sql, task.id, share.scope, share.project, True, LEAVING)


def packed(sql: Sql, task: Task) -> Json:
    from agent_memory.work import snapshot  # slow to load, and most hooks find nothing to move

    return snapshot.packed(sql, task)


def take_back(sql: Sql, task: Task, inward: Renaming) -> None:
    _rename(sql, task, inward)
    sql.run("DELETE FROM task_copies WHERE task = ?", task.id)


def start_over(sql: Sql, scope: str) -> None:
    """The member's own stay, and are sent again if the server turns out to lack them."""
    for task in where(sql, "scope = ? AND is_own = 0", scope):
        tables.remove(sql, task.id)
    _turn(sql, scope, HELD, IN_DOUBT)


def follow(sql: Sql, scope: str, page: Json, inward: Renaming) -> None:
    for change in page["tasks"]:
        task = tables.by_id(sql, change["id"])
        found = sql.rows("SELECT state, scope FROM task_copies WHERE task = ?", change["id"])
        state, kept_in = found[0] if found else (None, None)
        if change["parcel"]:
            _update(sql, scope, change, None if state == HELD else task, inward)
        elif task and state in (HELD, IN_DOUBT) and kept_in == scope:  # or it has only moved
            take_back(sql, task, inward) if change["is_returned"] else tables.remove(sql, task.id)
    if not page["more"]:
        _turn(sql, scope, IN_DOUBT, LEAVING)


def _update(sql: Sql, scope: str, change: Json, ours: Task | None, inward: Renaming) -> None:
    """Store the server's copy. If ours has changes that the server lacks, those are kept too."""
    from agent_memory.work.snapshot import Parcel, united
    from pipeline.errors import BadRecordError

    try:
        theirs = Parcel.parsed(change["parcel"])
    except (UserError, BadRecordError):  # one that cannot be read must not hold up all after it
        return
    held = Parcel.load(sql, ours) if ours else None
    if not (held and held.adds_to(theirs.whole)):
        theirs.save(sql)
        _mark(sql, change["id"], scope, theirs.whole.task.project, change["is_own"], HELD)
    elif change["is_own"] and theirs.adds_to(held.whole):  # an unshare would remove the only copy
        if not tables.copies(sql, [change["id"]]):
            theirs = theirs.renamed(inward)
        theirs.whole.task.project = held.whole.task.project
        united(held.whole, theirs.whole).save(sql)


def _rename(sql: Sql, task: Task, renaming: Renaming) -> None:
    from agent_memory.work.snapshot import Parcel

    Parcel.load(sql, task).renamed(renaming).save(sql)


def _mark(sql: Sql, id: str, scope: str, project: str, is_own: bool, state: str) -> None:
    sql.run("DELETE FROM task_copies WHERE task = ?", id)
    sql.run(
        "INSERT INTO task_copies VALUES (?, ?, ?, ?, ?)", id, scope, project, int(is_own), state
    )


def _turn(sql: Sql, scope: str, old: str, new: str) -> None:
    sql.run("UPDATE task_copies SET state = ? WHERE scope = ? AND state = ?", new, scope, old)
