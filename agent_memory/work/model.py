"""The types of work: tasks, their steps, iterations and events, and the holders of leases."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

from agent_memory.store.caller import Caller

Data = dict[str, Any]  # arguments and results, which JSON can carry

Priority = Literal["urgent", "high", "normal", "low"]
Status = Literal["in_progress", "blocked", "pending", "completed", "cancelled"]
Outcome = Literal["running", "completed", "partial", "failed", "abandoned", "interrupted"]

ID_PREFIX = "task"
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
STATUSES: tuple[Status, ...] = get_args(Status)
OPEN = ("in_progress", "blocked", "pending")
STEP_STATUSES = ("pending", "done", "skipped")
REPORTED_OUTCOMES = ("completed", "partial", "failed")  # those that a checkpoint can give
FAILURES_TO_ESCALATE = 3


class Holder(NamedTuple):
    """One session of one identity, which is what a lease belongs to."""

    identity: str
    name: str  # the session, else the nearest thing known; empty for a terminal

    @classmethod
    def of(cls, caller: Caller) -> "Holder":
        assert caller.identity
        return cls(caller.identity, caller.session or caller.connection or caller.agent or "")


class Partition(NamedTuple):
    """Some of a store's tasks, with the caller's identity and the clock that apply to them."""

    caller: Caller
    where: str = "1 = 1"  # a condition on `tasks`
    clock_offset: int = 0  # how far their leases' clock is ahead of the store's, in milliseconds

    @property
    def holder(self) -> Holder:
        return Holder.of(self.caller)


class KnownVersion(NamedTuple):
    """The version of a task that a holder was last told. It is a row of `task_ledger`."""

    owner: str
    holder: str
    task: str
    version: int
    at: int


class Step(NamedTuple):
    """One step of a task's plan."""

    id: str
    title: str
    status: str
    after: list[str]  # the ids of the steps that come first


class Blocker(NamedTuple):
    """Something that stands in a task's way."""

    reason: str
    version: int  # of the task, once this was raised


class Task:
    """A task's current state, with its lease.

    It is no dataclass, because importing those would add a tenth to the start hook's time.
    """

    __slots__ = (  # noqa: RUF023 (in the order of the columns)
        "id", "project", "title", "goal", "priority", "status", "version", "epoch", "owner",
        "holder", "lease_seconds", "expires_at", "created_at", "updated_at", "steps", "blockers",
    )  # fmt: skip

    def __init__(
        self,
        id: str,
        project: str,
        title: str,
        goal: str = "",
        priority: int = PRIORITIES.index("normal"),
        status: str = "pending",
        version: int = 0,
        epoch: int = 0,
        owner: str | None = None,
        holder: str | None = None,
        lease_seconds: int = 0,
        expires_at: int = 0,
        created_at: int = 0,
        updated_at: int = 0,
        steps: Iterable[Step] = (),
        blockers: Iterable[Blocker] = (),
    ) -> None:
        self.id = id
        self.project = project
        self.title = title
        self.goal = goal
        self.priority = priority  # an index into PRIORITIES
        self.status = status
        self.version = version  # rises with every change
        self.epoch = epoch  # rises with every new lease
        self.owner = owner  # the lease's identity, kept after it expires
        self.holder = holder  # which of that identity's sessions
        self.lease_seconds = lease_seconds
        self.expires_at = expires_at
        self.created_at = created_at
        self.updated_at = updated_at
        self.steps = list(steps)
        self.blockers = list(blockers)

    def is_held_by(self, holder: Holder) -> bool:
        """Return whether the lease is this holder's. An expired one is, until another takes it."""
        return (self.owner, self.holder) == holder

    def is_leased(self, now: int) -> bool:
        """Return whether the task has a lease that has not expired."""
        return self.owner is not None and now < self.expires_at


class Iteration(NamedTuple):
    """One attempt at a task. The fields are in the order of the columns."""

    number: int
    step: str | None
    outcome: str
    summary: str
    tests: str
    next_action: str
    owner: str
    session: str | None
    branch: str | None
    commit: str | None
    started_at: int
    ended_at: int | None


class Event(NamedTuple):
    """One entry in a task's audit trail. The fields are in the order of the columns."""

    number: int
    at: int
    action: str
    identity: str
    agent: str | None
    session: str | None
    branch: str | None
    commit: str | None
    version: int
    epoch: int
    details: Data
