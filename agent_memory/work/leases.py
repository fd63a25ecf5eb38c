"""The rules of leases: who may change a task, and how, in the state that it is in."""

from typing import TYPE_CHECKING

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import tables
from agent_memory.work.actions import ACTIONS
from agent_memory.work.identity import is_same_person
from agent_memory.work.model import OPEN, Holder, Task

if TYPE_CHECKING:
    from agent_memory.work.requests import TaskWrite

CLAIMING_ACTIONS = ("start_iteration", "checkpoint_iteration", "complete_task")  # of a free task


class LeaseCheck:
    """Decides what one caller may do to one task. It changes nothing."""

    def __init__(self, sql: Sql, caller: Caller, task: Task, clock_offset: int = 0) -> None:
        self._sql = sql
        self._caller = caller
        self._holder = Holder.of(caller)
        self._task = task
        self._is_own = task.is_held_by(self._holder)
        is_same = is_same_person(caller, task.owner)
        # To the same person's other sessions, a provisional lease is as good as expired.
        yields = is_same and not self._is_own and tables.is_provisional(sql, task.id, task.holder)
        self.is_live = task.is_leased(sql.now() + clock_offset) and not yields
        # This is kept for each task, so one task's version is never expected of another.
        self._known_version = tables.known_version(sql, self._holder, task.id)
        # Anyone may edit a task with no live lease, but for one who lost it and may not know.
        has_lost_it = self._known_version and not tables.is_provisional(
            sql, task.id, caller.session
        )
        self._may_edit = self._is_own or not (self.is_live or has_lost_it)
        # Working on a task claims it, unless that would take it from another person.
        self._is_free = not self._is_own and self._may_edit and (task.owner is None or is_same)

    def check(self, action: str, request: "TaskWrite") -> None:
        """Raise unless the lease, the version and the task's state all allow the action."""
        task = self._task
        is_forced = "force" in request
        if is_forced and not self._caller.is_person:
            raise UserError("Only the person can force a change, from a terminal.", "forbidden")
        if action == "claim_task":
            self._check_claim(request.get("epoch"))
        else:
            if "epoch" in request:
                self._check_epoch(request["epoch"])
            if not is_forced:
                self._check_holder(action)
        self._check_version(action, request.get("version"))
        allowed = self.allowed(is_forced)
        if action not in allowed:
            advice = f"Allowed next: {', '.join(allowed)}."
            raise UserError(
                f"{action} is not possible: {task.id} {self._describe_state()}. {advice}",
                "illegal_transition",
                status=task.status,
                allowed=allowed,
            )

    def allowed(self, is_forced: bool = False) -> list[str]:
        """Return the actions that the caller can take next."""
        task = self._task
        if task.status not in OPEN:
            return ["show_task", "create_task"]
        is_ready = not (task.blockers or tables.waiting_for(self._sql, task.id))
        is_running = tables.running_iteration(self._sql, task.id) is not None
        may_edit = self._may_edit or is_forced
        may_claim = self._is_free and is_ready
        rules = {
            # One that has an owner can always be claimed, or it would be stuck once that is gone.
            "claim_task": is_ready or task.owner is not None,
            "start_iteration": may_claim or (self._is_own and is_ready and not is_running),
            "checkpoint_iteration": may_claim or self._is_own,
            "abandon_iteration": self._is_own and is_running,
            "complete_task": may_claim or (self._is_own and is_ready),
            "heartbeat": self._is_own,
            "unblock_task": may_edit and bool(task.blockers),
            "update_plan": may_edit,
            "block_task": may_edit,
            "release_task": may_edit and task.owner is not None,
            "cancel_task": may_edit,
        }
        return [action for action, is_allowed in rules.items() if is_allowed]

    def _check_claim(self, epoch: int | None) -> None:
        if epoch not in (None, self._task.epoch):
            raise self._conflict("lease_conflict", f"is not at epoch {epoch}", self._advice())
        # Two terminals look alike, so there only the epoch shows that a claim is the holder's own.
        is_known = self._caller.session or self._caller.connection or epoch is not None
        if self.is_live and not (self._is_own and is_known):
            raise self._conflict("lease_conflict", "is already claimed", self._advice())

    def _check_holder(self, action: str) -> None:
        if action in CLAIMING_ACTIONS and self._is_free and action in self.allowed():
            return
        is_anothers = self._task.owner is not None and not self._is_own
        is_for_holder_only = "force" not in ACTIONS[action].arguments
        if not self._may_edit or (is_anothers and is_for_holder_only):
            raise self._conflict("lease_conflict", "is not yours", self._advice())

    def _check_version(self, action: str, expected: int | None) -> None:
        """Raise unless the task is at the expected version, or the one its holder was last told."""
        current = self._task.version
        if expected is None and self._is_own and action not in ("claim_task", "heartbeat"):
            expected = self._known_version or None
        if expected not in (None, current):
            advice = f"Read it with resume_work, then try again with version {current}."
            raise self._conflict("version_conflict", f"is not at version {expected}", advice)

    def _check_epoch(self, epoch: int) -> None:
        if epoch != self._task.epoch or (self._task.owner is not None and not self.is_live):
            problem = f"has no live lease of epoch {epoch}"
            raise self._conflict("lease_conflict", problem, self._advice())
        if self._task.owner is None and epoch and self._task.status in OPEN:
            raise self._conflict("lease_conflict", "has been released", self._advice())

    def _advice(self) -> str:
        if self._task.status not in OPEN:
            return f"It is {self._task.status}."
        if not self.is_live:
            return "Take it with claim_task."
        if self._is_own:
            return f"If that is you, go on with epoch {self._task.epoch}."
        return (
            "Choose another task, or wait until the lease ends. The person can end it with"
            f" `agent-memory work release_task {self._task.id} --force`."
        )

    def _describe_state(self) -> str:
        task = self._task
        if task.status not in OPEN or task.blockers:
            return f"is {task.status}"
        if waiting := tables.waiting_for(self._sql, task.id):
            return f"waits for {', '.join(waiting[:5])}"
        if task.owner is None:
            return "is not claimed"
        if tables.running_iteration(self._sql, task.id):
            return "has an iteration running"
        return "has no iteration running"

    def _conflict(self, code: str, problem: str, advice: str) -> UserError:
        task = self._task
        expires_at = rfc3339(task.expires_at) if task.owner else None
        lease = "Nobody holds it"
        if task.owner:
            until = "holds it until" if self.is_live else "held it until"
            lease = f"{task.owner} ({task.holder or 'at a terminal'}) {until} {expires_at}"
        return UserError(
            f"{task.id} {problem}, so nothing was changed. {lease}; epoch {task.epoch},"
            f" version {task.version}. {advice}",
            code,
            task=task.id,
            owner=task.owner,
            session=task.holder or None,
            epoch=task.epoch,
            version=task.version,
            expires_at=expires_at,
        )
