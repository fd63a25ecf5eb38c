"""Turns what `forget` was given (an id, a project or dates) into the rules that match it."""

import sqlite3
import sys
from dataclasses import dataclass, field

from agent_memory.archive import subjects
from agent_memory.core.errors import UserError
from agent_memory.core.times import parse_range
from agent_memory.memory.model import names_a_memory
from agent_memory.recall.service import find, unknown_project
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import known_projects, matching_projects
from pipeline.privacy.policy import Origin
from pipeline.text import storable
from sinks.history import History
from sinks.rows import ForgetRule, SessionRow, hashed_project, original_of
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of
from sinks.sqlite.removal import forget, restored_copies

EXCERPT_CHARS = 200


@dataclass(frozen=True)
class Target:
    """What to forget, in history and in knowledge."""

    rules: list[ForgetRule] = field(default_factory=list)
    knowledge: DeleteRequest = field(default_factory=DeleteRequest)
    excerpt: str | None = None  # for a single turn, the start of its text


def resolve_id(store: StoreContext, id: str) -> Target:
    """Return the target for one item of knowledge, one turn, or a session with its sub-agents."""
    id = storable(id.strip())
    with store.reading() as opened, store.knowledge.reading() as sql:
        if subjects.plan_delete(sql, DeleteRequest(id=id)):
            return Target(knowledge=DeleteRequest(id=id))
        if names_a_memory(id):
            raise UserError(f"No memory has the path or id {id[:200]!r}.", "not_found")
        history = _with_empty_sessions(store, opened)
        session, turn = find(history, id)
        if turn is None:
            rules = _session_rules(history, [session])
            names = {rule.session for rule in rules if rule.session and rule.is_whole_session}
            return Target(rules, DeleteRequest(sessions=names))
        [(_, text)] = history.texts([turn])
        return Target(forget.turn_rules(turn), excerpt=text[:EXCERPT_CHARS])


def resolve_dates(store: StoreContext, since: str | None, until: str | None) -> Target:
    """Return the target for a range of dates in every project."""
    now = store.clock()
    start, end = _parse_dates(since, until, now)
    with store.reading() as history:
        rules = _end_at_present(connection_of(history), [ForgetRule(since=start, until=end)], now)
    return Target(rules, DeleteRequest(since=start, until=end))


def resolve_project(
    store: StoreContext, project: str, since: str | None, until: str | None
) -> Target:
    """Return the target for a project, or for a range of dates in it."""
    now = store.clock()
    start, end = _parse_dates(since, until, now)
    patterns = store.projects_like(project)

    def is_covered(origin: Origin) -> bool:
        """The text of a privacy rule stands for all that the rule covers, which may be more."""
        return store.privacy.policy.is_covered_by(project, origin)

    with store.reading() as opened, store.knowledge.reading() as sql:
        history = _with_empty_sessions(store, opened)
        db = connection_of(history)
        with_knowledge = matching_projects(sql, patterns, None) + [
            name
            for name, directory in known_projects(sql).items()
            if is_covered(Origin(name, directory))
        ]
        stored = list(all_sessions(db))
        covered = [each for each in stored if is_covered(Origin(each.project, each.cwd, each.name))]
        if not (
            with_knowledge or covered or any(patterns.match(*place) for place in history.places())
        ):
            raise unknown_project(history, project)
        matching = [each for each in stored if patterns.match(each.project, each.cwd)]
        projects = sorted({session.project for session in matching if session.project})
        ranges = [
            ForgetRule(project=hashed_project(name), since=start, until=end) for name in projects
        ]
        if since or until:
            ranges += [ForgetRule(session=each.name, since=start, until=end) for each in covered]
            rules = _end_at_present(db, ranges, now)
        else:
            rules = _end_at_present(db, ranges, now) + _session_rules(history, matching + covered)
    knowledge = DeleteRequest(projects={*with_knowledge, *projects}, since=start, until=end)
    return Target(rules, knowledge)


def _with_empty_sessions(store: StoreContext, history: History) -> History:
    """Return a view that also has the sessions with no message, which can be forgotten too."""
    return SqliteHistory(connection_of(history), store.hidden, silent=True)


def _parse_dates(since: str | None, until: str | None, now: int) -> tuple[int | None, int]:
    start, end = parse_range(since, until, now)
    return start, end or sys.maxsize


def _end_at_present(db: sqlite3.Connection, ranges: list[ForgetRule], now: int) -> list[ForgetRule]:
    """End ranges at the present, since what has not been said yet cannot be forgotten.

    If a clock is wrong, stored turns may be dated later than that. Each gets a rule of its own.
    """
    future = [
        rule._replace(since=max(rule.since or 0, now)) for rule in ranges if (rule.until or 0) > now
    ]
    [(latest,)] = db.execute("SELECT coalesce(max(updated_at), 0) FROM sessions")
    dated_later = []
    if latest >= now:
        dated_later = forget.rules_by_key(db, future, forget.plan(db, future))
    return [rule._replace(until=min(rule.until or now, now)) for rule in ranges] + dated_later


def _session_rules(history: History, sessions: list[SessionRow]) -> list[ForgetRule]:
    """Return rules for these sessions, their sub-agents, and the set-aside copies of them all.

    What `restore` has copied from them to other sessions goes too.
    """
    names = dict.fromkeys(original_of(session.name) for session in sessions)
    if originals := names.keys() - {session.name for session in sessions}:
        sessions = [*sessions, *history.sessions(f"name {history.sql.among}", list(originals))]
    family = (original_of(session.name) for session in history.with_subagents(sessions))
    names |= dict.fromkeys(family)
    copies = restored_copies.rules(connection_of(history), names)
    return [*(ForgetRule(session=name) for name in names), *copies]
