"""Shared tasks, whose leases live only here. The rules are those of `work/`.

Each machine keeps copies to read. Its requests say how far those go, and every reply has what has
changed since.
"""

import orjson

from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import SCOPES, Json
from agent_memory.team.server import task_redaction, task_transfer
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import not_shared
from agent_memory.team.server.shares import shared_by_caller
from agent_memory.work import tables
from agent_memory.work.actions import ACTIONS, SESSION_ACTIONS
from agent_memory.work.identity import person_of, under
from agent_memory.work.service import Work
from agent_memory.work.snapshot import needed_text, number, packed
from agent_memory.work.turns import turns_of
from pipeline.errors import BadRecordError
from sources.fields import choice_field, text_field

PAGE_TASKS = 200
PAGE_BYTES = 1 << 20  # a page ends with the task that passes this

_WRITES = tuple(name for name, each in (ACTIONS | SESSION_ACTIONS).items() if not each.reads_only)
_SAID = ("agent", "session", "project", "identity", "connection", "branch", "commit")


def _work(call: MemberRequest) -> Json:
    """One write. The caller's `identity` is a label, under the member whose key this is."""
    action = choice_field(call.request, "action", _WRITES)
    arguments, said = _object(call.request, "arguments"), _object(call.request, "caller")
    if "project" in arguments:  # a pattern, which would be tried on the server's own folders
        raise BadRecordError("`project` belongs in `caller`")
    caller = Caller(**{name: text_field(said, name) or None for name in _SAID})
    shared = shared_by_caller(call, call.scope)
    if action == "create_task" and caller.project not in shared:
        raise not_shared(caller.project)
    with call.store(call.scope) as store:
        # Or one lease in a project that is no longer shared would keep the rest from renewal.
        renewable = shared if call.scope == "team" else None
        work = Work(store, caller._replace(member=call.member.name), renewable=renewable)
        return {"result": work.do(action, arguments, text_field(call.request, "retry_key"))}


def _turns(call: MemberRequest) -> Json:
    """Of a task's last iterations, by number, where their sessions have been shared."""
    id, last = needed_text(call.request, "task"), number(call.request, "last")
    with call.store(call.scope) as store:
        with store.knowledge.reading() as sql:
            iterations = tables.iterations(sql, id, last)
        with store.reading() as history:
            return {"turns": {str(each.number): turns_of(history, each) for each in iterations}}


def _with_changes(operation: Operation) -> Operation:
    def run(call: MemberRequest) -> Json:
        cursors = {scope: task_transfer.cursor(call, scope) for scope in SCOPES}
        receipt, reply, changes = text_field(call.request, "receipt"), operation(call), {}
        for scope, since in cursors.items():
            with call.store(scope) as store, store.knowledge.reading() as sql:
                changes[scope], now = _page(sql, since, call.member.name, receipt), sql.now()
        return reply | {"member": call.member.name, "now": now, "changes": changes}

    return run


def _page(sql: Sql, since: int, member: str, receipt: str | None) -> Json:
    [(latest,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_changes")
    if since > latest:  # restored from a backup
        since = 0
    rows = sql.rows(
        "SELECT task, number, member, receipt FROM task_changes WHERE number > ?"
        f" ORDER BY number LIMIT {PAGE_TASKS}",
        since,
    )
    tasks, until, size = list[Json](), since, 0
    for id, changed, creator, taken_with in rows:
        change = {"id": id, "is_own": creator == member, "parcel": _parcel(sql, id, member)}
        tasks.append(change | {"is_returned": bool(receipt) and taken_with == receipt})
        until = changed
        if (size := size + len(orjson.dumps(change))) > PAGE_BYTES:
            break
    return {"since": since, "until": until, "more": until < latest, "tasks": tasks}


def _parcel(sql: Sql, id: str, member: str) -> Json | None:
    if not (task := tables.by_id(sql, id)):
        return None
    parcel = packed(sql, task)
    own = [each for each in parcel["ledger"] if person_of(each["owner"]) == under(member)]
    return parcel | {"ledger": own}


def _object(request: Json, name: str) -> Json:
    if not isinstance(found := request.get(name, {}), dict):
        raise BadRecordError(f"`{name}` is not an object")
    return found


OPERATIONS: dict[str, Operation] = {
    "task_changes": _with_changes(lambda _: {}),
    "task_turns": _turns,
    "work": _with_changes(_work),
    "hand_over_tasks": _with_changes(task_transfer.take_in),
    "withdraw_tasks": _with_changes(task_transfer.withdraw),
    "forget_tasks": _with_changes(task_redaction.forget),
    "redact_tasks": _with_changes(task_redaction.redact),
}
