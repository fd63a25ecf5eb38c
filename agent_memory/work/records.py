"""The JSON record of a task with its history, as exports and transfers between stores spell it."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from agent_memory.work.model import ID_PREFIX, Outcome, Priority, Status
from pipeline.records import Timestamp

TaskId = Annotated[str, Meta(pattern=rf"\A{ID_PREFIX}_[0-9a-z]{{10}}\Z")]
NonEmpty = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, lt=2**30)]


class LeaseRecord(Struct):
    """A task's lease. Its `epoch` only repeats the task's, and is not read."""

    owner: NonEmpty
    seconds: Count
    expires_at: Timestamp
    session: str | None = None


class BlockerRecord(Struct):
    """One of a task's blockers."""

    reason: NonEmpty
    version: Count


class IterationRecord(Struct):
    """One attempt at a task."""

    number: Count
    outcome: Outcome
    owner: NonEmpty
    started_at: Timestamp
    ended_at: Timestamp | None = None
    step: str | None = None
    summary: str | None = None
    tests: str | None = None
    next_action: str | None = None
    session: str | None = None
    branch: str | None = None
    commit: str | None = None


class EventRecord(Struct):
    """One entry in the audit trail. Its number comes from its place in the list."""

    at: Timestamp
    action: NonEmpty
    identity: NonEmpty
    version: Count
    epoch: Count
    agent: str | None = None
    session: str | None = None
    branch: str | None = None
    commit: str | None = None
    details: dict[str, Any] | None = None  # stored as given, once EventDetails accepts them


class FormerHolder(Struct):
    """The holder from whom a task was taken over."""

    owner: NonEmpty
    session: str | None = None


class RemovedStep(Struct):
    """A step that a new plan left out."""

    id: str
    title: str
    status: Literal["pending", "done", "skipped"]
    after: list[str]


class EventDetails(Struct):
    """The details of an event that are read again later. An event may have others."""

    reason: str | None = None
    summary: str | None = None
    tests: str | None = None
    changed: list[str] = []
    removed_steps: list[RemovedStep] = []
    former_holder: FormerHolder | UnsetType = field(name="from", default=UNSET)


class IterationDetails(Struct):
    """The further details of an event that began or ended an iteration."""

    iteration: Count
    outcome: Outcome


class TaskRecord(Struct):
    """A task, with its iterations and events."""

    id: TaskId
    project: NonEmpty
    title: NonEmpty
    priority: Priority
    status: Status
    version: Count
    epoch: Count
    created_at: Timestamp
    updated_at: Timestamp
    events: Annotated[list[EventRecord], Meta(min_length=1)]
    goal: str | None = None
    lease: LeaseRecord | None = None
    depends_on: list[TaskId] | None = None
    steps: list[dict[str, Any]] | None = None  # checked by `plans.parse_steps`
    blockers: list[BlockerRecord] | None = None
    iterations: list[IterationRecord] | None = None


class KnownVersionRecord(Struct):
    """The version of the task that one holder was last told."""

    owner: NonEmpty
    version: Count
    at: Timestamp
    holder: str | None = None


class TransferRecord(TaskRecord):
    """A task that moves between stores with its lease, and so needs its known versions too."""

    known_versions: list[KnownVersionRecord] | None = field(name="ledger", default=None)
