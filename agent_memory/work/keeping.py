"""Work as a `Subject`: exported with its history, merged, redacted again and forgotten."""

import json
from collections.abc import Callable, Collection, Iterator

from agent_memory.errors import UserError
from agent_memory.knowledge.caller import Caller
from agent_memory.knowledge.database import Sql
from agent_memory.knowledge.keeping import Forgetting
from agent_memory.plain import one_line
from agent_memory.work import plans, store
from agent_memory.work.identity import person_of, under, word
from agent_memory.work.model import Data, Event, Iteration
from agent_memory.work.records import Whole, parsed, record_of
from agent_memory.work.texts import rewritten
from pipeline.redaction import Redactor
from sources.fields import BadRecordError

RECORD_TYPE = "task"
FORGOTTEN = "[forgotten]"


def records(sql: Sql) -> Iterator[Data]:
    """Less the copies of teammates' tasks."""
    return _records(sql, "id NOT IN (SELECT task FROM task_copies WHERE is_own = 0)")


def merge(sql: Sql, record: Data, redactor: Redactor, by: Caller) -> bool:
    """A lease arrives expired, since its holder cannot renew it here."""
    theirs = parsed(rewritten(record, redactor.redact))
    theirs.task.expires_at = min(theirs.task.expires_at, sql.now())
    if held := store.by_id(sql, theirs.task.id):
        ours = Whole.load(sql, held)
        if set(map(_event_key, theirs.events)) <= set(map(_event_key, ours.events)):
            return False
        if store.copies(sql, [held.id]):
            raise BadRecordError(f"{held.id} is shared, so only the team server changes it")
        if held.is_leased(sql.now()):
            raise BadRecordError(f"{held.id} is claimed here; import it once it is released")
        theirs = united(ours, theirs)
    theirs.save(sql)
    if cycle := store.cycle_through(sql, theirs.task.id):
        raise plans.cycle_error("Tasks", cycle, "depends_on")
    return True


def redact(sql: Sql, redactor: Redactor) -> int:
    changed = 0
    for record in _records(sql, "1 = 1"):
        if (clean := rewritten(record, redactor.redact)) != record:
            parsed(clean).save(sql)
            _rewrite_results(sql, record["id"], redactor.redact)
            changed += 1
    return changed


def doomed(sql: Sql, request: Forgetting) -> dict[str, str]:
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
        if not (task := store.by_id(sql, id)):
            continue
        for scope, _ in store.copies(sql, [id]).values():
            for each in (each for each in ids if each.partition("/")[0] == id):
                note = "INSERT INTO task_forgettings VALUES (?, ?) ON CONFLICT DO NOTHING"
                sql.run(note, each, scope)
        if id in ids:
            store.remove(sql, id)
        else:
            whole = Whole.load(sql, task)
            _silenced(whole, [e for e in whole.events if f"{id}/{e.number}" in ids]).save(sql)
            _rewrite_results(sql, id, _forgotten)


def united(ours: Whole, theirs: Whole) -> Whole:
    """Every attempt and event of both, and the state of the one that was changed last."""
    is_ahead = set(map(_event_key, ours.events)) <= set(map(_event_key, theirs.events))
    later = theirs if is_ahead or theirs.task.updated_at > ours.task.updated_at else ours
    # Of two copies of an attempt, the one that its holder reported on says more.
    copies = sorted(
        [*theirs.iterations, *ours.iterations],
        key=lambda each: (each.outcome != "running", each.outcome != "interrupted"),
    )
    attempts = dict(sorted({_attempt_key(each): each for each in copies}.items()))
    numbers = {key: number for number, key in enumerate(attempts, 1)}
    iterations = [each._replace(number=numbers[key]) for key, each in attempts.items()]
    for place, each in enumerate(iterations):
        if each.outcome == "running" and not (later.task.owner and each is iterations[-1]):
            iterations[place] = each._replace(outcome="interrupted", ended_at=later.task.updated_at)
    events = {_event_key(e): e for side in (theirs, ours) for e in _renumbered(side, numbers)}
    task = later.task
    task.version = max(ours.task.version, theirs.task.version) + (not is_ahead)
    task.epoch = max(ours.task.epoch, theirs.task.epoch)
    trail = list(events.values()) if is_ahead else [events[key] for key in sorted(events)]
    return Whole(task, later.depends_on, iterations, trail)


def _records(sql: Sql, where: str) -> Iterator[Data]:
    return (record_of(sql, task) for task in store.select(sql, f"{where} ORDER BY id"))


def _renumbered(side: Whole, numbers: dict[tuple[int, str], int]) -> Iterator[Event]:
    new = {each.number: numbers[_attempt_key(each)] for each in side.iterations}
    for event in side.events:
        number = new.get(event.details.get("iteration", 0))
        yield event._replace(details=event.details | {"iteration": number}) if number else event


def _event_key(event: Event) -> tuple[int, int, str, str]:
    return event.at, event.version, event.action, event.session or event.identity


def _attempt_key(iteration: Iteration) -> tuple[int, str]:
    return iteration.started_at, iteration.session or iteration.owner


def _has_words(details: Data) -> bool:
    is_report = details.get("outcome", "interrupted") != "interrupted"
    return not details.get("forgotten") and (is_report or rewritten(details, _forgotten) != details)


def _silenced(whole: Whole, events: list[Event]) -> Whole:
    reported = {
        e.details.get("iteration") for e in events if e.details.get("outcome") != "interrupted"
    }
    versions = {event.version for event in events}
    whole.task.blockers = [
        each._replace(reason=FORGOTTEN) if each.version in versions else each
        for each in whole.task.blockers
    ]
    return whole._replace(
        iterations=[
            Iteration(**rewritten(each._asdict(), _forgotten)) if each.number in reported else each
            for each in whole.iterations
        ],
        events=[
            each._replace(details=rewritten(each.details, _forgotten) | {"forgotten": True})
            if each in events
            else each
            for each in whole.events
        ],
    )


def _forgotten(text: str) -> str:
    return text and FORGOTTEN


def _rewrite_results(sql: Sql, id: str, change: Callable[[str], str]) -> None:
    kept = sql.rows("SELECT identity, key, result FROM task_requests WHERE task = ?", id)
    for identity, key, result in kept:
        clean = json.dumps(rewritten(json.loads(result), change))
        update = "UPDATE task_requests SET result = ? WHERE identity = ? AND key = ?"
        sql.run(update, clean, identity, key)
