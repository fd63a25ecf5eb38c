"""The one way in to work, for the tool, the command line, hooks and the viewer alike."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.attachments import code_of
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.store.projects import hidden_projects, known_projects, record_project
from agent_memory.work import next_task, plans, tables
from agent_memory.work.actions import SESSION_ACTIONS, action_named, checked, invalid
from agent_memory.work.identity import as_member, identity
from agent_memory.work.leases import LeaseCheck
from agent_memory.work.model import (
    FAILURES_TO_ESCALATE,
    ID_PREFIX,
    OPEN,
    STATUSES,
    Data,
    Holder,
    Iteration,
    Task,
)
from agent_memory.work.results import event_data, iteration_data
from agent_memory.work.sides import Membership, SharedError, Sides
from agent_memory.work.texts import WRITTEN, rewritten, tidied
from agent_memory.work.transitions import Transition
from agent_memory.work.turns import turns_of
from pipeline.clock import DAY
from pipeline.text import digest, storable

_OTHER_TASKS = 4
_SHORTEST_PREFIX = len(ID_PREFIX) + 4
_SEALED_ADVICE = "Use a task of this project."
_NO_TEAM = Membership()


class Work:
    """As one caller may see and change it. A write to a shared task raises SharedError.

    `renewable` names the only projects in which a session's leases are renewed or ended.
    """

    def __init__(
        self,
        store: StoreContext,
        caller: Caller,
        membership: Membership = _NO_TEAM,
        renewable: Collection[str] | None = None,
    ) -> None:
        if caller.member:
            caller = as_member(caller)
        else:
            caller = caller._replace(identity=identity(store.config, caller.identity))
        self._store, self._caller, self._holder = store, caller, Holder.of(caller)
        self._sides, self._scopes = Sides(caller, membership), membership.scopes
        self._renewable = renewable

    def do(
        self, action: str, arguments: Mapping[str, Any] = {}, retry_key: str | None = None
    ) -> Data:
        """One of `actions.py`, in one transaction. A refusal changes nothing.

        `retry_key` stands in for a missing idempotency key, and is remembered for a day.
        """
        given, db = checked(action, arguments), self._store.knowledge
        reads_only = action_named(action).reads_only
        if reads_only or action in SESSION_ACTIONS:
            method: Callable[[Sql, Data], Data] = getattr(self, f"_{action}")
            with db.reading() if reads_only else db.writing() as sql:
                return method(sql, given)
        key, given = given.pop("idempotency_key", None), self.cleaned(given)
        with db.writing() as sql:
            if key is not None:
                return self._write_once(sql, action, given, key, None)
            if retry_key is None:
                return self._write(sql, action, given)
            sql.run("DELETE FROM task_requests WHERE expires_at < ?", sql.now())
            return self._write_once(sql, action, given, retry_key, sql.now() + DAY)

    def cleaned(self, given: Data) -> Data:
        """Among arguments, an `id` is one that the caller has made up for a step."""
        return dict(rewritten(given, lambda text: self._redact(tidied(text)), {*WRITTEN, "id"}))

    def _write_once(self, sql: Sql, action: str, given: Data, key: str, until: int | None) -> Data:
        key = str(digest(storable(key)))
        # Another session's claim is another request, or it would be told that it has the lease.
        place = {"claim_task": self._holder.name, "create_task": self._caller.project}.get(action)
        if is_implied := action != "create_task" and "task" not in given:
            place = self._holder.name  # as is whichever task another session holds
        content = digest(json.dumps([action, given, place], sort_keys=True))
        find = "SELECT digest, task, result FROM task_requests WHERE identity = ? AND key = ?"
        for first_content, id, first_result in sql.rows(find, self._holder.identity, key):
            first: Data = json.loads(first_result)
            if first_content != content or (is_implied and self._has_moved_on(sql, first["task"])):
                raise UserError(
                    "That idempotency key was used for another request, so nothing was changed."
                    " Repeat that request exactly, or use a new key.",
                    "idempotency_conflict",
                )
            self._find(sql, id)
            return first
        result = self._write(sql, action, given)
        row = (self._holder.identity, key, content, result["task"]["id"], json.dumps(result), until)
        sql.run(f"INSERT INTO task_requests VALUES {placeholders(len(row))}", *row)
        return result

    def _has_moved_on(self, sql: Sql, told: Data) -> bool:
        """Whether a request that names no task would by now be meant for another."""
        return any(
            task.id != told["id"] and str(rfc3339(task.updated_at)) > told["updated_at"]
            for task in self._sides.held(sql)
        )

    def _write(self, sql: Sql, action: str, given: Data) -> Data:
        if action == "create_task":
            task = Task(new_id(ID_PREFIX), self._project_to_add_to(sql, given), given["title"])
            self._store.privacy.check_write(task.project, _SEALED_ADVICE)
            if scope := self._scopes.get(task.project):
                raise SharedError(scope, task.project)
            if self._caller.member:
                tables.publish(sql, task.id, self._caller.member)
        else:
            task = self._target(sql, given)
            self._store.privacy.check_write(task.project, _SEALED_ADVICE)
            if place := tables.copies(sql, [task.id]).get(task.id):
                raise SharedError(*place)
            LeaseCheck(sql, self._caller, task).check(action, given)
        if action == "claim_task":
            given = {"lease_seconds": self._store.config.work.lease_seconds} | given
        if "depends_on" in given:
            needed = [self._find(sql, id) for id in given["depends_on"]]
            if any(each.project != task.project for each in needed):
                raise invalid("depends_on", "tasks of the same project")
            given = given | {"depends_on": [each.id for each in needed]}
        change = Transition(sql, self._caller, task, given)
        change.make(action)
        iteration = change.iteration and iteration_data(change.iteration)
        return self._standing(sql, task) | {"iteration": iteration}

    def _list_tasks(self, sql: Sql, given: Data) -> Data:
        projects, wanted = self._projects(sql, given), given.get("status", "open")
        counts, statuses = self._counts(sql, projects), {"open": OPEN, "all": STATUSES}
        tasks, limit, skip = list[Task](), given.get("limit", 50), given.get("offset", 0)
        for status in (shown := statuses.get(wanted, (wanted,))):
            order = tables.IN_ORDER if status in OPEN else "ORDER BY updated_at DESC, id"
            where = (
                f"project IN {placeholders(len(projects))} AND status = ? {order} LIMIT ? OFFSET ?"
            )
            tasks += tables.select(sql, where, *projects, status, limit - len(tasks), skip)
            skip = max(0, skip - counts[status])
        more = sum(counts[status] for status in shown) - given.get("offset", 0) - len(tasks)
        described = self._sides.described(sql, tasks)
        return {"tasks": described, "counts": counts, "more": max(0, more)}

    def _show_task(self, sql: Sql, given: Data) -> Data:
        task = self._target(sql, given)
        return self._standing(sql, task) | {
            "iterations": self._with_turns(tables.iterations(sql, task.id)),
            "code": code_of(sql, task.id, self._hidden),
            "events": list(map(event_data, tables.events(sql, task.id))),
        }

    def _resume_work(self, sql: Sql, given: Data) -> Data:
        named = [("named", self._find(sql, given["task"]))] if "task" in given else []
        projects = [named[0][1].project] if named else self._projects(sql, given)
        found = [*named, *self._sides.candidates(sql, projects)]
        counts = self._counts(sql, projects)
        if not found:
            return {"task": None, "reason": "no_work", "counts": counts}
        reason, task = found[0]
        # Work that is under way elsewhere comes first, so that nobody does it twice.
        rest = sorted((each for _, each in found), key=lambda each: OPEN[0] != each.status)
        others = islice(
            {each.id: each for each in rest if each.id != task.id}.values(), _OTHER_TASKS
        )
        recent = tables.iterations(sql, task.id, FAILURES_TO_ESCALATE + 1)
        return self._standing(sql, task) | {
            "reason": reason,
            "iterations": self._with_turns(recent),
            "code": code_of(sql, task.id, self._hidden),
            "lessons": next_task.lessons(sql, task),
            "others": [
                {"id": each.id, "title": each.title, "status": each.status} for each in others
            ],
            "counts": counts,
        }

    def _session_status(self, sql: Sql, _: Data) -> Data:
        held = self._sides.held(sql)
        [(checkpointed,)] = sql.rows(
            """SELECT max(at) FROM task_events WHERE session = ? AND action IN (
                   'checkpoint_iteration', 'abandon_iteration', 'complete_task', 'block_task')""",
            self._caller.session,
        )
        latest_memory = "SELECT max(at) FROM memories WHERE session = ?"
        [(remembered,)] = sql.rows(latest_memory, self._caller.session)
        return {
            "tasks": self._sides.described(sql, held),
            "running": [t.id for t in held if not t.blockers and tables.running(sql, t.id)],
            "saved_at": rfc3339(max(checkpointed or 0, remembered or 0) or None),
        }

    def _renew_session(self, sql: Sql, _: Data) -> Data:
        return self._to_each_lease(sql, Transition.renew)

    def _end_session(self, sql: Sql, _: Data) -> Data:
        return self._to_each_lease(sql, Transition.expire)

    def _to_each_lease(self, sql: Sql, act: Callable[[Transition], None]) -> Data:
        for task in tables.held_by(sql, self._sides.own):
            if self._renewable is None or task.project in self._renewable:
                act(Transition(sql, self._caller, task, {}))
        return {"tasks": self._sides.described(sql, self._sides.held(sql))}

    def _standing(self, sql: Sql, task: Task) -> Data:
        recent = tables.iterations(sql, task.id, FAILURES_TO_ESCALATE + 1)
        ended = [each.outcome for each in recent if each.ended_at is not None]
        is_failing = ended[-FAILURES_TO_ESCALATE:] == ["failed"] * FAILURES_TO_ESCALATE
        is_open, side = task.status in OPEN, self._sides.of(sql, task)
        allowed = LeaseCheck(sql, side.caller, task, side.skew).allowed() if is_open else []
        if task.is_leased(sql.now() + side.skew):
            allowed = [action for action in allowed if action != "claim_task"]
        return {
            "task": self._sides.described(sql, [task])[0],
            "next_steps": [step.id for step in plans.next_steps(task.steps) if is_open],
            "escalate": is_open and is_failing,
            "allowed": allowed,
        }

    def _with_turns(self, iterations: Sequence[Iteration]) -> list[Data]:
        with self._store.reading() as history:
            return [iteration_data(it) | {"turns": turns_of(history, it)} for it in iterations]

    def _counts(self, sql: Sql, projects: Sequence[str]) -> dict[str, int]:
        return dict.fromkeys(STATUSES, 0) | tables.counts(sql, projects)

    def _target(self, sql: Sql, given: Data) -> Task:
        return self._find(sql, given["task"] if "task" in given else self._sides.meant(sql).id)

    def _find(self, sql: Sql, id: str) -> Task:
        """By its id, or a start of it that no other has."""
        start = f"{ID_PREFIX}_{storable(id).strip().removeprefix(f'{ID_PREFIX}_')}"
        found = tables.select(sql, "id = ?", start)
        if not found and len(start) >= _SHORTEST_PREFIX:
            found = tables.select(sql, "substr(id, 1, ?) = ? LIMIT 2", len(start), start)
        if len(found) != 1 or found[0].project in self._hidden:
            raise UserError(f"No one task has the id {id[:40]!r}. See list_tasks.", "not_found")
        return found[0]

    def _projects(self, sql: Sql, given: Data) -> list[str]:
        """Those named, else the caller's. A caller with none sees all."""
        here = self._caller.project
        if here and "project" not in given:
            return [here]
        patterns = self._store.projects_like(given.get("project", "*"))
        known = ({here: self._caller.directory} if here else {}) | known_projects(sql)
        found = [p for p, at in known.items() if p not in self._hidden and patterns.match(p, at)]
        if not found and "project" in given:
            message = f"No project with tasks or memories matches {given['project'][:80]!r}."
            raise UserError(message, "not_found")
        return found

    def _project_to_add_to(self, sql: Sql, given: Data) -> str:
        found = self._projects(sql, given)
        if len(found) != 1:
            message = f"Name one `project`. There are: {', '.join(found[:20]) or 'none yet'}."
            raise UserError(message, "missing_field", field="project", allowed=found[:20])
        is_here = found[0] == self._caller.project
        record_project(sql, found[0], self._caller.directory if is_here else None)
        return found[0]

    @cached_property
    def _redact(self) -> Callable[[str], str]:
        from agent_memory.store.redactor import redactor_for  # a hook's writes have no text

        return redactor_for(self._store, self._caller).redact

    @cached_property
    def _hidden(self) -> set[str]:
        with self._store.knowledge.reading() as sql:
            return hidden_projects(sql, self._store.hidden)
