"""The server's operations on shared tasks, whose leases live only here.

The rules are those of `work/`. Each machine keeps copies to read: its requests say how far those
go, and every reply has what has changed since (`task_feed.py`).
"""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, field

from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.team.protocol import SCOPES, Json
from agent_memory.team.server import task_feed, task_redaction, task_transfer
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import not_shared
from agent_memory.team.server.shares import shared_by_caller
from agent_memory.work import results, tables
from agent_memory.work.actions import ACTIONS, SESSION_ACTIONS
from agent_memory.work.records import Count, NonEmpty
from agent_memory.work.service import Work
from pipeline.errors import BadRecordError
from pipeline.records import parse

_WRITES = [name for name, each in (ACTIONS | SESSION_ACTIONS).items() if not each.reads_only]


class CallerRecord(Struct):
    """What a machine says of the caller. `identity` is only a label, under the member's name."""

    agent: str | None = None
    session: str | None = None
    project: str | None = None
    identity: str | None = None
    connection: str | None = None
    branch: str | None = None
    commit: str | None = None

    def to_caller(self, member: str) -> Caller:
        return Caller(
            agent=self.agent or None,
            session=self.session or None,
            project=self.project or None,
            identity=self.identity or None,
            connection=self.connection or None,
            branch=self.branch or None,
            commit=self.commit or None,
            member=member,
        )


class WorkRequest(Struct):
    """One write to a shared task."""

    action: str
    arguments: dict[str, Any] = {}  # validated by `Work.do`
    caller: CallerRecord = field(default_factory=CallerRecord)
    retry_key: str | None = None


class TurnsRequest(Struct):
    """A request for the turns of a task's `last` iterations."""

    task: NonEmpty
    last: Count


def member_work(
    store: StoreContext,
    caller: Caller,
    renewable: Collection[str] | None = None,
    retry_key: str | None = None,
) -> Work:
    """Return the rules over one of the server's spaces, which add each new task to the feed."""
    member = caller.member
    assert member
    return Work(
        store,
        caller,
        on_create=lambda sql, task: task_feed.publish(sql, task.id, member),
        renewable=renewable,
        retry_key=retry_key,
    )


def apply_write(call: MemberRequest) -> Json:
    """Carry out a write that a member's machine has sent, such as the claim of a shared task."""
    request = parse(call.request, WorkRequest)
    if request.action not in _WRITES:
        raise BadRecordError(f"`action` is not one of {', '.join(_WRITES)}")
    if "project" in request.arguments:  # a pattern, which would be tried on the server's folders
        raise BadRecordError("`project` belongs in `caller`")
    caller = request.caller.to_caller(call.member.name)
    shared = shared_by_caller(call, call.scope)
    if request.action == "create_task" and caller.project not in shared:
        raise not_shared(caller.project)
    # Otherwise one lease in a project that is no longer shared would keep the rest from renewal.
    renewable = shared if call.scope == "team" else None
    with call.store(call.scope) as store:
        work = member_work(store, caller, renewable, request.retry_key)
        return {"result": work.do(request.action, request.arguments)}


def find_turns(call: MemberRequest) -> Json:
    """Return the turns of a task's last iterations, by number, where their sessions are shared."""
    request = parse(call.request, TurnsRequest)
    with call.store(call.scope) as store:
        with store.knowledge.reading() as sql:
            iterations = tables.iterations(sql, request.task, request.last)
        with store.reading() as history:
            turns = {str(each.number): results.turn_range(history, each) for each in iterations}
    return {"turns": turns}


def _with_changes(operation: Operation) -> Operation:
    """Wrap an operation, so that its reply also has each scope's next page of changes."""

    def run(call: MemberRequest) -> Json:
        feed = parse(call.request, task_feed.FeedRequest)
        member = call.member.name
        reply = operation(call)
        changes = {}
        for scope in SCOPES:
            since = feed.cursor(scope, member)
            with call.store(scope) as store, store.knowledge.reading() as sql:
                changes[scope] = task_feed.page(sql, since, member, feed.receipt)
                now = sql.now()
        return reply | {"member": member, "now": now, "changes": changes}

    return run


OPERATIONS: dict[str, Operation] = {
    "task_changes": _with_changes(lambda _: {}),
    "task_turns": find_turns,
    "work": _with_changes(apply_write),
    "hand_over_tasks": _with_changes(task_transfer.accept_tasks),
    "withdraw_tasks": _with_changes(task_transfer.withdraw),
    "forget_tasks": _with_changes(task_redaction.forget),
    "redact_tasks": _with_changes(task_redaction.redact),
}
