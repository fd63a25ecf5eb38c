"""Work as a `Subject`: exported with its history, merged, redacted again and forgotten."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import plans, tables
from agent_memory.work.identity import person_of, under, word
from agent_memory.work.model import Data, Event, Iteration
from agent_memory.work.snapshot import Whole, is_within, parsed, record_of, united
from agent_memory.work.texts import rewritten
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from pipeline.text import digest

RECORD_TYPE = "task"
FORGOTTEN = "[forgotten]"


def records(sql: Sql) -> Iterator[Data]:
    """Less the copies of teammates' tasks."""
    return _records(sql, "id NOT IN (SELECT task FROM task_copies WHERE is_own = 0)")


def merge(sql: Sql, record: Data, redactor: Redactor, by: Caller) -> bool:
    """A lease arrives expired, since its holder cannot renew it here."""
    theirs = parsed(rewritten(record, redactor.redact))
    theirs.task.expires_at = min(theirs.task.expires_at, sql.now())
    if held := tables.by_id(sql, theirs.task.id):
        ours = Whole.load(sql, held)
        if is_within(theirs, ours):
            return False
        if tables.copies(sql, [held.id]):
            raise BadRecordError(f"{held.id} is shared, so only the team server changes it")
        if held.is_leased(sql.now()):
            raise BadRecordError(f"{held.id} is claimed here; import it once it is released")
        theirs = united(ours, theirs)
    theirs.save(sql)
    if cycle := tables.cycle_through(sql, theirs.task.id):
        raise plans.cycle_error("Tasks", cycle, "depends_on")
    return True


def redact(sql: Sql, redactor: Redactor) -> int:
    changed = 0
    for record in _records(sql, "1 = 1"):
        if (clean := rewritten(record, redactor.redact)) != record:
            parsed(clean).save(sql)
            _rewrite_results(sql, record["id"], redactor.redact)
            for scope, _ in tables.copies(sql, [record["id"]]).values():
                rewritten(record, partial(_note_redaction, sql, record["id"], scope, redactor))
            changed += 1
    return changed


def doomed(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """A task goes with the session or time that made it. From others, only what was said goes.

    What a teammate created or said stays.
    """
    found = {}
    request = request._replace(sessions={*request.sessions, *map(word, request.sessions)})
    is_own: dict[str, int] = dict(sql.rows("SELECT task, is_own FROM task_copies"))
    me = [under(member) for (member,) in sql.rows("SELECT member FROM task_source")]
    rows = sql.rows(
        """SELECT id, project, title, number, identity, session, at, details FROM tasks
           JOIN task_events ON task = id ORDER BY created_at, id, number"""
    )
    for id, project, title, number, identity, session, at, details in rows:
        if request.id == id and not is_own.get(id, True):
            raise UserError(f"{id} is a teammate's, so only they can forget it.", "forbidden")
        is_mine = id not in is_own or person_of(identity) in me
        is_covered = is_mine and request.covers(project, session, at)
        if number == 1 and is_own.get(id, True) and (is_covered or request.id == id):
            found[id] = one_line(f"{id}: {title}")
        elif is_covered and id not in found and _has_words(json.loads(details)):
            found[f"{id}/{number}"] = f"{id}: only the words of event {number}"
    return found


def forget(sql: Sql, ids: Collection[str]) -> None:
    for id in {each.partition("/")[0] for each in ids}:
        if not tables.by_id(sql, id):
            continue
        for scope, _ in tables.copies(sql, [id]).values():
            for each in (each for each in ids if each.partition("/")[0] == id):
                note = "INSERT INTO task_forgettings VALUES (?, ?) ON CONFLICT DO NOTHING"
                sql.run(note, each, scope)
        if id in ids:
            tables.remove(sql, id)
        else:
            events = [each for each in tables.events(sql, id) if f"{id}/{each.number}" in ids]
            reword(sql, id, events, _forgotten, mark={"forgotten": True})


def reword(
    sql: Sql,
    id: str,
    events: Collection[Event],
    change: Callable[[str], str],
    plan_too: bool = False,
    mark: Mapping[str, object] = {},
) -> None:
    """Change what was said in some of a task's events. Its title and goal go with the plan."""
    if not ((task := tables.by_id(sql, id)) and (events or plan_too)):
        return
    _, depends_on, iterations, trail = Whole.load(sql, task)
    reported = {
        e.details.get("iteration") for e in events if e.details.get("outcome") != "interrupted"
    }
    versions = {event.version for event in events}
    task.blockers = [
        each._replace(reason=change(each.reason)) if each.version in versions else each
        for each in task.blockers
    ]
    if plan_too:
        task.title, task.goal = change(task.title), change(task.goal)
        task.steps = [step._replace(title=change(step.title)) for step in task.steps]
    iterations = [
        Iteration(**rewritten(each._asdict(), change)) if each.number in reported else each
        for each in iterations
    ]
    trail = [
        each._replace(details=rewritten(each.details, change) | mark) if each in events else each
        for each in trail
    ]
    Whole(task, depends_on, iterations, trail).save(sql)
    _rewrite_results(sql, id, change)


def _records(sql: Sql, where: str) -> Iterator[Data]:
    return (record_of(sql, task) for task in tables.select(sql, f"{where} ORDER BY id"))


def _has_words(details: Data) -> bool:
    is_report = details.get("outcome", "interrupted") != "interrupted"
    return not details.get("forgotten") and (is_report or rewritten(details, _forgotten) != details)


def _note_redaction(sql: Sql, id: str, scope: str, redactor: Redactor, old: str) -> str:
    """For the team server, which may have the text as it was before an earlier redaction."""
    if (new := redactor.redact(old)) != old:
        sql.run("UPDATE task_redactions SET text = ? WHERE task = ? AND text = ?", new, id, old)
        note = "INSERT INTO task_redactions VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        sql.run(note, id, str(digest(old)), new, scope)
    return new


def _forgotten(text: str) -> str:
    return text and FORGOTTEN


def _rewrite_results(sql: Sql, id: str, change: Callable[[str], str]) -> None:
    kept = sql.rows("SELECT identity, key, result FROM task_requests WHERE task = ?", id)
    for identity, key, result in kept:
        clean = json.dumps(rewritten(json.loads(result), change))
        update = "UPDATE task_requests SET result = ? WHERE identity = ? AND key = ?"
        sql.run(update, clean, identity, key)
