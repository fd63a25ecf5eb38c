"""The typed request of each action. `actions.py` describes and validates the same arguments.

They are typed dictionaries that only the type checker imports, so they add nothing to the time
that a hook takes to start. An argument that the caller left out is absent, never None.
"""

from typing import Any, Literal, Required, TypedDict

from agent_memory.work.model import Priority


class ListTasks(TypedDict, total=False):
    """A page of the board."""

    status: str
    project: str
    limit: int
    offset: int


class ShowTask(TypedDict, total=False):
    """The task to show. By default it is the one that the caller holds."""

    task: str


class ResumeWork(TypedDict, total=False):
    """The task to brief the caller on, or the project in which to choose one."""

    task: str
    project: str


class Write(TypedDict, total=False):
    """What every write accepts."""

    idempotency_key: str


class TaskWrite(Write, total=False):
    """A write to an existing task, with the version and epoch that the caller expects."""

    task: str
    version: int
    epoch: int


class Plan(TypedDict, total=False):
    """The details that both `create_task` and `update_plan` can set."""

    goal: str
    priority: Priority
    depends_on: list[str]
    steps: list[Any]  # titles or objects, which `plans.parse_steps` checks


class CreateTask(Write, Plan, total=False):
    """A new task."""

    title: Required[str]
    project: str


class UpdatePlan(TaskWrite, Plan, total=False):
    """The details to change."""

    title: str
    force: Literal[True]


class Lease(TaskWrite, total=False):
    """A lease to take or renew, for `claim_task` and `heartbeat`."""

    lease_seconds: int


class StartIteration(TaskWrite, total=False):
    """The step to attempt, and what the caller means to try."""

    step: str
    summary: str


class CheckpointIteration(TaskWrite, total=False):
    """The report on an attempt."""

    summary: Required[str]
    outcome: str
    tests: str
    next_action: str
    step: str


class AbandonIteration(TaskWrite, total=False):
    """The report on an attempt that was given up."""

    reason: str
    tests: str
    next_action: str


class BlockTask(TaskWrite, total=False):
    """What stands in a task's way."""

    reason: Required[str]
    force: Literal[True]


class StatusChange(TaskWrite, total=False):
    """The reason for `unblock_task`, `release_task` or `cancel_task`."""

    reason: str
    force: Literal[True]


class CompleteTask(TaskWrite, total=False):
    """The final report on a task."""

    summary: str
    tests: str
