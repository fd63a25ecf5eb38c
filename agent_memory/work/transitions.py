"""What each action does to a task, once the fence has let it through."""

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import plans, tables
from agent_memory.work.actions import ACTIONS, MAX_ITEMS, invalid
from agent_memory.work.model import OPEN, PRIORITIES, Blocker, Data, Event, Holder, Iteration, Task

_DETAILS = ("title", "goal", "priority", "depends_on", "steps")


class Transition:
    """One write to one task, inside the caller's transaction. Each action is a method."""

    def __init__(self, sql: Sql, caller: Caller, task: Task, arguments: Data) -> None:
        self._sql = sql
        self._caller = caller
        self._holder = Holder.of(caller)
        self._task = task
        self._arguments = arguments
        self._now = sql.now()
        self._details: Data = {
            key: arguments[key] for key in ("reason", "force") if key in arguments
        }
        self.iteration: Iteration | None = None  # the one that it began or ended

    def make(self, action: str) -> None:
        assert action in ACTIONS
        task = self._task
        if action != "claim_task" and task.is_with(self._holder):
            self.renew()
        if action == "heartbeat":
            return
        task.version, task.updated_at = task.version + 1, self._now
        getattr(self, f"_{action}")()
        if task.status in OPEN:
            task.status = "blocked" if task.blockers else "in_progress" if task.owner else "pending"
        tables.save(self._sql, task)
        tables.enter_in_ledger(self._sql, self._holder, task)
        self._record("take_over" if "from" in self._details else action, self._details)

    def renew(self) -> None:
        """An expired lease that nobody has taken is still its holder's to pick up."""
        task = self._task
        if not task.is_leased(self._now):
            self._record("revive_lease", {"expired_at": rfc3339(task.expires_at)})
        self._extend()
        tables.save(self._sql, task)

    def expire(self) -> None:
        if self._task.is_leased(self._now):
            self._task.expires_at = self._now
            tables.save(self._sql, self._task)
            self._record("end_session", {})

    def _create_task(self) -> None:
        self._task.created_at = self._now
        self._set_details()

    def _update_plan(self) -> None:
        if not (changed := [key for key in _DETAILS if key in self._arguments]):
            message = f"update_plan needs at least one of: {', '.join(_DETAILS)}."
            raise UserError(message, "missing_field", field="steps", allowed=list(_DETAILS))
        self._details["changed"] = changed
        self._set_details()

    def _claim_task(self) -> None:
        task = self._task
        if not task.is_with(self._holder) and task.owner is not None:
            self._details["from"] = {
                "owner": task.owner,
                "session": task.holder or None,
                "epoch": task.epoch,
                "expired_at": rfc3339(task.expires_at),
            }
            self._end_iteration("interrupted")
        if not (task.is_with(self._holder) and task.is_leased(self._now)):
            task.epoch += 1
        task.owner, task.holder = self._holder
        self._extend()

    def _start_iteration(self) -> None:
        ready = [step.id for step in plans.next_steps(self._task.steps)]
        if (step := self._step()) and step not in ready:
            raise UserError(
                f"Step {step} is finished, or comes after one that is not."
                f" Steps that can start: {', '.join(ready) or 'none'}.",
                "illegal_transition",
                allowed=ready,
            )
        last = tables.iterations(self._sql, self._task.id, 1)
        caller, intent = self._caller, self._arguments.get("summary", "")
        self._save(
            Iteration(
                *(last[0].number + 1 if last else 1, step, "running", intent, "", ""),
                *(self._holder.identity, caller.session, caller.branch, caller.commit),
                *(self._now, None),
            )
        )

    def _checkpoint_iteration(self) -> None:
        self._end_iteration(self._arguments.get("outcome", "partial"))

    def _abandon_iteration(self) -> None:
        self._end_iteration("abandoned")

    def _block_task(self) -> None:
        if len(self._task.blockers) >= MAX_ITEMS:
            raise UserError(f"A task has at most {MAX_ITEMS} blockers.", "too_large")
        self._task.blockers.append(Blocker(self._arguments["reason"], self._task.version))

    def _unblock_task(self) -> None:
        self._task.blockers = []

    def _release_task(self) -> None:
        self._end_iteration("abandoned" if self._task.is_with(self._holder) else "interrupted")
        self._task.owner = self._task.holder = None

    def _complete_task(self) -> None:
        self._details |= {
            k: self._arguments[k] for k in ("summary", "tests") if k in self._arguments
        }
        self._end_iteration("completed")
        self._release_task()
        self._task.status = "completed"

    def _cancel_task(self) -> None:
        self._release_task()
        self._task.status = "cancelled"

    def _extend(self) -> None:
        task = self._task
        task.lease_seconds = self._arguments.get("lease_seconds", task.lease_seconds)
        task.expires_at = self._now + 1000 * task.lease_seconds

    def _set_details(self) -> None:
        task, given = self._task, self._arguments
        task.title, task.goal = given.get("title", task.title), given.get("goal", task.goal)
        if "priority" in given:
            task.priority = PRIORITIES.index(given["priority"])
        if "steps" in given:
            task.steps = plans.planned(given["steps"], task.steps)
        if "depends_on" in given:
            tables.set_dependencies(self._sql, task.id, given["depends_on"])
            if cycle := tables.cycle_through(self._sql, task.id):
                raise plans.cycle_error("Tasks", cycle, "depends_on")

    def _step(self) -> str | None:
        step, ids = self._arguments.get("step"), [step.id for step in self._task.steps]
        if step is not None and step not in ids:
            among = ", ".join(ids) or "there are none until update_plan adds some"
            raise invalid("step", f"the id of one of the plan's steps: {among}", allowed=ids)
        return step

    def _end_iteration(self, outcome: str) -> None:
        """The running one, if any. Only its own holder reports on it."""
        if not (iteration := tables.running(self._sql, self._task.id)):
            return
        iteration = iteration._replace(outcome=outcome, ended_at=self._now)
        if outcome != "interrupted":
            given = self._arguments
            iteration = iteration._replace(
                step=self._step() or iteration.step,
                summary=given.get("summary") or given.get("reason") or iteration.summary,
                tests=given.get("tests", ""),
                next_action=given.get("next_action", ""),
                branch=self._caller.branch or iteration.branch,
                commit=self._caller.commit or iteration.commit,
            )
        if outcome == "completed":
            self._task.steps = [
                step._replace(status="done") if step.id == iteration.step else step
                for step in self._task.steps
            ]
        self._save(iteration)

    def _save(self, iteration: Iteration) -> None:
        tables.save_iteration(self._sql, self._task.id, iteration)
        self.iteration = iteration
        self._details |= {"iteration": iteration.number, "outcome": iteration.outcome}

    def _record(self, action: str, details: Data) -> None:
        task, caller = self._task, self._caller
        who = (self._holder.identity, caller.agent, caller.session, caller.branch, caller.commit)
        event = Event(0, self._now, action, *who, task.version, task.epoch, details)
        tables.add_event(self._sql, task.id, event)
