"""A machine has its own tasks, and copies of those that live on a team server.

On each side the caller goes by another name, and leases run on another clock.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import merge
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from agent_memory.work import next_task, tables
from agent_memory.work.identity import NOBODY
from agent_memory.work.model import Data, Holder, Side, Task
from agent_memory.work.results import tasks_data


class Membership(NamedTuple):
    caller: Caller = Caller(identity=NOBODY)  # as the server knows them
    scopes: Mapping[str, str] = {}  # of the projects that this machine shares
    skew: int = 0  # how far the server's clock is ahead, in milliseconds


class SharedError(UserError):
    """A write that only the server can make. It has all that is needed to send it on."""

    def __init__(self, scope: str, project: str) -> None:
        super().__init__(
            "That task lives on a team server, and this machine has joined none. Run"
            " `agent-memory team join` again.",
            "team_unreachable",
        )
        self.scope, self.project = scope, project


class Sides:
    def __init__(self, caller: Caller, membership: Membership) -> None:
        self.own = Side(caller, f"id NOT {tables.AMONG_COPIES}")
        self._shared = Side(membership.caller, f"id {tables.AMONG_COPIES}", membership.skew)

    def of(self, sql: Sql, task: Task) -> Side:
        return self._shared if tables.copies(sql, [task.id]) else self.own

    def described(self, sql: Sql, tasks: Sequence[Task]) -> list[Data]:
        copies, found = tables.copies(sql, [task.id for task in tasks]), dict[str, Data]()
        for side in (self.own, self._shared):
            if its := [task for task in tasks if (task.id in copies) == (side is self._shared)]:
                found |= {each["id"]: each for each in tasks_data(sql, its, side.holder, side.skew)}
        return [found[task.id] for task in tasks]

    def held(self, sql: Sql) -> list[Task]:
        return [task for side in self._in_use(sql) for task in tables.held_by(sql, side)]

    def candidates(self, sql: Sql, projects: Sequence[str]) -> Iterator[tuple[str, Task]]:
        return merge(
            *(next_task.candidates(sql, projects, side) for side in self._in_use(sql)),
            key=lambda found: (next_task.REASONS.index(found[0]), found[1].priority),
        )

    def meant(self, sql: Sql) -> Task:
        """By a call that names none: the task that the caller holds, or believes that it does."""
        caller = self.own.caller
        known = list(self._known(sql))
        if not (caller.session or caller.connection):  # a terminal works on many
            known = [(task, who) for task, who in known if caller.project in (None, task.project)]
        held = [task for task, holder in known if task.is_with(holder)]
        # If the latest was lost, a write that is meant for it must not land on an older one.
        choices = [task for task in held if not task.blockers] or held
        if known and (latest := known[0][0]) not in held:
            choices = [latest, *choices]
        if len(choices) == 1:
            return choices[0]
        ids = [task.id for task in choices]
        why = f"it could be {' or '.join(ids[:5])}" if ids else "you hold none; see list_tasks"
        raise UserError(f"Name the `task`: {why}.", "missing_field", field="task", allowed=ids)

    def _known(self, sql: Sql) -> Iterator[tuple[Task, Holder]]:
        """The tasks in the caller's ledgers, the latest first."""
        entries = [
            (side.skew - entry.at, entry.task, side)
            for side in self._in_use(sql)
            for entry in tables.entries(sql, "owner = ? AND holder = ?", *side.holder)
        ]
        for _, id, side in sorted(entries, key=lambda entry: entry[:2]):
            for task in tables.select(sql, f"id = ? AND {side.where}", id):
                yield task, side.holder

    def _in_use(self, sql: Sql) -> list[Side]:
        has_copies = sql.rows("SELECT 1 FROM task_copies LIMIT 1")
        return [self.own, self._shared] if has_copies else [self.own]
