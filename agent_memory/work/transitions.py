"""What each action does to a task, once `leases.py` has allowed it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import plans, tables
from agent_memory.work.actions import MAX_ITEMS, invalid_field
from agent_memory.work.lookup import TaskLookup
from agent_memory.work.model import OPEN, PRIORITIES, Blocker, Data, Event, Holder, Iteration, Task

if TYPE_CHECKING:
    from agent_memory.work import requests

_PLAN_FIELDS = ("title", "goal", "priority", "depends_on", "steps")


class Transition:
    """One write to one task, inside the caller's transaction. Each action is a method."""

    def __init__(self, sql: Sql, caller: Caller, task: Task, lookup: TaskLookup) -> None:
        self._sql = sql
        self._caller = caller
        self._holder = Holder.of(caller)
        self._task = task
        self._lookup = lookup
        self._now = sql.now()
        self._details: Data = {}  # of the event that this write records
        self.iteration: Iteration | None = None  # the one that it began or ended
        self.removed_steps: list[Data] = []

    def create_task(self, request: requests.CreateTask) -> None:
        with self._new_version("create_task"):
            self._task.created_at = self._now
            self._set_plan(request)

    def update_plan(self, request: requests.UpdatePlan) -> None:
        changed = [name for name in _PLAN_FIELDS if name in request]
        if not changed:
            message = f"update_plan needs at least one of: {', '.join(_PLAN_FIELDS)}."
            raise UserError(message, "missing_field", field="steps", allowed=list(_PLAN_FIELDS))
        with self._new_version("update_plan", is_forced="force" in request):
            self._details["changed"] = changed
            self._task.title = request.get("title", self._task.title)
            self._set_plan(request)

    def claim_task(self, lease_seconds: int, is_provisional: bool = False) -> None:
        """Give the caller the lease. Unless it was theirs and live, that begins a new epoch.

        A provisional lease stays so until its session's next event on the task.
        """
        task = self._task
        is_own = task.is_held_by(self._holder)
        is_takeover = task.owner is not None and not is_own
        with self._new_version("take_over" if is_takeover else "claim_task", renews=False):
            if is_provisional:
                self._details["provisional"] = True
            if is_takeover:
                self._details["from"] = {
                    "owner": task.owner,
                    "session": task.holder or None,
                    "epoch": task.epoch,
                    "expired_at": rfc3339(task.expires_at),
                }
                self._interrupt_iteration()
            if not (is_own and task.is_leased(self._now)):
                task.epoch += 1
            task.owner, task.holder = self._holder
            task.lease_seconds = lease_seconds
            self._extend_lease()

    def heartbeat(self, request: requests.Lease) -> None:
        self._task.lease_seconds = request.get("lease_seconds", self._task.lease_seconds)
        if self._is_provisional():
            self._record("heartbeat", {})
        self._renew_lease()

    def start_iteration(self, request: requests.StartIteration) -> None:
        step = self._validate_step(request.get("step"))
        ready = [each.id for each in plans.next_steps(self._task.steps)]
        if step and step not in ready:
            raise UserError(
                f"Step {step} is finished, or comes after one that is not."
                f" Steps that can start: {', '.join(ready) or 'none'}.",
                "illegal_transition",
                allowed=ready,
            )
        with self._new_version("start_iteration"):
            self._begin_iteration(self._now, step, request.get("summary", ""))

    def checkpoint_iteration(self, request: requests.CheckpointIteration) -> None:
        """Report on the running iteration or, if none is running, on the work since the last."""
        if not tables.running_iteration(self._sql, self._task.id):
            self._begin_iteration(self._unreported_since())
        with self._new_version("checkpoint_iteration"):
            self._report_iteration(
                request.get("outcome", "partial"),
                summary=request["summary"],
                tests=request.get("tests", ""),
                next_action=request.get("next_action", ""),
                step=request.get("step"),
            )

    def abandon_iteration(self, request: requests.AbandonIteration) -> None:
        with self._new_version("abandon_iteration", request.get("reason")):
            self._report_iteration(
                "abandoned",
                summary=request.get("reason"),
                tests=request.get("tests", ""),
                next_action=request.get("next_action", ""),
            )

    def block_task(self, request: requests.BlockTask) -> None:
        if len(self._task.blockers) >= MAX_ITEMS:
            raise UserError(f"A task has at most {MAX_ITEMS} blockers.", "too_large")
        with self._new_version("block_task", request["reason"], is_forced="force" in request):
            self._task.blockers.append(Blocker(request["reason"], self._task.version))

    def unblock_task(self, request: requests.StatusChange) -> None:
        with self._new_version("unblock_task", request.get("reason"), is_forced="force" in request):
            self._task.blockers = []

    def release_task(self, request: requests.StatusChange) -> None:
        with self._new_version("release_task", request.get("reason"), is_forced="force" in request):
            self._release(request.get("reason"))

    def complete_task(self, request: requests.CompleteTask) -> None:
        with self._new_version("complete_task"):
            if "summary" in request:
                self._details["summary"] = request["summary"]
            if "tests" in request:
                self._details["tests"] = request["tests"]
            self._report_iteration("completed", request.get("summary"), request.get("tests", ""))
            self._release()
            self._task.status = "completed"

    def cancel_task(self, request: requests.StatusChange) -> None:
        with self._new_version("cancel_task", request.get("reason"), is_forced="force" in request):
            self._release(request.get("reason"))
            self._task.status = "cancelled"

    def renew_for_session(self) -> None:
        """Extend the lease of a session that is still open, unless the lease is provisional."""
        if not self._is_provisional():
            self._renew_lease()

    def _renew_lease(self) -> None:
        """Extend the lease. One that has expired, and that nobody has taken, is revived."""
        task = self._task
        if not task.is_leased(self._now):
            self._record("revive_lease", {"expired_at": rfc3339(task.expires_at)})
        self._extend_lease()
        tables.save(self._sql, task)

    def expire_lease(self) -> None:
        """Make a live lease expire now. It stays its holder's until another takes it."""
        if self._task.is_leased(self._now):
            self._task.expires_at = self._now
            tables.save(self._sql, self._task)
            self._record("end_session", {})

    @contextmanager
    def _new_version(
        self,
        action: str,
        reason: str | None = None,
        *,
        is_forced: bool = False,
        renews: bool = True,
    ) -> Iterator[None]:
        """Save what the block changes as the task's next version, and record the event.

        A write by the lease's holder also renews the lease.
        """
        task = self._task
        if renews and task.is_held_by(self._holder):
            self._renew_lease()
        if reason is not None:
            self._details["reason"] = reason
        if is_forced:
            self._details["force"] = True
        task.version += 1
        task.updated_at = self._now
        yield
        if task.status in OPEN:
            task.status = _open_status(task)
        tables.save(self._sql, task)
        tables.update_known_version(self._sql, self._holder, task)
        self._record(action, self._details)

    def _is_provisional(self) -> bool:
        return tables.is_provisional(self._sql, self._task.id, self._task.holder)

    def _extend_lease(self) -> None:
        self._task.expires_at = self._now + 1000 * self._task.lease_seconds

    def _release(self, reason: str | None = None) -> None:
        if self._task.is_held_by(self._holder):
            self._report_iteration("abandoned", reason)
        else:
            self._interrupt_iteration()
        self._task.owner = self._task.holder = None

    def _set_plan(self, plan: requests.Plan) -> None:
        task = self._task
        needed = [self._lookup.get(self._sql, id) for id in plan.get("depends_on", [])]
        if any(each.project != task.project for each in needed):
            raise invalid_field("depends_on", "tasks of the same project")
        task.goal = plan.get("goal", task.goal)
        if "priority" in plan:
            task.priority = PRIORITIES.index(plan["priority"])
        if "steps" in plan:
            before, task.steps = task.steps, plans.revise(task.steps, plan["steps"])
            if removed := plans.removed(before, plan["steps"], task.steps):
                self.removed_steps = [step._asdict() for step in removed]
                self._details["removed_steps"] = self.removed_steps
        if "depends_on" in plan:
            tables.set_dependencies(self._sql, task.id, [each.id for each in needed])
            plans.check_dependencies(self._sql, task.id)

    def _validate_step(self, step: str | None) -> str | None:
        ids = [each.id for each in self._task.steps]
        if step is not None and step not in ids:
            among = ", ".join(ids) or "there are none until update_plan adds some"
            raise invalid_field("step", f"the id of one of the plan's steps: {among}", allowed=ids)
        return step

    def _begin_iteration(self, at: int, step: str | None = None, summary: str = "") -> None:
        previous = tables.iterations(self._sql, self._task.id, last=1)
        iteration = Iteration(
            number=previous[0].number + 1 if previous else 1,
            step=step,
            outcome="running",
            summary=summary,
            tests="",
            next_action="",
            owner=self._holder.identity,
            session=self._caller.session,
            branch=self._caller.branch,
            commit=self._caller.commit,
            started_at=at,
            ended_at=None,
        )
        self._save_iteration(iteration)

    def _unreported_since(self) -> int:
        """Return when the caller's session first touched the task after the last iteration."""
        previous = tables.iterations(self._sql, self._task.id, last=1)
        ended_at = (previous[0].ended_at or 0) if previous else 0
        first_at = tables.first_event_at(self._sql, self._task.id, self._caller.session, ended_at)
        return min(self._now, max(first_at or self._now, ended_at + 1))

    def _interrupt_iteration(self) -> None:
        """End another holder's running iteration, if any. Only its own holder reports on it."""
        if running := tables.running_iteration(self._sql, self._task.id):
            self._save_iteration(running._replace(outcome="interrupted", ended_at=self._now))

    def _report_iteration(
        self,
        outcome: str,
        summary: str | None,
        tests: str = "",
        next_action: str = "",
        step: str | None = None,
    ) -> None:
        """End the caller's running iteration, if any. Completing it marks its step as done."""
        running = tables.running_iteration(self._sql, self._task.id)
        if not running:
            return
        iteration = running._replace(
            outcome=outcome,
            ended_at=self._now,
            step=self._validate_step(step) or running.step,
            summary=summary or running.summary,
            tests=tests,
            next_action=next_action,
            branch=self._caller.branch or running.branch,
            commit=self._caller.commit or running.commit,
        )
        if outcome == "completed":
            self._task.steps = [
                each._replace(status="done") if each.id == iteration.step else each
                for each in self._task.steps
            ]
        self._save_iteration(iteration)

    def _save_iteration(self, iteration: Iteration) -> None:
        tables.save_iteration(self._sql, self._task.id, iteration)
        self.iteration = iteration
        self._details |= {"iteration": iteration.number, "outcome": iteration.outcome}

    def _record(self, action: str, details: Data) -> None:
        if self._caller.connection and not self._caller.session:  # see `tables.just_created`
            details = details | {"connection": self._caller.connection}
        event = Event(
            number=0,  # assigned as it is stored
            at=self._now,
            action=action,
            identity=self._holder.identity,
            agent=self._caller.agent,
            session=self._caller.session,
            branch=self._caller.branch,
            commit=self._caller.commit,
            version=self._task.version,
            epoch=self._task.epoch,
            details=details,
        )
        tables.add_event(self._sql, self._task.id, event)


def _open_status(task: Task) -> str:
    if task.blockers:
        return "blocked"
    return "in_progress" if task.owner else "pending"
