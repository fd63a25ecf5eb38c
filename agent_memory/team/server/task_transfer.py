"""Tasks that a member hands over or takes back. Either can be asked for again."""

import json
from collections.abc import Collection

from agent_memory.core.config import MAX_LEASE_SECONDS
from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Database, Sql
from agent_memory.team.protocol import MAX_TASK_BYTES, Json, Scope
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.permissions import not_shared, without_a_share
from agent_memory.team.server.shares import shared_by_caller
from agent_memory.work import plans, tables
from agent_memory.work.actions import MAX_ITEMS, MAX_TEXT
from agent_memory.work.identity import person_of, under
from agent_memory.work.model import OPEN, Task
from agent_memory.work.snapshot import Parcel, Whole, moment, needed_text, needed_time, united
from agent_memory.work.texts import rewritten, tidied
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from sources.fields import objects_field, text_field
from sources.values import natural_or_none

MAX_TASKS = 100  # in one hand-over
_LONGEST_TEXT = 4 * MAX_TEXT  # redaction can lengthen one
_DEEPEST = 8
_HIGHEST_COUNT = 2**29  # leaves a version or an epoch room to rise
_OF_ANOTHER = "SELECT 1 FROM task_changes WHERE task = ? AND member != ?"


def cursor(call: MemberRequest, scope: Scope) -> int:
    """The last change that the machine has. One that it had for another member does not count."""
    cursors = call.request.get("cursors", {})
    if not isinstance(cursors, dict) or (since := natural_or_none(cursors.get(scope, 0))) is None:
        raise BadRecordError("`cursors` is not a whole number for each scope")
    return since if text_field(call.request, "member") == call.member.name else 0


def take_in(call: MemberRequest) -> Json:
    """Each task alone, so that one which is refused holds up no other."""
    records, sent_at = objects_field(call.request, "tasks"), needed_time(call.request, "now")
    if len(records) > MAX_TASKS:
        raise UserError(f"At most {MAX_TASKS} tasks are taken at once.", "too_large")
    ids = [needed_text(record, "id") for record in records]
    refused, authorship = {}, Authorship(call.backend.accounts, call.member.name)
    with call.store(call.scope) as store:
        redactor = Redactor(store.config.privacy.patterns)
        for id, record in zip(ids, records, strict=True):
            try:
                parcel = _checked(record, call.member.name, redactor)
                parcel = parcel._replace(whole=authorship.with_authors(parcel.whole))
                with store.knowledge.writing() as sql:
                    if not _announce_if_held(store.knowledge, parcel):
                        # Within the write, so that nothing slips in behind an unshare.
                        shared = shared_by_caller(call, call.scope)
                        _take(sql, parcel, call.member.name, shared, sent_at)
            except (UserError, BadRecordError) as error:
                code = error.code if isinstance(error, UserError) else "malformed"
                refused[id] = {"code": code, "message": str(error)}
    return {"refused": refused}


def withdraw(call: MemberRequest) -> Json:
    """Only once the machine has each as it is now. Its receipt will tell it that they are its."""
    project, receipt = text_field(call.request, "project"), needed_text(call.request, "receipt")
    with call.store(call.scope) as store, without_a_share(store.knowledge) as sql:
        numbers: dict[str, int] = dict(
            sql.rows(
                """SELECT id, number FROM tasks JOIN task_changes ON task = id
                   WHERE project = ? AND member = ?""",
                *(project, call.member.name),
            )
        )
        going = numbers.keys() - _needed_by_teammates(sql, project, numbers, call.member.name)
        if any(numbers[id] > cursor(call, call.scope) for id in going):
            return {"withdrawn": None}
        leaving = filter(None, (tables.by_id(sql, id) for id in going))
        authorship = Authorship(call.backend.accounts, call.member.name)
        authorship.record_tasks(Whole.load(sql, task) for task in leaving)
        for id in going:
            tables.remove(sql, id)
            sql.run("UPDATE task_changes SET receipt = ? WHERE task = ?", receipt[:100], id)
    call.backend.scrub_knowledge(call.space(call.scope))
    return {"withdrawn": len(going)}


def _checked(record: Json, member: str, redactor: Redactor) -> Parcel:
    """Whoever it says did a thing, that becomes a label under the member who says so."""

    def clean(text: str) -> str:
        if len(text) > _LONGEST_TEXT:
            raise BadRecordError(f"a text is longer than {_LONGEST_TEXT:,} characters")
        return redactor.redact(tidied(text))

    def own(name: str) -> str:
        person, _, label = name.partition("/")
        return under(member, label if person == under(member) else name)

    for name in ("steps", "blockers", "depends_on"):
        if isinstance(listed := record.get(name), list) and len(listed) > MAX_ITEMS:
            raise BadRecordError(f"`{name}` has more than {MAX_ITEMS} items")
    if not _is_shallow(record, _DEEPEST) or len(json.dumps(record)) > MAX_TASK_BYTES:
        raise BadRecordError(f"it is nested too deeply, or over {MAX_TASK_BYTES >> 20} MiB")
    parcel = Parcel.parsed(rewritten(record, clean)).renamed(own)
    task, _, iterations, _ = parcel.whole
    if max(task.version, task.epoch, *(each.number for each in iterations)) > _HIGHEST_COUNT:
        raise BadRecordError("a version, an epoch or an iteration's number is too high")
    return parcel


def _is_shallow(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inside = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_shallow(each, depth - 1) for each in inside)


def _announce_if_held(db: Database, parcel: Parcel) -> bool:
    """Return whether all of a task is here already. If so, the machine is to hear of it again."""
    with without_a_share(db) as sql:
        held = tables.by_id(sql, parcel.whole.task.id)
        if not held or parcel.adds_to(Whole.load(sql, held)):
            return False
        tables.save(sql, held)
        return True


def _take(sql: Sql, parcel: Parcel, member: str, shared: Collection[str], sent_at: int) -> None:
    task = parcel.whole.task
    # What was left of the lease on the machine's clock is left of it on ours.
    task.lease_seconds = min(task.lease_seconds, MAX_LEASE_SECONDS)
    left = min(task.expires_at - sent_at, 1000 * task.lease_seconds)
    task.expires_at = max(1, sql.now() + left) if task.owner else 0
    held = tables.by_id(sql, task.id)
    is_anothers = bool(sql.rows(_OF_ANOTHER, task.id, member))
    if task.project not in shared:
        raise not_shared(task.project)
    if held:  # `import` had put it on two machines, and both went on
        _united(sql, Whole.load(sql, held), parcel.whole, member, is_anothers).save(sql)
    elif is_anothers:
        raise UserError("It is a teammate's, who has taken it back.", "forbidden")
    else:
        parcel.save(sql)
        tables.publish(sql, task.id, member)
    if cycle := tables.cycle_through(sql, task.id):
        raise plans.cycle_error("Tasks", cycle, "depends_on")


def _united(sql: Sql, ours: Whole, theirs: Whole, member: str, is_anothers: bool) -> Whole:
    """What teammates did, the state of a task of theirs, and a live lease stay as they are."""
    known = {moment(event): event for event in ours.events}
    taken = {each.started_at for each in ours.iterations if person_of(each.owner) != under(member)}
    state = ours if is_anothers or ours.task.is_leased(sql.now()) else theirs
    state.task.project = ours.task.project
    iterations = [each for each in theirs.iterations if each.started_at not in taken]
    events = [known.get(moment(event), event) for event in theirs.events]
    return united(ours, Whole(state.task, state.depends_on, iterations, events))


def _needed_by_teammates(
    sql: Sql, project: str | None, own: Collection[str], member: str
) -> set[str]:
    """The open tasks that they created or have claimed, and all that those wait for."""

    def is_theirs(task: Task) -> bool:
        return task.id not in own or person_of(task.owner or under(member)) != under(member)

    still_open = tables.select(sql, f"project = ? AND status IN {OPEN}", project)
    waiting, needed = [task.id for task in still_open if is_theirs(task)], set[str]()
    while waiting:
        if (id := waiting.pop()) not in needed:
            needed.add(id)
            waiting += tables.waiting_for(sql, id)
    return needed
