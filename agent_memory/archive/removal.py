"""`forget`: what a request stands for, in history and in knowledge, and carrying it out."""

import sqlite3
import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from agent_memory.archive import knowledge_marks, pending_removals
from agent_memory.archive import scrub as scrubbing
from agent_memory.archive.transfer.records import hidden_sessions
from agent_memory.archive.forget.remaining_copies import backups_holding
from agent_memory.archive.forget.stored_marks import save_stored_marks
from agent_memory.archive.subjects import SUBJECTS
from agent_memory.code.model import is_id
from agent_memory.code.targets import check_anchors_movable
from agent_memory.connect.detect import calling_agent
from agent_memory.core.errors import UserError
from agent_memory.core.times import parse_range
from agent_memory.memory.archive import edited_in
from agent_memory.memory.model import names_a_memory
from agent_memory.memory.service import Memories
from agent_memory.recall.service import find, unknown_project
from agent_memory.runtime.locks import Lock
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import (
    hidden_projects,
    known_projects,
    matching_projects,
    projects_of,
)
from agent_memory.team.joined import joined_team
from pipeline.privacy.policy import Origin
from pipeline.text import storable
from sinks.history import History
from sinks.rows import ForgetRule, SessionRow, hashed_project, original_of
from sinks.sqlite import forget
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of
from sinks.sqlite.marks import RemovalLog, RemovalRecord
from sinks.sqlite.wrong_clock import boot_and_uptime

EXCERPT_CHARS = 200
_OWN_TERMINAL = "An agent ran this command. Use a terminal of your own."


@dataclass(frozen=True)
class DeletePlan:
    """What a removal takes."""

    history: forget.Plan
    titles: dict[int, str]  # of its sessions, in a preview
    knowledge: dict[str, str]  # memories, tasks and anchors: a line for each id
    edited: list[str]  # the paths of memories that stay, though they were changed there
    backups: list[str] = field(default_factory=list)  # ours that hold some of it, and are kept
    still_shared: str | None = None  # why the team server's copy has not gone yet

    @property
    def turns(self) -> int:
        return sum(self.history.turns.values())


@dataclass(frozen=True)
class Removal:
    store: StoreContext
    rules: list[ForgetRule] = field(default_factory=list)
    knowledge: DeleteRequest = DeleteRequest()  # noqa: RUF009
    excerpt: str | None = None  # for a single turn, the start of its text

    def preview(self) -> DeletePlan:
        loss, record = self._plan()
        return replace(loss, backups=backups_holding(self.store.home, record))

    def execute(self, by: Caller | None = None) -> DeletePlan:
        """Record the removal, then apply it. Once it is recorded, any command finishes it.

        `by` is who asks for it; by default, whoever started this process.
        """
        store, marks = self.store, RemovalLog(self.store.home.folder)
        if joined_team(store):
            from agent_memory.team.client.tasks import replicator  # which others need not load

            replicator.forget(
                store, self.knowledge
            )  # it only fetches, so that the plan is complete
        store.home.create()
        with Lock(store.home.removal_lock) as lock:
            lock.wait()
            loss, record = self._plan()
            _spare_pins(store, by or Caller(*calling_agent()), loss)
            save_stored_marks(store.home)
            marks.append(record)
            marks.note_scrub_due()  # even if nothing is stored: a migration's backup may hold it
            pending_removals.apply_removals(store.home)
            scrubbing.scrub_if_due(store.home)
        backups = backups_holding(store.home, record)
        return replace(loss, backups=backups, still_shared=remove_from_server(store))

    def _plan(self) -> tuple[DeletePlan, RemovalRecord]:
        """Return what would go now, as it is shown and as it is recorded."""
        now, (boot, uptime) = self.store.clock(), boot_and_uptime()
        with self.store.knowledge.reading() as sql:
            doomed = _doomed(sql, self.knowledge)
            edited = edited_in(sql, self.knowledge)
            sealed = hidden_projects(sql, self.store.hidden)
            edited = {
                id: path for id, path in edited.items() if not sealed & projects_of(sql, [id])
            }
            memories = knowledge_marks.doomed_memories(sql, doomed, now)
            conflicts = knowledge_marks.doomed_conflicts(sql, self.knowledge)
        with self.store.reading() as history:
            db = connection_of(history)
            rules = self.rules + knowledge_marks.calls_that_wrote(db, memories)
            plan = forget.plan(db, rules)
            by_key = forget.rules_by_key(db, rules, plan)
            titles = {session.id: history.title(session) for session in plan.sessions}
        plan = _as_caller_sees(self.store, plan, doomed)
        record = RemovalRecord(
            rules=rules,
            later=by_key,
            knowledge=list(doomed),
            conflicts=conflicts,
            memories=[each.mark for each in memories],
            at=now,
            boot=boot,
            uptime=uptime,
        )
        return DeletePlan(
            plan, titles, doomed, [edited[id] for id in edited if id not in doomed]
        ), record


def removal_of(
    store: StoreContext,
    id: str | None = None,
    project: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Removal:
    if bool(id) == bool(project or since or until):
        raise UserError(
            "Name a ref, a session or a memory, or give --project, --since or --until; not both."
        )
    if not (id or store.privacy.audience.is_owner):
        raise UserError(
            f"Only you can forget a project or a range of dates. {_OWN_TERMINAL}", "forbidden"
        )
    with store.reading() as opened, store.knowledge.reading() as sql:
        history = SqliteHistory(connection_of(opened), store.hidden, silent=True)
        if id:
            return _of_one(store, history, sql, storable(id.strip()))
        db = connection_of(history)
        start, asked_end = parse_range(since, until, now := store.clock())
        end = asked_end or sys.maxsize
        if not project:
            rules = _in_range(db, [ForgetRule(since=start, until=end)], now)
            return Removal(store, rules, DeleteRequest(None, (), None, start, end))
        patterns = store.projects_like(project)
        # The text of a privacy rule stands for all that the rule covers, which may be more.
        is_covered = partial(store.privacy.policy.is_covered_by, project)
        known = matching_projects(sql, patterns, None)
        known += [each[0] for each in known_projects(sql).items() if is_covered(Origin(*each))]
        covered = [s for s in all_sessions(db) if is_covered(Origin(s.project, s.cwd, s.name))]
        if not (known or covered or any(patterns.match(*place) for place in history.places())):
            raise unknown_project(history, project)
        sessions = [s for s in all_sessions(db) if patterns.match(s.project, s.cwd)]
        projects = sorted({session.project for session in sessions if session.project})
        ranges = [ForgetRule(project=hashed_project(p), since=start, until=end) for p in projects]
        if since or until:
            ranges += [ForgetRule(session.name, since=start, until=end) for session in covered]
        rules = _in_range(db, ranges, now)
        if not (since or until):
            rules += _whole(history, sessions + covered)
        return Removal(store, rules, DeleteRequest(None, (), {*known, *projects}, start, end))


def remove_from_server(store: StoreContext) -> str | None:
    """Carry a removal over to the team server's copy. Returns why that has to wait, if it does."""
    try:
        if team := joined_team(store):
            from agent_memory.team.client.sync import exchange

            exchange(store, team)
    except UserError as error:
        return (
            f"{error} If this was shared, its copy there goes with the next"
            " `agent-memory team sync`, or the service's next try."
        )
    return None


def scrub(store: StoreContext, db: sqlite3.Connection) -> None:
    """Remove every trace of deleted text from the files of both databases."""
    scrubbing.scrub_files(store.home, db)


def _in_range(db: sqlite3.Connection, ranges: list[ForgetRule], now: int) -> list[ForgetRule]:
    """End ranges at the present, since what has not been said yet cannot be forgotten.

    If a clock is wrong, stored turns may be dated later than that. Each gets a rule of its own.
    """
    ahead = [
        rule._replace(since=max(rule.since or 0, now)) for rule in ranges if (rule.until or 0) > now
    ]
    [(latest,)] = db.execute("SELECT coalesce(max(updated_at), 0) FROM sessions")
    dated_later = []
    if latest >= now:
        dated_later = forget.rules_by_key(db, ahead, forget.plan(db, ahead))
    return [rule._replace(until=min(rule.until or now, now)) for rule in ranges] + dated_later


def _as_caller_sees(store: StoreContext, plan: forget.Plan, doomed: Collection[str]) -> forget.Plan:
    """Refuse a removal that reaches into a project that is sealed from the caller."""
    if not store.hidden:
        return plan
    with store.reading() as history, store.knowledge.reading() as sql:
        hidden = hidden_sessions(history, store.hidden)
        sealed = hidden_projects(sql, store.hidden)
        projects = projects_of(sql, doomed)
    if sealed & projects or any(session.name in hidden for session in plan.sessions):
        raise UserError(f"Only you can forget that. {_OWN_TERMINAL}", "forbidden")
    kept_in = Counter({name: count for name, count in plan.kept_in.items() if name not in hidden})
    return replace(plan, kept_in=kept_in)


def _spare_pins(store: StoreContext, by: Caller, loss: DeletePlan) -> None:
    """Raise if an agent asks to remove a pinned memory, or an anchor that one is attached to."""
    memories = Memories(store, by)
    for memory in memories.under():
        if memory.id in loss.knowledge:
            memories.check(memory)
    check_anchors_movable(store, by, list(filter(is_id, loss.knowledge)))


def _of_one(store: StoreContext, history: History, sql: Sql, id: str) -> Removal:
    if _doomed(sql, DeleteRequest(id)):
        return Removal(store, knowledge=DeleteRequest(id))
    if names_a_memory(id):
        raise UserError(f"No memory has the path or id {id[:200]!r}.", "not_found")
    session, turn = find(history, id)
    if turn is None:
        rules = _whole(history, [session])
        return Removal(
            store, rules, DeleteRequest(sessions={r.session for r in rules if r.session})
        )
    [(_, text)] = history.texts([turn])
    return Removal(store, forget.turn_rules(turn), excerpt=text[:EXCERPT_CHARS])


def _doomed(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    return {id: line for each in SUBJECTS for id, line in each.doomed(sql, request).items()}


def _whole(history: History, sessions: list[SessionRow]) -> list[ForgetRule]:
    """Return rules for these sessions, their sub-agents, and the set-aside copies of them all."""
    names = dict.fromkeys(original_of(session.name) for session in sessions)
    if copied := names.keys() - {session.name for session in sessions}:
        sessions = [*sessions, *history.sessions(f"name {history.sql.among}", list(copied))]
    family = (original_of(session.name) for session in history.with_subagents(sessions))
    return [ForgetRule(name) for name in names | dict.fromkeys(family)]
