"""A machine's copies of shared tasks. They are in work's own tables, where they are read-only.

A task becomes a copy before it is sent, and stops being one only when the server has said that it
does not have it. So whatever is interrupted, its lease is never in two places.

`work/snapshot.py` is imported lazily: it is slow to load, and most hooks find nothing to move.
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

# Conditions on `tasks`.
IS_COPY = "id IN (SELECT task FROM task_copies)"
IS_LOCAL = "id NOT IN (SELECT task FROM task_copies)"

# The states of a copy.
OUTBOUND = "leaving"  # the server may not have it yet
ON_SERVER = "held"
UNCONFIRMED = "in_doubt"  # it was on a server that has since been replaced, or restored


class Location(NamedTuple):
    """Where a shared task lives on the server."""

    scope: str
    project: str  # as the server knows it


class FeedPosition(NamedTuple):
    """How far this machine has read the server's feed of changes to tasks."""

    server: str
    member: str
    receipt: str  # of the last withdrawal
    cursors: dict[str, int]  # the number of the last change, for each scope

    @classmethod
    def load(cls, sql: Sql) -> "FeedPosition":
        rows = sql.rows("SELECT server, member, receipt, cursors FROM task_source")
        server, member, receipt, cursors = rows[0] if rows else ("", "", "", "{}")
        return cls(server, member, receipt, json.loads(cursors))

    def save(self, sql: Sql) -> None:
        row = (self.server, self.member, self.receipt, json.dumps(self.cursors))
        sql.run("DELETE FROM task_source")
        sql.run("INSERT INTO task_source VALUES (?, ?, ?, ?)", *row)


def location_of(sql: Sql, id: str) -> Location | None:
    """Return where a task lives on the server, or None if it is this machine's own."""
    rows = sql.rows("SELECT scope, shared_as FROM task_copies WHERE task = ?", id)
    return Location._make(rows[0]) if rows else None


def location_of_project(sql: Sql, project: str | None) -> Location | None:
    """Return where a project's shared tasks live, or None if this machine has no copy of any."""
    tasks = tables.select(sql, f"project = ? AND {IS_COPY} LIMIT 1", project)
    return location_of(sql, tasks[0].id) if tasks else None


def local_tasks(sql: Sql, share: Share) -> list[Task]:
    """Return the tasks of a shared project that are still this machine's to change."""
    return tables.select(sql, f"project = ? AND {IS_LOCAL}", share.project)


def select(sql: Sql, condition: str, *parameters: object) -> list[Task]:
    """Return the copies whose row in `task_copies` meets a condition, oldest first."""
    among = f"id IN (SELECT task FROM task_copies WHERE {condition})"
    return tables.select(sql, f"{among} ORDER BY created_at, id", *parameters)


def transfer_record(sql: Sql, task: Task) -> Json:
    """Return a task as it is sent to the server."""
    from agent_memory.work import snapshot

    return snapshot.transfer_record(sql, task)


def mark_outbound(sql: Sql, task: Task, share: Share, to_server: Renaming) -> None:
    """Make a local task a copy that has yet to be sent."""
    _rename(sql, task, to_server)
    _save_row(sql, task.id, Location(share.scope, share.project), is_own=True, state=OUTBOUND)


def reclaim(sql: Sql, task: Task, to_local: Renaming) -> None:
    """Make a copy a local task again."""
    _rename(sql, task, to_local)
    sql.run("DELETE FROM task_copies WHERE task = ?", task.id)


def start_over(sql: Sql, scope: str) -> None:
    """Drop a scope's copies of teammates' tasks, ready to read its feed from the start.

    The member's own stay, and are sent again if the server turns out to lack them.
    """
    for task in select(sql, "scope = ? AND is_own = 0", scope):
        tables.remove(sql, task.id)
    _change_state(sql, scope, ON_SERVER, UNCONFIRMED)


def apply_page(sql: Sql, scope: str, page: Json, to_local: Renaming) -> None:
    """Apply one page of the server's feed to the copies."""
    for change in page["tasks"]:
        task = tables.by_id(sql, change["id"])
        rows = sql.rows("SELECT state, scope FROM task_copies WHERE task = ?", change["id"])
        state, copy_scope = rows[0] if rows else (None, None)
        if change["parcel"]:
            _update(sql, scope, change, None if state == ON_SERVER else task, to_local)
        # A task that has left another scope than its copy's has only moved.
        elif task and state in (ON_SERVER, UNCONFIRMED) and copy_scope == scope:
            if change["is_returned"]:
                reclaim(sql, task, to_local)
            else:
                tables.remove(sql, task.id)
    if not page["more"]:
        _change_state(sql, scope, UNCONFIRMED, OUTBOUND)


def _update(sql: Sql, scope: str, change: Json, unsent: Task | None, to_local: Renaming) -> None:
    """Store the server's version of a task. Changes that only `unsent` has are kept too."""
    from agent_memory.work.snapshot import TaskSnapshot, TaskTransfer, merge
    from pipeline.errors import BadRecordError

    try:
        theirs = TaskTransfer.from_json(change["parcel"])
    except (UserError, BadRecordError):  # one that cannot be read must not hold up all after it
        return
    ours = TaskSnapshot.load(sql, unsent) if unsent else None
    if ours is None or not ours.adds_to(theirs.snapshot):
        theirs.save(sql)
        location = Location(scope, theirs.snapshot.task.project)
        _save_row(sql, change["id"], location, is_own=change["is_own"], state=ON_SERVER)
    elif change["is_own"] and theirs.snapshot.adds_to(ours):
        # Both have changes. Keep the server's here too, or an unshare would remove their only copy.
        if not location_of(sql, change["id"]):
            theirs = theirs.rename(to_local)
        theirs.snapshot.task.project = ours.task.project
        merge(ours, theirs.snapshot).save(sql)


def _rename(sql: Sql, task: Task, renaming: Renaming) -> None:
    from agent_memory.work.snapshot import TaskTransfer

    TaskTransfer.load(sql, task).rename(renaming).save(sql)


def _save_row(sql: Sql, id: str, location: Location, *, is_own: bool, state: str) -> None:
    row = (id, location.scope, location.project, int(is_own), state)
    sql.run("DELETE FROM task_copies WHERE task = ?", id)
    sql.run("INSERT INTO task_copies VALUES (?, ?, ?, ?, ?)", *row)


def _change_state(sql: Sql, scope: str, old: str, new: str) -> None:
    sql.run("UPDATE task_copies SET state = ? WHERE scope = ? AND state = ?", new, scope, old)
