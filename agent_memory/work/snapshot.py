"""Snapshots of a task with its whole history: loading, saving, conversion to JSON, and merging."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agent_memory.core.times import rfc3339
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from agent_memory.work import plans, records, results, tables
from agent_memory.work.actions import MAX_TEXT
from agent_memory.work.identity import to_word
from agent_memory.work.model import PRIORITIES, Blocker, Data, Event, Iteration, KnownVersion, Task
from pipeline.records import parse

Renaming = Callable[[str], str]  # of identities
_IterationKey = tuple[int, str]


class TaskSnapshot(NamedTuple):
    """A task with its dependencies, iterations and events, as an export has it."""

    task: Task
    depends_on: list[str]
    iterations: list[Iteration]
    events: list[Event]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "TaskSnapshot":
        return cls(
            task=task,
            depends_on=list(tables.dependencies(sql, [task.id])[task.id]),
            iterations=tables.iterations(sql, task.id),
            events=tables.events(sql, task.id),
        )

    @classmethod
    def from_json(cls, data: Data) -> "TaskSnapshot":
        """Parse an export's record. Raises BadRecordError, or UserError for an invalid plan."""
        return _snapshot(parse(data, records.TaskRecord))

    def save(self, sql: Sql) -> None:
        """Store the task, in place of any with its id."""
        id = self.task.id
        tables.clear(sql, id)
        tables.save(sql, self.task)
        tables.set_dependencies(sql, id, self.depends_on)
        for iteration in self.iterations:
            tables.save_iteration(sql, id, iteration)
        for event in self.events:
            tables.add_event(sql, id, event)

    def is_within(self, other: "TaskSnapshot") -> bool:
        """Return whether the other snapshot has every event of this one."""
        return set(map(_event_key, self.events)) <= set(map(_event_key, other.events))

    def adds_to(self, other: "TaskSnapshot") -> bool:
        """Return whether this has a change that the other lacks, whatever either calls people."""
        return not set(map(change_key, self.events)) <= set(map(change_key, other.events))


class TaskTransfer(NamedTuple):
    """A snapshot with the task's known versions, so that its holder can go on in another store."""

    snapshot: TaskSnapshot
    known_versions: list[KnownVersion]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "TaskTransfer":
        return cls(TaskSnapshot.load(sql, task), tables.known_versions(sql, "task = ?", task.id))

    @classmethod
    def from_json(cls, data: Data) -> "TaskTransfer":
        """Parse a transfer's record. Raises BadRecordError, or UserError for an invalid plan."""
        record = parse(data, records.TransferRecord)
        known_versions = [
            KnownVersion(
                owner=each.owner,
                holder=each.holder or "",
                task=record.id,
                version=each.version,
                at=int(each.at),
            )
            for each in record.known_versions or []
        ]
        return cls(_snapshot(record), known_versions)

    def save(self, sql: Sql) -> None:
        record_project(sql, self.snapshot.task.project)
        self.snapshot.save(sql)
        tables.set_known_versions(sql, self.snapshot.task.id, self.known_versions)

    def rename(self, renaming: Renaming) -> "TaskTransfer":
        """Return a transfer with each identity renamed, and every other name made one word.

        The `Task` itself is changed in place.
        """
        task = self.snapshot.task
        if task.owner:
            task.owner = renaming(task.owner)
            task.holder = to_word(task.holder or "")
        snapshot = self.snapshot._replace(
            iterations=[_rename_iteration(each, renaming) for each in self.snapshot.iterations],
            events=[_rename_event(each, renaming) for each in self.snapshot.events],
        )
        known_versions = [
            each._replace(owner=renaming(each.owner), holder=to_word(each.holder))
            for each in self.known_versions
        ]
        return TaskTransfer(snapshot, known_versions)


def export_record(sql: Sql, task: Task) -> Data:
    """Return a task and its history as the JSON of a `TaskRecord`."""
    [record] = results.tasks_to_json(sql, [task], reader=None)
    del record["waiting_for"]
    if lease := record["lease"]:
        del lease["live"], lease["provisional"], lease["yours"]
    return record | {
        "iterations": list(map(results.iteration_to_json, tables.iterations(sql, task.id))),
        "events": list(map(results.event_to_json, tables.events(sql, task.id))),
    }


def transfer_record(sql: Sql, task: Task) -> Data:
    """Return a task, its history and its known versions as the JSON of a `TransferRecord`."""
    known_versions = [
        {
            "owner": each.owner,
            "holder": each.holder,
            "version": each.version,
            "at": rfc3339(each.at),
        }
        for each in tables.known_versions(sql, "task = ?", task.id)
    ]
    return export_record(sql, task) | {"ledger": known_versions}


def change_key(event: Event) -> tuple[int, int, str]:
    """Return what identifies an event in every store, since it includes nobody's name."""
    return event.at, event.version, event.action


def merge(ours: TaskSnapshot, theirs: TaskSnapshot) -> TaskSnapshot:
    """Return every iteration and event of both, with the state of the one changed last."""
    is_fast_forward = ours.is_within(theirs)
    later = theirs if is_fast_forward or theirs.task.updated_at > ours.task.updated_at else ours
    iterations = _merge_iterations(ours, theirs, later.task)
    numbers = {_iteration_key(each): each.number for each in iterations}
    events = {
        _event_key(event): event
        for snapshot in (theirs, ours)
        for event in _renumber_events(snapshot, numbers)
    }
    task = later.task
    task.version = max(ours.task.version, theirs.task.version)
    task.epoch = max(ours.task.epoch, theirs.task.epoch)
    if not is_fast_forward:
        task.version += 1
        events = {key: events[key] for key in sorted(events)}
    return TaskSnapshot(task, later.depends_on, iterations, list(events.values()))


def _merge_iterations(ours: TaskSnapshot, theirs: TaskSnapshot, task: Task) -> list[Iteration]:
    """Return the iterations of both, renumbered by start. Only the last can still be running."""
    # Of two copies of an iteration, the one that its holder reported on says more, and wins.
    copies = sorted(
        [*theirs.iterations, *ours.iterations],
        key=lambda each: (each.outcome != "running", each.outcome != "interrupted"),
    )
    by_key = {_iteration_key(each): each for each in copies}
    merged = []
    for number, key in enumerate(sorted(by_key), 1):
        iteration = by_key[key]._replace(number=number)
        may_be_running = task.owner and number == len(by_key)
        if iteration.outcome == "running" and not may_be_running:
            iteration = iteration._replace(outcome="interrupted", ended_at=task.updated_at)
        merged.append(iteration)
    return merged


def _renumber_events(snapshot: TaskSnapshot, numbers: dict[_IterationKey, int]) -> Iterator[Event]:
    """Yield a snapshot's events, each pointing to its iteration's new number."""
    new_numbers = {each.number: numbers[_iteration_key(each)] for each in snapshot.iterations}
    for event in snapshot.events:
        number = new_numbers.get(event.details.get("iteration", 0))
        yield event._replace(details=event.details | {"iteration": number}) if number else event


def _event_key(event: Event) -> tuple[int, int, str, str]:
    return event.at, event.version, event.action, event.session or event.identity


def _iteration_key(iteration: Iteration) -> _IterationKey:
    return iteration.started_at, iteration.session or iteration.owner


def _snapshot(record: records.TaskRecord) -> TaskSnapshot:
    task = Task(
        id=record.id,
        project=record.project,
        title=record.title,
        goal=record.goal or "",
        priority=PRIORITIES.index(record.priority),
        status=record.status,
        version=record.version,
        epoch=record.epoch,
        created_at=int(record.created_at),
        updated_at=int(record.updated_at),
        # Redaction can make a title longer than a caller may give.
        steps=plans.parse_steps(record.steps or [], max_title=MAX_TEXT),
        blockers=[Blocker(each.reason, each.version) for each in record.blockers or []],
    )
    if lease := record.lease:
        task.owner = lease.owner
        task.holder = lease.session or ""
        task.lease_seconds = lease.seconds
        task.expires_at = int(lease.expires_at)
    return TaskSnapshot(
        task=task,
        depends_on=record.depends_on or [],
        iterations=list(map(_iteration, record.iterations or [])),
        events=list(map(_event, record.events)),
    )


def _iteration(record: records.IterationRecord) -> Iteration:
    return Iteration(
        number=record.number,
        step=record.step,
        outcome=record.outcome,
        summary=record.summary or "",
        tests=record.tests or "",
        next_action=record.next_action or "",
        owner=record.owner,
        session=record.session,
        branch=record.branch,
        commit=record.commit,
        started_at=int(record.started_at),
        ended_at=None if record.ended_at is None else int(record.ended_at),
    )


def _event(record: records.EventRecord) -> Event:
    details = record.details or {}
    former_holder = parse(details, records.EventDetails).former_holder
    if isinstance(former_holder, records.FormerHolder):
        details["from"] = details["from"] | {"session": former_holder.session}
    if "iteration" in details:
        parse(details, records.IterationDetails)
    return Event(
        number=0,  # assigned as it is stored
        at=int(record.at),
        action=record.action,
        identity=record.identity,
        agent=record.agent,
        session=record.session,
        branch=record.branch,
        commit=record.commit,
        version=record.version,
        epoch=record.epoch,
        details=details,
    )


def _rename_iteration(iteration: Iteration, renaming: Renaming) -> Iteration:
    return iteration._replace(
        owner=renaming(iteration.owner),
        step=_optional_word(iteration.step),
        session=_optional_word(iteration.session),
        branch=_optional_word(iteration.branch),
        commit=_optional_word(iteration.commit),
    )


def _rename_event(event: Event, renaming: Renaming) -> Event:
    details = dict(event.details)
    if former := details.get("from"):
        details["from"] = former | {
            "owner": renaming(former["owner"]),
            "session": _optional_word(former["session"]),
        }
    if "changed" in details:
        details["changed"] = list(map(to_word, details["changed"]))
    return event._replace(
        identity=renaming(event.identity),
        action=to_word(event.action),
        agent=_optional_word(event.agent),
        session=_optional_word(event.session),
        branch=_optional_word(event.branch),
        commit=_optional_word(event.commit),
        details=details,
    )


def _optional_word(name: str | None) -> str | None:
    return name and to_word(name)
