"""Finds the tasks and projects that a caller names, holds or means."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from heapq import merge

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import hidden_projects, known_projects
from agent_memory.work import next_task, results, tables
from agent_memory.work.model import ID_PREFIX, Data, Holder, KnownVersion, Partition, Task
from agent_memory.work.next_task import Candidate
from pipeline.text import storable

_SHORTEST_PREFIX = len(ID_PREFIX) + 4


def only_one(choices: Sequence[Task]) -> Task:
    """Return the one task that a call could mean, or raise an error that asks which."""
    ids = list(dict.fromkeys(task.id for task in choices))
    if len(ids) == 1:
        return choices[0]
    why = f"it could be {' or '.join(ids[:5])}" if ids else "you hold none; see list_tasks"
    raise UserError(f"Name the `task`: {why}.", "missing_field", field="task", allowed=ids)


class TaskLookup:
    """A store's tasks, as one caller sees them. It changes nothing.

    Every task is in exactly one of `partitions`.
    """

    def __init__(
        self, store: StoreContext, caller: Caller, partitions: Sequence[Partition]
    ) -> None:
        self._store = store
        self._caller = caller
        self._partitions = partitions

    @cached_property
    def hidden(self) -> set[str]:
        """The projects that the caller may not see."""
        with self._store.knowledge.reading() as sql:
            return hidden_projects(sql, self._store.hidden)

    def find(self, sql: Sql, id: str) -> Task | None:
        """Return the visible task with this id, or the only one whose id starts with it."""
        prefix = f"{ID_PREFIX}_{storable(id).strip().removeprefix(f'{ID_PREFIX}_')}"
        found = tables.select(sql, "id = ?", prefix)
        if not found and len(prefix) >= _SHORTEST_PREFIX:
            found = tables.select(sql, "substr(id, 1, ?) = ? LIMIT 2", len(prefix), prefix)
        return found[0] if len(found) == 1 and found[0].project not in self.hidden else None

    def get(self, sql: Sql, id: str | None) -> Task:
        """Return the task with this id, or with no id the one that the caller means, or raise."""
        if id is not None:
            if task := self.find(sql, id):
                return task
            raise UserError(f"No one task has the id {id[:40]!r}. See list_tasks.", "not_found")
        return only_one(self.implied(sql))

    def implied(self, sql: Sql) -> list[Task]:
        """Return what a call that names no task could mean.

        Those are the tasks that the caller holds, or believes that it does. If it has worked on
        none of them, they are the ones that it has just created.
        """
        caller = self._caller
        known = list(self._claimed(sql))
        is_idle = all(tables.is_provisional(sql, task.id, who.name) for task, who in known)
        if is_idle and (created := self.just_created(sql)):
            return created
        if not (caller.session or caller.connection):  # a terminal works on many projects
            known = [(task, who) for task, who in known if caller.project in (None, task.project)]
        if not known:
            return []
        held = [task for task, holder in known if task.is_held_by(holder)]
        choices = [task for task in held if not task.blockers] or held
        # If the latest was lost, a write that is meant for it must not land on an older one.
        latest, _ = known[0]
        return choices if latest in held else [latest, *choices]

    def just_created(self, sql: Sql) -> list[Task]:
        """Return the unclaimed tasks that the caller has created since it last did work."""
        return [task for each in self._partitions for task in tables.just_created(sql, each)]

    def held(self, sql: Sql) -> list[Task]:
        """Return the tasks whose lease is the caller's, expired or not."""
        return [task for each in self._partitions for task in tables.held_by(sql, each)]

    def candidates(self, sql: Sql, projects: Sequence[str]) -> Iterator[Candidate]:
        """Yield the open tasks that a brief could be about, the best first."""
        return merge(
            *(next_task.candidates(sql, projects, each) for each in self._partitions),
            key=lambda each: (next_task.REASONS.index(each.reason), each.task.priority),
        )

    def partition_of(self, sql: Sql, task: Task) -> Partition:
        return next(each for each in self._partitions if self._within(sql, each, [task]))

    def to_json(self, sql: Sql, tasks: Sequence[Task]) -> list[Data]:
        """Return tasks as results show them, each judged by its partition's identity and clock."""
        by_id: dict[str, Data] = {}
        for partition in self._partitions:
            if within := self._within(sql, partition, tasks):
                shown = results.tasks_to_json(sql, within, partition.holder, partition.clock_offset)
                by_id |= {each["id"]: each for each in shown}
        return [by_id[task.id] for task in tasks]

    def find_projects(self, sql: Sql, pattern: str | None) -> list[str]:
        """Return the projects that match, else the caller's. A caller with none sees all."""
        here = self._caller.project
        if here and pattern is None:
            return [here]
        patterns = self._store.projects_like(pattern or "*")
        directories = ({here: self._caller.directory} if here else {}) | known_projects(sql)
        return [
            project
            for project, directory in directories.items()
            if project not in self.hidden and patterns.match(project, directory)
        ]

    def get_projects(self, sql: Sql, pattern: str | None) -> list[str]:
        """Return what `find_projects` does, but raise if a pattern matches nothing."""
        found = self.find_projects(sql, pattern)
        if not found and pattern is not None:
            message = f"No project with tasks or memories matches {pattern[:80]!r}."
            raise UserError(message, "not_found")
        return found

    def get_project(self, sql: Sql, pattern: str | None) -> str:
        """Return the one project that matches, else the caller's, or raise."""
        found = self.get_projects(sql, pattern)
        if len(found) != 1:
            message = f"Name one `project`. There are: {', '.join(found[:20]) or 'none yet'}."
            raise UserError(message, "missing_field", field="project", allowed=found[:20])
        return found[0]

    def _within(self, sql: Sql, partition: Partition, tasks: Sequence[Task]) -> Sequence[Task]:
        if len(self._partitions) == 1:
            return tasks
        ids = tables.ids_where(sql, [task.id for task in tasks], partition.where)
        return [task for task in tasks if task.id in ids]

    def _claimed(self, sql: Sql) -> Iterator[tuple[Task, Holder]]:
        """Yield the tasks that the caller has claimed and not given up, the latest first."""
        claims = [
            (known, partition)
            for partition in self._partitions
            for known in tables.known_versions(sql, "owner = ? AND holder = ?", *partition.holder)
        ]

        def latest_first(claim: tuple[KnownVersion, Partition]) -> tuple[int, str]:
            known, partition = claim
            return partition.clock_offset - known.at, known.task

        for known, partition in sorted(claims, key=latest_first):
            for task in tables.select(sql, f"id = ? AND {partition.where}", known.task):
                yield task, partition.holder
