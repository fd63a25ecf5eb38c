"""What a task is."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from agent_memory.store.caller import Caller

Data = dict[str, Any]  # arguments and results, which JSON can carry

ID_PREFIX = "task"
PRIORITIES = ("urgent", "high", "normal", "low")
OPEN = ("in_progress", "blocked", "pending")
STATUSES = (*OPEN, "completed", "cancelled")
STEP_STATUSES = ("pending", "done", "skipped")
REPORTED_OUTCOMES = ("completed", "partial", "failed")
OUTCOMES = ("running", *REPORTED_OUTCOMES, "abandoned", "interrupted")
FAILURES_TO_ESCALATE = 3


class Holder(NamedTuple):
    """A lease belongs to one session of one identity."""

    identity: str
    name: str  # the session, else the nearest thing known; empty for a terminal

    @classmethod
    def of(cls, caller: Caller) -> "Holder":
        assert caller.identity
        return cls(caller.identity, caller.session or caller.connection or caller.agent or "")


class Side(NamedTuple):
    """Some of a store's tasks, and who the caller is to those. See `sides.py`."""

    caller: Caller
    where: str
    skew: int = 0  # how far the clock of their leases is ahead of the store's, in milliseconds

    @property
    def holder(self) -> Holder:
        return Holder.of(self.caller)


class Entry(NamedTuple):
    """In the ledger: what a holder was last told of a task."""

    owner: str
    holder: str
    task: str
    version: int
    at: int


class Step(NamedTuple):
    id: str
    title: str
    status: str
    after: list[str]


class Blocker(NamedTuple):
    reason: str
    version: int  # of the task, once this was raised


class Task:
    """No dataclass, because importing those would add a tenth to the start hook's time."""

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
        self.id, self.project, self.title, self.goal = id, project, title, goal
        self.priority, self.status, self.version, self.epoch = priority, status, version, epoch
        self.owner, self.holder = owner, holder
        self.lease_seconds, self.expires_at = lease_seconds, expires_at
        self.created_at, self.updated_at = created_at, updated_at
        self.steps, self.blockers = list(steps), list(blockers)

    def is_with(self, holder: Holder) -> bool:
        """Even if the lease has expired, so long as nobody has taken it."""
        return (self.owner, self.holder) == holder

    def is_leased(self, now: int) -> bool:
        return self.owner is not None and now < self.expires_at


class Iteration(NamedTuple):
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
