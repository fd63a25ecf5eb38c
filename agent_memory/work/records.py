"""A task with all that happened to it, as an export has it."""

import re
from typing import Any, NamedTuple

from agent_memory.knowledge.database import Sql
from agent_memory.work import plans, store
from agent_memory.work.actions import MAX_TEXT
from agent_memory.work.describing import event_data, iteration_data, tasks_data
from agent_memory.work.model import (
    ID_PREFIX,
    OUTCOMES,
    PRIORITIES,
    STATUSES,
    Blocker,
    Data,
    Event,
    Iteration,
    Task,
)
from sources.fields import BadRecordError, choice_field, objects_field, text_field, time_field

_ID = re.compile(rf"{ID_PREFIX}_[0-9a-z]{{10}}")


class Whole(NamedTuple):
    task: Task
    depends_on: list[str]
    iterations: list[Iteration]
    events: list[Event]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "Whole":
        needs = list(store.dependencies(sql, [task.id])[task.id])
        return cls(task, needs, store.iterations(sql, task.id), store.events(sql, task.id))

    def save(self, sql: Sql) -> None:
        store.erase(sql, id := self.task.id)
        store.save(sql, self.task)
        store.set_dependencies(sql, id, self.depends_on)
        for iteration in self.iterations:
            store.save_iteration(sql, id, iteration)
        for event in self.events:
            store.add_event(sql, id, event)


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
