"""Accepts the tasks that a member hands over, and gives back those that they withdraw.

Either request can safely be repeated.
"""

import json
from collections.abc import Collection
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_memory.core.config import MAX_LEASE_SECONDS
from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Database, Sql
from agent_memory.team.protocol import MAX_TASK_BYTES, Json
from agent_memory.team.server import task_feed
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.permissions import not_shared, writing_without_share
from agent_memory.team.server.shares import shared_by_caller
from agent_memory.work import plans, tables
from agent_memory.work.actions import MAX_ITEMS, MAX_TEXT
from agent_memory.work.identity import member_identity, without_label
from agent_memory.work.model import OPEN, Task
from agent_memory.work.records import NonEmpty
from agent_memory.work.snapshot import TaskSnapshot, TaskTransfer, change_key, merge
from agent_memory.work.texts import map_texts, normalize
from pipeline.errors import BadRecordError
from pipeline.records import Timestamp, parse
from pipeline.redaction import Redactor

MAX_TASKS = 100  # in one hand-over
_MAX_TEXT = 4 * MAX_TEXT  # redaction can lengthen a text
_MAX_DEPTH = 8
_MAX_COUNT = 2**29  # leaves a version or an epoch room to rise

_ShortList = Annotated[list[Any], Meta(max_length=MAX_ITEMS)]


class HandOverRequest(Struct):
    """Tasks for the server to take. Each is parsed alone, so that a bad one holds up no other."""

    now: Timestamp  # on the machine's clock
    tasks: list[dict[str, Any]] | None = None


class WithdrawRequest(Struct):
    """A request to take the member's tasks in a project off the server."""

    receipt: NonEmpty
    project: str | None = None


class _Identified(Struct):
    """The id under which a task's refusal is reported."""

    id: NonEmpty


class _ListLimits(Struct):
    """The limits on a handed-over task's lists, which an import does not have."""

    steps: _ShortList | None = None
    blockers: _ShortList | None = None
    depends_on: _ShortList | None = None


def accept_tasks(call: MemberRequest) -> Json:
    """Store each task in a transaction of its own, and return why any was refused, by id."""
    request = parse(call.request, HandOverRequest)
    records = request.tasks or []
    if len(records) > MAX_TASKS:
        raise UserError(f"At most {MAX_TASKS} tasks are taken at once.", "too_large")
    ids = [each.id for each in parse(records, list[_Identified])]
    member = call.member.name
    authorship = Authorship(call.backend.accounts, member)
    refused = {}
    with call.store(call.scope) as store:
        redactor = Redactor(store.config.privacy.patterns)
        for id, record in zip(ids, records, strict=True):
            try:
                transfer = _parse_transfer(record, member, redactor)
                transfer = transfer._replace(snapshot=authorship.with_authors(transfer.snapshot))
                with store.knowledge.writing() as sql:
                    if not _announce_if_stored(store.knowledge, transfer.snapshot):
                        # Within the write, so that nothing slips in behind an unshare.
                        shared = shared_by_caller(call, call.scope)
                        _store(sql, transfer, member, shared, sent_at=request.now)
            except (UserError, BadRecordError) as error:
                code = error.code if isinstance(error, UserError) else "malformed"
                refused[id] = {"code": code, "message": str(error)}
    return {"refused": refused}


def withdraw(call: MemberRequest) -> Json:
    """Remove the member's tasks in a project, but for those that teammates need.

    Nothing goes until the machine has each task as it is now. The receipt then tells it, through
    the feed, that they are its own again.
    """
    request = parse(call.request, WithdrawRequest)
    member = call.member.name
    cursor = parse(call.request, task_feed.FeedRequest).cursor(call.scope, member)
    with call.store(call.scope) as store, writing_without_share(store.knowledge) as sql:
        last_changes = task_feed.last_changes(sql, request.project, member)
        ids = last_changes.keys() - _needed_by_teammates(sql, request.project, last_changes, member)
        if any(last_changes[id] > cursor for id in ids):
            return {"withdrawn": None}
        tasks = filter(None, (tables.by_id(sql, id) for id in ids))
        authorship = Authorship(call.backend.accounts, member)
        authorship.record_tasks(TaskSnapshot.load(sql, task) for task in tasks)
        for id in ids:
            tables.remove(sql, id)
            task_feed.set_receipt(sql, id, request.receipt)
    call.backend.scrub_knowledge(call.space(call.scope))
    return {"withdrawn": len(ids)}


def _parse_transfer(record: Json, member: str, redactor: Redactor) -> TaskTransfer:
    """Parse, limit and redact a task. Every identity in it becomes a label under the member."""

    def sanitize(text: str) -> str:
        if len(text) > _MAX_TEXT:
            raise BadRecordError(f"a text is longer than {_MAX_TEXT:,} characters")
        return redactor.redact(normalize(text))

    def as_label(name: str) -> str:
        person, _, label = name.partition("/")
        return member_identity(member, label if person == member_identity(member) else name)

    parse(record, _ListLimits)
    if not _is_shallow(record, _MAX_DEPTH) or len(json.dumps(record)) > MAX_TASK_BYTES:
        raise BadRecordError(f"it is nested too deeply, or over {MAX_TASK_BYTES >> 20} MiB")
    transfer = TaskTransfer.from_json(map_texts(record, sanitize)).rename(as_label)
    task = transfer.snapshot.task
    numbers = [each.number for each in transfer.snapshot.iterations]
    if max(task.version, task.epoch, *numbers) > _MAX_COUNT:
        raise BadRecordError("a version, an epoch or an iteration's number is too high")
    return transfer


def _is_shallow(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inside = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_shallow(each, depth - 1) for each in inside)


def _announce_if_stored(db: Database, incoming: TaskSnapshot) -> bool:
    """Return whether all of a task is here already. If so, the feed announces it again."""
    with writing_without_share(db) as sql:
        task = tables.by_id(sql, incoming.task.id)
        if not task or incoming.adds_to(TaskSnapshot.load(sql, task)):
            return False
        tables.save(sql, task)
        return True


def _store(
    sql: Sql, transfer: TaskTransfer, member: str, shared: Collection[str], sent_at: int
) -> None:
    """Save a handed-over task, or merge it with the one that is here."""
    task = transfer.snapshot.task
    if task.project not in shared:
        raise not_shared(task.project)
    # What was left of the lease on the machine's clock is left of it on ours.
    task.lease_seconds = min(task.lease_seconds, MAX_LEASE_SECONDS)
    remaining = min(task.expires_at - sent_at, 1000 * task.lease_seconds)
    task.expires_at = max(1, sql.now() + remaining) if task.owner else 0
    is_anothers = task_feed.creator_of(sql, task.id) not in (None, member)
    if stored := tables.by_id(sql, task.id):  # `import` put it on two machines, and both went on
        _merge(sql, TaskSnapshot.load(sql, stored), transfer.snapshot, member, is_anothers).save(
            sql
        )
    elif is_anothers:
        raise UserError("It is a teammate's, who has taken it back.", "forbidden")
    else:
        transfer.save(sql)
        task_feed.publish(sql, task.id, member)
    plans.check_dependencies(sql, task.id)


def _merge(
    sql: Sql, stored: TaskSnapshot, incoming: TaskSnapshot, member: str, is_anothers: bool
) -> TaskSnapshot:
    """Merge a handed-over task into the stored one.

    What teammates did, the state of a task of theirs, and a live lease all stay as they are.
    """
    stored_events = {change_key(event): event for event in stored.events}
    teammates_starts = {
        each.started_at
        for each in stored.iterations
        if without_label(each.owner) != member_identity(member)
    }
    state = stored if is_anothers or stored.task.is_leased(sql.now()) else incoming
    state.task.project = stored.task.project
    allowed = state._replace(
        iterations=[it for it in incoming.iterations if it.started_at not in teammates_starts],
        events=[stored_events.get(change_key(event), event) for event in incoming.events],
    )
    return merge(stored, allowed)


def _needed_by_teammates(
    sql: Sql, project: str | None, own: Collection[str], member: str
) -> set[str]:
    """Return the open tasks that teammates created or have claimed, and all that those wait for."""

    def is_teammates(task: Task) -> bool:
        is_claimed = task.owner is not None and without_label(task.owner) != member_identity(member)
        return is_claimed or task.id not in own

    open_tasks = tables.select(sql, f"project = ? AND status IN {OPEN}", project)
    to_visit = [task.id for task in open_tasks if is_teammates(task)]
    needed: set[str] = set()
    while to_visit:
        id = to_visit.pop()
        if id not in needed:
            needed.add(id)
            to_visit += tables.waiting_for(sql, id)
    return needed
