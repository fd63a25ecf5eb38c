"""Exports, imports, redacts and forgets tasks. This module is an `Archivable`."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import idempotency, notices, plans, read_only, snapshot, tables
from agent_memory.work.identity import member_identity, to_word, without_label
from agent_memory.work.model import Data, Event, Iteration
from agent_memory.work.snapshot import TaskSnapshot
from agent_memory.work.texts import map_texts
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

RECORD_TYPE = "task"
FORGOTTEN = "[forgotten]"


def records(sql: Sql) -> Iterator[Data]:
    """Yield an export's record of each task, but for read-only ones that others created."""
    return _records(sql, read_only.NOT_ANOTHERS)


def merge(sql: Sql, record: Data, redactor: Redactor, by: Caller) -> bool:
    """Import a task, and return whether that added anything.

    A lease arrives expired, since its holder cannot renew it here.
    """
    incoming = TaskSnapshot.from_json(map_texts(record, redactor.redact))
    incoming.task.expires_at = min(incoming.task.expires_at, sql.now())
    if task := tables.by_id(sql, incoming.task.id):
        stored = TaskSnapshot.load(sql, task)
        if incoming.is_within(stored):
            return False
        if read_only.contains(sql, task.id):
            raise BadRecordError(f"{task.id} is shared, so only the team server changes it")
        if task.is_leased(sql.now()):
            raise BadRecordError(f"{task.id} is claimed here; import it once it is released")
        incoming = snapshot.merge(stored, incoming)
    incoming.save(sql)
    plans.check_dependencies(sql, incoming.task.id)
    return True


def redact(sql: Sql, redactor: Redactor) -> int:
    """Redact every task's text again, and return how many tasks changed."""
    changed = 0
    for record in _records(sql, "1 = 1"):
        redacted = map_texts(record, partial(_redact_text, sql, record["id"], redactor))
        if redacted != record:
            TaskSnapshot.from_json(redacted).save(sql)
            _map_stored_results(sql, record["id"], redactor.redact)
            changed += 1
    return changed


def plan_delete(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return what `forget` would remove: a line to show for each task, or event as TASK/N.

    A task goes with the session or the time that created it. From other tasks, only the text of
    the covered events goes. What someone else created or said in a read-only task stays.
    """
    found = {}
    request = request._replace(sessions={*request.sessions, *map(to_word, request.sessions)})
    ownerships = read_only.ownerships(sql)
    rows = sql.rows(
        """SELECT id, project, title, number, identity, session, at, details FROM tasks
           JOIN task_events ON task = id ORDER BY created_at, id, number"""
    )
    for id, project, title, number, identity, session, at, details in rows:
        is_own_task = is_own_event = True
        if ownership := ownerships.get(id):
            is_own_task = ownership.is_own
            is_own_event = without_label(identity) == member_identity(ownership.person or "")
        if request.id == id and not is_own_task:
            raise UserError(f"{id} is a teammate's, so only they can forget it.", "forbidden")
        is_covered = is_own_event and request.covers(project, session, at)
        if number == 1 and is_own_task and (is_covered or request.id == id):
            found[id] = one_line(f"{id}: {title}")
        elif is_covered and id not in found and _has_text(json.loads(details)):
            found[f"{id}/{number}"] = f"{id}: only the words of event {number}"
    return found


def forget(sql: Sql, ids: Collection[str]) -> None:
    """Remove the tasks with these ids, and the text of the events that are named as TASK/N."""
    ids_by_task: dict[str, set[str]] = {}
    for id in ids:
        ids_by_task.setdefault(id.partition("/")[0], set()).add(id)
    for task_id, named in ids_by_task.items():
        if not tables.by_id(sql, task_id):
            continue
        for id in named:
            notices.forgotten(sql, task_id, id)
        if task_id in named:
            tables.remove(sql, task_id)
        else:
            events = [e for e in tables.events(sql, task_id) if f"{task_id}/{e.number}" in named]
            replace_text(sql, task_id, events, _forget_text, extra_details={"forgotten": True})


def replace_text(
    sql: Sql,
    id: str,
    events: Collection[Event],
    change: Callable[[str], str],
    *,
    includes_plan: bool = False,
    extra_details: Mapping[str, object] = {},
) -> None:
    """Apply `change` to the text that some of a task's events wrote, wherever it is stored.

    With `includes_plan`, it is applied to the title, the goal and the steps too.
    """
    task = tables.by_id(sql, id)
    if not task or not (events or includes_plan):
        return
    stored = TaskSnapshot.load(sql, task)
    versions = {event.version for event in events}
    task.blockers = [
        each._replace(reason=change(each.reason)) if each.version in versions else each
        for each in task.blockers
    ]
    if includes_plan:
        task.title = change(task.title)
        task.goal = change(task.goal)
        task.steps = [step._replace(title=change(step.title)) for step in task.steps]
    reported = {
        event.details.get("iteration")
        for event in events
        if event.details.get("outcome") != "interrupted"
    }
    new_iterations = [
        Iteration(**map_texts(each._asdict(), change)) if each.number in reported else each
        for each in stored.iterations
    ]
    new_events = [
        each._replace(details=map_texts(each.details, change) | extra_details)
        if each in events
        else each
        for each in stored.events
    ]
    stored._replace(iterations=new_iterations, events=new_events).save(sql)
    _map_stored_results(sql, id, change)


def _records(sql: Sql, where: str) -> Iterator[Data]:
    tasks = tables.select(sql, f"{where} ORDER BY id")
    return (snapshot.export_record(sql, task) for task in tasks)


def _has_text(details: Data) -> bool:
    """Return whether an event wrote text, in its details or its iteration, that is still there."""
    if details.get("forgotten"):
        return False
    is_report: bool = details.get("outcome", "interrupted") != "interrupted"
    return is_report or map_texts(details, _forget_text) != details


def _redact_text(sql: Sql, task_id: str, redactor: Redactor, old: str) -> str:
    new = redactor.redact(old)
    if new != old:
        notices.redacted(sql, task_id, old, new)
    return new


def _forget_text(text: str) -> str:
    return FORGOTTEN if text else text


def _map_stored_results(sql: Sql, task_id: str, change: Callable[[str], str]) -> None:
    idempotency.map_results(sql, task_id, partial(map_texts, change=change))
