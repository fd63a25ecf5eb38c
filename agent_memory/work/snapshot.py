"""A task with all that happened to it, as an export has it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from agent_memory.core.times import rfc3339
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from agent_memory.work import plans, tables
from agent_memory.work.actions import MAX_TEXT
from agent_memory.work.identity import word
from agent_memory.work.model import (
    ID_PREFIX,
    OUTCOMES,
    PRIORITIES,
    STATUSES,
    Blocker,
    Data,
    Entry,
    Event,
    Iteration,
    Task,
)
from agent_memory.work.results import event_data, iteration_data, tasks_data
from pipeline.errors import BadRecordError
from sources.fields import choice_field, objects_field, text_field, time_field

_ID = re.compile(rf"{ID_PREFIX}_[0-9a-z]{{10}}")


class Whole(NamedTuple):
    task: Task
    depends_on: list[str]
    iterations: list[Iteration]
    events: list[Event]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "Whole":
        needs = list(tables.dependencies(sql, [task.id])[task.id])
        return cls(task, needs, tables.iterations(sql, task.id), tables.events(sql, task.id))

    def save(self, sql: Sql) -> None:
        tables.erase(sql, id := self.task.id)
        tables.save(sql, self.task)
        tables.set_dependencies(sql, id, self.depends_on)
        for iteration in self.iterations:
            tables.save_iteration(sql, id, iteration)
        for event in self.events:
            tables.add_event(sql, id, event)


def record_of(sql: Sql, task: Task) -> Data:
    [record], whole = tasks_data(sql, [task], None), Whole.load(sql, task)
    del record["waiting_for"]
    if lease := record["lease"]:
        del lease["live"], lease["yours"]
    return record | {
        "iterations": list(map(iteration_data, whole.iterations)),
        "events": list(map(event_data, whole.events)),
    }


def parsed(record: Data) -> Whole:
    needs, lease = record.get("depends_on") or [], record.get("lease") or {}
    if not (isinstance(needs, list) and all(map(_is_id, [record.get("id"), *needs]))):
        raise BadRecordError("`id` and `depends_on` are not tasks' ids")
    if not isinstance(lease, dict):
        raise BadRecordError("`lease` is not an object")
    task = Task(
        *(needed_text(record, "id"), needed_text(record, "project"), needed_text(record, "title")),
        text_field(record, "goal") or "",
        PRIORITIES.index(choice_field(record, "priority", PRIORITIES)),
        choice_field(record, "status", STATUSES),
        *(number(record, "version"), number(record, "epoch")),
        created_at=needed_time(record, "created_at"),
        updated_at=needed_time(record, "updated_at"),
        steps=plans.planned(
            objects_field(record, "steps"), longest=MAX_TEXT
        ),  # redaction can lengthen
        blockers=[
            Blocker(needed_text(each, "reason"), number(each, "version"))
            for each in objects_field(record, "blockers")
        ],
    )
    if lease:
        task.owner, task.holder = needed_text(lease, "owner"), text_field(lease, "session") or ""
        task.lease_seconds, task.expires_at = (
            number(lease, "seconds"),
            needed_time(lease, "expires_at"),
        )
    if not (events := list(map(_event, objects_field(record, "events")))):
        raise BadRecordError("a task needs `events`")
    return Whole(task, needs, list(map(_iteration, objects_field(record, "iterations"))), events)


def _iteration(record: Data) -> Iteration:
    known: Data = {key: text_field(record, key) for key in ("step", "session", "branch", "commit")}
    known |= {key: text_field(record, key) or "" for key in ("summary", "tests", "next_action")}
    return Iteration(
        number=number(record, "number"),
        outcome=choice_field(record, "outcome", OUTCOMES),
        owner=needed_text(record, "owner"),
        started_at=needed_time(record, "started_at"),
        ended_at=time_field(record, "ended_at"),
        **known,
    )


def _event(record: Data) -> Event:
    known: Data = {key: text_field(record, key) for key in ("agent", "session", "branch", "commit")}
    known |= {key: needed_text(record, key) for key in ("action", "identity")}
    known |= {key: number(record, key) for key in ("version", "epoch")}
    return Event(
        0, needed_time(record, "at"), details=_details(record.get("details") or {}), **known
    )


def _details(given: Any) -> Data:
    """As far as they are read again."""
    if not isinstance(given, dict):
        raise BadRecordError("`details` is not an object")
    for name in ("reason", "summary", "tests"):
        text_field(given, name)
    if "iteration" in given:
        number(given, "iteration")
        choice_field(given, "outcome", OUTCOMES)
    if "from" in given:
        if not isinstance(former := given["from"], dict):
            raise BadRecordError("`from` is not an object")
        former |= {"owner": needed_text(former, "owner"), "session": text_field(former, "session")}
    if not (isinstance(changed := given.get("changed", []), list) and all(map(_is_text, changed))):
        raise BadRecordError("`changed` is not a list of names")
    return given


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def needed_text(record: Data, name: str) -> str:
    if not (text := text_field(record, name)):
        raise BadRecordError(f"`{name}` is missing")
    return text


def needed_time(record: Data, name: str) -> int:
    if (at := time_field(record, name)) is None:
        raise BadRecordError(f"`{name}` is missing")
    return at


def number(record: Data, name: str) -> int:
    if type(value := record.get(name)) is not int or not 0 <= value < 2**30:
        raise BadRecordError(f"`{name}` is not a whole number")
    return value


class Parcel(NamedTuple):
    whole: Whole
    ledger: list[Entry]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "Parcel":
        return cls(Whole.load(sql, task), tables.entries(sql, "task = ?", task.id))

    @classmethod
    def parsed(cls, record: Data) -> "Parcel":
        whole = parsed(record)
        ledger = [
            Entry(
                owner=needed_text(each, "owner"),
                holder=text_field(each, "holder") or "",
                task=whole.task.id,
                version=number(each, "version"),
                at=needed_time(each, "at"),
            )
            for each in objects_field(record, "ledger")
        ]
        return cls(whole, ledger)

    def save(self, sql: Sql) -> None:
        record_project(sql, self.whole.task.project)
        self.whole.save(sql)
        sql.run("DELETE FROM task_ledger WHERE task = ?", self.whole.task.id)
        for entry in {entry[:2]: entry for entry in self.ledger}.values():
            tables.add_entry(sql, entry)

    def adds_to(self, other: Whole) -> bool:
        """Whether it has a change that the other lacks, by whatever names either calls people."""
        return not set(map(moment, self.whole.events)) <= set(map(moment, other.events))

    def renamed(self, name: Callable[[str], str]) -> "Parcel":
        """With each identity changed, and every other name made one word. It changes its task."""

        def names(of: Data, identity: str, *others: str) -> Data:
            return {identity: name(of[identity])} | {k: of[k] and word(of[k]) for k in others}

        def event(each: Event) -> Event:
            details = dict(each.details)
            if "from" in details:
                details["from"] = details["from"] | names(details["from"], "owner", "session")
            if "changed" in details:
                details["changed"] = list(map(word, details["changed"]))
            said = names(each._asdict(), "identity", "action", "agent", *_PLACE)
            return each._replace(**said, details=details)

        task, needs, iterations, events = self.whole
        if task.owner:
            task.owner, task.holder = name(task.owner), word(task.holder or "")
        attempts = [
            it._replace(**names(it._asdict(), "owner", "step", *_PLACE)) for it in iterations
        ]
        ledger = [each._replace(**names(each._asdict(), "owner", "holder")) for each in self.ledger]
        return Parcel(Whole(task, needs, attempts, list(map(event, events))), ledger)


_PLACE = ("session", "branch", "commit")


def packed(sql: Sql, task: Task) -> Data:
    ledger = [
        {
            "owner": each.owner,
            "holder": each.holder,
            "version": each.version,
            "at": rfc3339(each.at),
        }
        for each in tables.entries(sql, "task = ?", task.id)
    ]
    return record_of(sql, task) | {"ledger": ledger}


def moment(event: Event) -> tuple[int, int, str]:
    return event.at, event.version, event.action


def is_within(part: Whole, whole: Whole) -> bool:
    return set(map(_event_key, part.events)) <= set(map(_event_key, whole.events))


def united(ours: Whole, theirs: Whole) -> Whole:
    """Every attempt and event of both, and the state of the one that was changed last."""
    is_ahead = is_within(ours, theirs)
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


def _renumbered(side: Whole, numbers: dict[tuple[int, str], int]) -> Iterator[Event]:
    new = {each.number: numbers[_attempt_key(each)] for each in side.iterations}
    for event in side.events:
        number = new.get(event.details.get("iteration", 0))
        yield event._replace(details=event.details | {"iteration": number}) if number else event


def _event_key(event: Event) -> tuple[int, int, str, str]:
    return event.at, event.version, event.action, event.session or event.identity


def _attempt_key(iteration: Iteration) -> tuple[int, str]:
    return iteration.started_at, iteration.session or iteration.owner
