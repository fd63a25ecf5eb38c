"""`Work`, which applies the rules of tasks to one store, with a method for each action.

A write finds its task (`lookup.py`), checks the lease (`leases.py`) and applies a transition
(`transitions.py`). For tasks that a team shares, see `team/client/tasks/router.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from agent_memory.core.times import rfc3339
from agent_memory.store.attachments import attached_code
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from agent_memory.work import idempotency, next_task, plans, read_only, results, tables
from agent_memory.work.actions import unknown_action, validate
from agent_memory.work.idempotency import KeyedWrite
from agent_memory.work.identity import with_identity
from agent_memory.work.leases import CLAIMING_ACTIONS, LeaseCheck
from agent_memory.work.lookup import TaskLookup, only_one
from agent_memory.work.model import (
    FAILURES_TO_ESCALATE,
    ID_PREFIX,
    OPEN,
    STATUSES,
    Data,
    Holder,
    Iteration,
    Partition,
    Task,
)
from agent_memory.work.next_task import Candidate
from agent_memory.work.texts import FREE_TEXT_KEYS, map_texts, normalize
from agent_memory.work.transitions import Transition
from pipeline.clock import DAY

if TYPE_CHECKING:
    from agent_memory.work import requests

TaskCallback = Callable[[Sql, Task], None]  # it runs inside the write transaction
_Write = TypeVar("_Write", bound="requests.Write")
_TaskWrite = TypeVar("_TaskWrite", bound="requests.TaskWrite")

_DEFAULT_LIMIT = 50
_OTHER_TASKS = 4  # that a brief mentions
_RECENT_ITERATIONS = FAILURES_TO_ESCALATE + 1  # the latest may still be running


class Work:
    """The tasks of one store, as one caller may see and change them.

    Each action is one transaction, and a refusal changes nothing. The options are:

    - `partitions`: for a store in which the caller has another identity for some tasks.
    - `guard`: raises to refuse a write to an existing task.
    - `on_create`: hears of each new task, before it is saved.
    - `renewable`: the only projects in which a session's leases are renewed or ended.
    - `retry_key`: stands in for a missing idempotency key, and is remembered for a day.
    """

    def __init__(
        self,
        store: StoreContext,
        caller: Caller,
        *,
        partitions: Sequence[Partition] = (),
        guard: TaskCallback = read_only.refuse_write,
        on_create: TaskCallback | None = None,
        renewable: Collection[str] | None = None,
        retry_key: str | None = None,
    ) -> None:
        self._store = store
        self._db = store.knowledge
        self._caller = with_identity(store.config, caller)
        self._guard = guard
        self._on_create = on_create
        self._renewable = renewable
        self._retry_key = retry_key
        self.lookup = TaskLookup(store, self._caller, partitions or [Partition(self._caller)])

    def do(self, action: str, arguments: Mapping[str, Any] = {}) -> Data:
        """Validate an action that an adapter or a server was given by name, and call its method."""
        request: Any = validate(action, arguments)
        match action:
            case "list_tasks":
                return self.list_tasks(request)
            case "show_task":
                return self.show_task(request)
            case "resume_work":
                return self.resume_work(request)
            case "create_task":
                return self.create_task(request)
            case "update_plan":
                return self.update_plan(request)
            case "claim_task":
                return self.claim_task(request)
            case "heartbeat":
                return self.heartbeat(request)
            case "start_iteration":
                return self.start_iteration(request)
            case "checkpoint_iteration":
                return self.checkpoint_iteration(request)
            case "abandon_iteration":
                return self.abandon_iteration(request)
            case "block_task":
                return self.block_task(request)
            case "unblock_task":
                return self.unblock_task(request)
            case "release_task":
                return self.release_task(request)
            case "complete_task":
                return self.complete_task(request)
            case "cancel_task":
                return self.cancel_task(request)
            case "take_over_task":
                return self.take_over_task(request)
            case "session_status":
                return self.session_status()
            case "renew_session":
                return self.renew_session()
            case "end_session":
                return self.end_session()
        raise unknown_action(action)

    # Reads

    def list_tasks(self, request: requests.ListTasks) -> Data:
        """Return a page of tasks, grouped by status, with the count of each status."""
        wanted = request.get("status", "open")
        groups: dict[str, Sequence[str]] = {"open": OPEN, "all": STATUSES}
        statuses = groups.get(wanted, [wanted])
        limit = request.get("limit", _DEFAULT_LIMIT)
        offset = request.get("offset", 0)
        with self._db.reading() as sql:
            projects = self.lookup.get_projects(sql, request.get("project"))
            counts = tables.count_by_status(sql, projects)
            tasks: list[Task] = []
            to_skip = offset
            for status in statuses:
                tasks += tables.page(sql, projects, status, limit - len(tasks), to_skip)
                to_skip = max(0, to_skip - counts[status])
            more = sum(counts[status] for status in statuses) - offset - len(tasks)
            shown = self.lookup.to_json(sql, tasks)
        return {"tasks": shown, "counts": counts, "more": max(0, more)}

    def show_task(self, request: requests.ShowTask) -> Data:
        """Return a task with all its iterations and events, and the code attached to it."""
        with self._db.reading() as sql:
            task = self.lookup.get(sql, request.get("task"))
            return self._state(sql, task) | {
                "iterations": self._with_turns(tables.iterations(sql, task.id)),
                "code": attached_code(sql, task.id, self.lookup.hidden),
                "events": list(map(results.event_to_json, tables.events(sql, task.id))),
            }

    def resume_work(self, request: requests.ResumeWork) -> Data:
        """Return the brief: the task to go on with, and what is known of it. It claims nothing."""
        with self._db.reading() as sql:
            candidates: list[Candidate] = []
            if "task" in request:
                named = self.lookup.get(sql, request["task"])
                candidates.append(Candidate("named", named))
                projects = [named.project]
            else:
                projects = self.lookup.get_projects(sql, request.get("project"))
            candidates += self.lookup.candidates(sql, projects)
            counts = tables.count_by_status(sql, projects)
            if not candidates:
                return {"task": None, "reason": "no_work", "counts": counts}
            reason, task = candidates[0]
            recent = tables.iterations(sql, task.id, _RECENT_ITERATIONS)
            return self._state(sql, task) | {
                "reason": reason,
                "iterations": self._with_turns(recent),
                "code": attached_code(sql, task.id, self.lookup.hidden),
                "lessons": next_task.lessons(sql, task),
                "others": _other_tasks(candidates, task),
                "counts": counts,
            }

    def escalated(self, ids: Collection[str]) -> set[str]:
        """Return those of these open tasks that have failed so often that they need the person."""
        with self._db.reading() as sql:
            return {id for id in ids if _must_escalate(sql, id)}

    # Writes

    def create_task(self, request: requests.CreateTask) -> Data:
        """Add a pending task to the project that the request names, or else to the caller's."""

        def write(sql: Sql, request: requests.CreateTask) -> Data:
            project = self.lookup.get_project(sql, request.get("project"))
            self.check_privacy(project)
            is_here = project == self._caller.project
            record_project(sql, project, self._caller.directory if is_here else None)
            task = Task(new_id(ID_PREFIX), project, request["title"])
            if self._on_create:
                self._on_create(sql, task)
            return self._apply(sql, task, Transition.create_task, request)

        return self._write_once("create_task", request, write)

    def update_plan(self, request: requests.UpdatePlan) -> Data:
        """Change a task's title, goal, priority, dependencies or steps."""
        return self._change("update_plan", request, Transition.update_plan)

    def claim_task(self, request: requests.Lease) -> Data:
        """Take the lease on a task, if it is free, expired or already the caller's."""

        def claim(transition: Transition, request: requests.Lease) -> None:
            seconds = request.get("lease_seconds", self._store.config.work.lease_seconds)
            transition.claim_task(seconds)

        return self._change("claim_task", request, claim)

    def heartbeat(self, request: requests.Lease) -> Data:
        """Renew the caller's lease. The task's version stays the same."""
        return self._change("heartbeat", request, Transition.heartbeat)

    def start_iteration(self, request: requests.StartIteration) -> Data:
        """Begin an attempt at a task that the caller holds, or that is free."""
        return self._change("start_iteration", request, Transition.start_iteration)

    def checkpoint_iteration(self, request: requests.CheckpointIteration) -> Data:
        """Record an attempt and what came of it, whether or not it was started first."""
        return self._change("checkpoint_iteration", request, Transition.checkpoint_iteration)

    def abandon_iteration(self, request: requests.AbandonIteration) -> Data:
        """End the running attempt as abandoned. The caller keeps the lease."""
        return self._change("abandon_iteration", request, Transition.abandon_iteration)

    def block_task(self, request: requests.BlockTask) -> Data:
        """Add a blocker to a task."""
        return self._change("block_task", request, Transition.block_task)

    def unblock_task(self, request: requests.StatusChange) -> Data:
        """Clear all of a task's blockers."""
        return self._change("unblock_task", request, Transition.unblock_task)

    def release_task(self, request: requests.StatusChange) -> Data:
        """End a task's lease, and any running attempt."""
        return self._change("release_task", request, Transition.release_task)

    def complete_task(self, request: requests.CompleteTask) -> Data:
        """Mark a task that the caller holds, or that is free, as completed, and end its lease."""
        return self._change("complete_task", request, Transition.complete_task)

    def cancel_task(self, request: requests.StatusChange) -> Data:
        """Mark a task as cancelled, and end its lease."""
        return self._change("cancel_task", request, Transition.cancel_task)

    # For hooks, on behalf of a session

    def take_over_task(self, request: requests.Lease) -> Data:
        """Claim a task for a session that is only starting, and may be about something else.

        Until the session acts on the task, the lease is provisional: it is not renewed, and it
        yields to the same person's other sessions.
        """

        def take_over(transition: Transition, request: requests.Lease) -> None:
            seconds = request.get("lease_seconds", self._store.config.work.lease_seconds)
            transition.claim_task(seconds, is_provisional=True)

        return self._change("claim_task", request, take_over)

    def session_status(self) -> Data:
        """Return the session's tasks, which have a running attempt, and when it last saved work."""
        with self._db.reading() as sql:
            held = self.lookup.held(sql)
            running = [
                task.id
                for task in held
                if not task.blockers and tables.running_iteration(sql, task.id)
            ]
            return {
                "tasks": self.lookup.to_json(sql, held),
                "running": running,
                "saved_at": rfc3339(tables.last_saved_at(sql, self._caller.session)),
            }

    def renew_session(self) -> Data:
        """Renew the session's leases, and return its tasks."""
        return self._change_each_lease(Transition.renew_for_session)

    def end_session(self) -> Data:
        """Make the session's leases expire now, and return its tasks."""
        return self._change_each_lease(Transition.expire_lease)

    # Steps of a write that a caller can also take alone

    def sanitize(self, request: _Write) -> _Write:
        """Return a request with its free text normalized and redacted."""
        keys = {*FREE_TEXT_KEYS, "id"}  # here an `id` is one that the caller made up for a step
        return cast(_Write, map_texts(request, lambda text: self._redact(normalize(text)), keys))

    def check_privacy(self, project: str) -> None:
        """Raise if a seal forbids the caller to write to a project."""
        self._store.privacy.check_write(project, "Use a task of this project.")

    def first_result(self, sql: Sql, action: str, request: requests.Write) -> Data | None:
        """Return the result that this store gave before under the request's idempotency key."""
        if "idempotency_key" not in request:
            return None
        keyed = KeyedWrite(self._caller, request["idempotency_key"], action, self.sanitize(request))
        return keyed.first_result(sql, self.lookup)

    def _change(
        self, action: str, request: _TaskWrite, method: Callable[[Transition, _TaskWrite], None]
    ) -> Data:
        """Apply a transition to an existing task, if its lease and its state allow that."""

        def write(sql: Sql, request: _TaskWrite) -> Data:
            task = self._writable_task(sql, action, request)
            if action in CLAIMING_ACTIONS and not task.is_held_by(Holder.of(self._caller)):
                claim = Transition(sql, self._caller, task, self.lookup)
                claim.claim_task(self._store.config.work.lease_seconds)
            return self._apply(sql, task, method, request)

        return self._write_once(action, request, write)

    def _writable_task(self, sql: Sql, action: str, request: requests.TaskWrite) -> Task:
        """Return the task that a write is for, or raise if the caller may not make that write."""
        task = self.lookup.get(sql, request.get("task"))
        is_unnamed_report = action == "checkpoint_iteration" and "task" not in request
        if is_unnamed_report and not tables.running_iteration(sql, task.id):
            task = only_one([task, *self.lookup.just_created(sql)])
        self.check_privacy(task.project)
        self._guard(sql, task)
        LeaseCheck(sql, self._caller, task).check(action, request)
        return task

    def _write_once(
        self, action: str, request: _Write, write: Callable[[Sql, _Write], Data]
    ) -> Data:
        """Call `write` in a transaction with the sanitized request, unless this is a retry."""
        request = self.sanitize(request)
        has_own_key = "idempotency_key" in request
        key = request["idempotency_key"] if has_own_key else self._retry_key
        with self._db.writing() as sql:
            if key is None:
                return write(sql, request)
            expires_at = None
            if not has_own_key:
                idempotency.delete_expired(sql)
                expires_at = sql.now() + DAY
            keyed = KeyedWrite(self._caller, key, action, request)
            result = keyed.first_result(sql, self.lookup)
            if result is None:
                result = write(sql, request)
                keyed.save_result(sql, result, expires_at)
            return result

    def _apply(
        self, sql: Sql, task: Task, method: Callable[[Transition, _Write], None], request: _Write
    ) -> Data:
        transition = Transition(sql, self._caller, task, self.lookup)
        method(transition, request)
        iteration = transition.iteration and results.iteration_to_json(transition.iteration)
        changes = {"iteration": iteration, "removed_steps": transition.removed_steps}
        return self._state(sql, task) | changes

    def _change_each_lease(self, method: Callable[[Transition], None]) -> Data:
        with self._db.writing() as sql:
            for task in self.lookup.held(sql):
                is_renewable = self._renewable is None or task.project in self._renewable
                if is_renewable and not read_only.contains(sql, task.id):
                    method(Transition(sql, self._caller, task, self.lookup))
            return {"tasks": self.lookup.to_json(sql, self.lookup.held(sql))}

    def _state(self, sql: Sql, task: Task) -> Data:
        """Return a task, with what the caller can do next."""
        [shown] = self.lookup.to_json(sql, [task])
        if task.status not in OPEN:
            return {"task": shown, "next_steps": [], "escalate": False, "allowed": []}
        partition = self.lookup.partition_of(sql, task)
        lease = LeaseCheck(sql, partition.caller, task, partition.clock_offset)
        allowed = lease.allowed()
        if lease.is_live:
            # Both would be accepted, but neither is the holder's next step.
            unlisted = {"claim_task"}
            if "start_iteration" in allowed:
                unlisted.add("checkpoint_iteration")
            allowed = [action for action in allowed if action not in unlisted]
        return {
            "task": shown,
            "next_steps": [step.id for step in plans.next_steps(task.steps)],
            "escalate": _must_escalate(sql, task.id),
            "allowed": allowed,
        }

    def _with_turns(self, iterations: Sequence[Iteration]) -> list[Data]:
        with self._store.reading() as history:
            return [
                results.iteration_to_json(each) | {"turns": results.turn_range(history, each)}
                for each in iterations
            ]

    @cached_property
    def _redact(self) -> Callable[[str], str]:
        from agent_memory.store.redactor import redactor_for  # a hook's writes have no text

        return redactor_for(self._store, self._caller).redact


def _must_escalate(sql: Sql, id: str) -> bool:
    recent = tables.iterations(sql, id, _RECENT_ITERATIONS)
    outcomes = [each.outcome for each in recent if each.ended_at is not None]
    return outcomes[-FAILURES_TO_ESCALATE:].count("failed") == FAILURES_TO_ESCALATE


def _other_tasks(candidates: Sequence[Candidate], chosen: Task) -> list[Data]:
    """Return a few more tasks. Work that is under way comes first, so that nobody does it twice."""
    tasks = sorted((each.task for each in candidates), key=lambda t: t.status != "in_progress")
    others = {task.id: task for task in tasks if task.id != chosen.id}
    return [
        {"id": task.id, "title": task.title, "status": task.status}
        for task in list(others.values())[:_OTHER_TASKS]
    ]
