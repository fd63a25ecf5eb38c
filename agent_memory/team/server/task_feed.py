"""The feed of changes to a space's tasks, from which members' machines keep their copies.

A task's row in `task_changes` is added here, and `work/notices.py` renumbers it at each change.
"""

from typing import Annotated

import orjson
from msgspec import Meta, Struct, field

from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Json, Scope
from agent_memory.work import notices, snapshot, tables
from agent_memory.work.identity import member_identity, without_label

PAGE_TASKS = 200
PAGE_BYTES = 1 << 20  # a page ends with the task that passes this

_ChangeNumber = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Cursors(Struct):
    """The number of the last change that a machine has, in each scope."""

    team: _ChangeNumber = 0
    private: _ChangeNumber = 0


class FeedRequest(Struct):
    """The part of every request about tasks that says how far the machine has read."""

    cursors: Cursors = field(default_factory=Cursors)
    member: str | None = None  # for whom it read
    receipt: str | None = None  # of its last withdrawal

    def cursor(self, scope: Scope, member: str) -> int:
        """Return the machine's last change. One that it read for another member does not count."""
        if self.member != member:
            return 0
        return self.cursors.team if scope == "team" else self.cursors.private


def publish(sql: Sql, id: str, member: str) -> None:
    """Add a member's task to the feed, so that machines hear of each change to it."""
    sql.run(
        """INSERT INTO task_changes VALUES (?, 0, ?, NULL)
           ON CONFLICT (task) DO UPDATE SET member = excluded.member, receipt = NULL""",
        id,
        member,
    )
    notices.changed(sql, id)


def creator_of(sql: Sql, id: str) -> str | None:
    """Return the member who created a task or handed it over, even if it has since gone."""
    rows = sql.rows("SELECT member FROM task_changes WHERE task = ?", id)
    return next((member for (member,) in rows), None)


def last_changes(sql: Sql, project: str | None, member: str) -> dict[str, int]:
    """Return the number of the last change to each of a member's tasks in a project, by id."""
    select = """SELECT id, number FROM tasks JOIN task_changes ON task = id
                WHERE project = ? AND member = ?"""
    return dict(sql.rows(select, project, member))


def set_receipt(sql: Sql, id: str, receipt: str) -> None:
    """Record which machine withdrew a task, so that the feed tells it to keep the task."""
    sql.run("UPDATE task_changes SET receipt = ? WHERE task = ?", receipt[:100], id)


def page(sql: Sql, since: int, member: str, receipt: str | None) -> Json:
    """Return the changes after number `since`. A task that has gone has a null `parcel`."""
    [(latest,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_changes")
    if since > latest:  # the server was restored from a backup
        since = 0
    rows = sql.rows(
        "SELECT task, number, member, receipt FROM task_changes WHERE number > ?"
        f" ORDER BY number LIMIT {PAGE_TASKS}",
        since,
    )
    changes: list[Json] = []
    until = since
    page_bytes = 0
    for id, number, creator, withdrawn_with in rows:
        change = {"id": id, "is_own": creator == member, "parcel": _record_for(sql, id, member)}
        changes.append(change | {"is_returned": bool(receipt) and withdrawn_with == receipt})
        until = number
        page_bytes += len(orjson.dumps(change))
        if page_bytes > PAGE_BYTES:
            break
    return {"since": since, "until": until, "more": until < latest, "tasks": changes}


def _record_for(sql: Sql, id: str, member: str) -> Json | None:
    """Return a task's record, with only the member's own known versions."""
    task = tables.by_id(sql, id)
    if not task:
        return None
    record = snapshot.transfer_record(sql, task)
    own = [
        each for each in record["ledger"] if without_label(each["owner"]) == member_identity(member)
    ]
    return record | {"ledger": own}
