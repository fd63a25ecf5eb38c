"""`forget`: what a request stands for, in history and in knowledge, and carrying it out."""

import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent_memory.archive.subjects import SUBJECTS
from agent_memory.errors import UserError
from agent_memory.knowledge.database import Sql, SqliteDatabase
from agent_memory.knowledge.keeping import Forgetting
from agent_memory.knowledge.projects import matching_projects
from agent_memory.memory import drafts
from agent_memory.memory.keeping import edited_in
from agent_memory.memory.model import names_a_memory
from agent_memory.recall.library import find, unknown_project
from agent_memory.recall.shelf import Shelf
from agent_memory.times import parse_range
from pipeline.text import storable
from sinks.history import History
from sinks.sqlite import editing, forgetting
from sinks.sqlite.database import StoreError, automatic_backups, connect
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of
from sinks.sqlite.rows import Forgotten, SessionRow

EXCERPT_CHARS = 200


@dataclass(frozen=True)
class Loss:
    """What a removal takes."""

    history: forgetting.Plan
    titles: dict[int, str]  # of its sessions, in a preview
    knowledge: dict[str, str]  # memories, tasks and anchors: a line for each id
    edited: list[str]  # the paths of memories that stay, though they were changed there
    still_shared: str | None = None  # why the team server's copy has not gone yet

    @property
    def turns(self) -> int:
        return sum(self.history.turns.values())


@dataclass(frozen=True)
class Removal:
    shelf: Shelf
    rules: list[Forgotten] = field(default_factory=list)
    knowledge: Forgetting = Forgetting()  # noqa: RUF009
    excerpt: str | None = None  # for a single turn, the start of its text

    def preview(self) -> Loss:
        with self.shelf.reading() as history, self.shelf.knowledge.reading() as sql:
            plan = forgetting.plan(connection_of(history), self.rules)
            titles = {session.id: history.title(session) for session in plan.sessions}
            doomed = _doomed(sql, self.knowledge)
            edited = edited_in(sql, self.knowledge)
        return Loss(plan, titles, doomed, [edited[id] for id in edited if id not in doomed])

    def carry_out(self) -> Loss:
        """Knowledge goes first: if this is interrupted, the same request still names the rest."""
        loss = replace(self, rules=[]).preview()  # history's part is planned as it is removed
        if self.shelf.team:
            from agent_memory.team.exchange import PARTS  # which others need not load

            for part in PARTS:
                part.forget(self.shelf, self.knowledge)
        with closing(connect(self.shelf.home.store)) as db:
            if loss.knowledge:
                editing.demand_scrub(db)
                drafts.forget(self.shelf.home, loss.knowledge)
                with self.shelf.knowledge.writing() as sql:
                    loss = replace(loss, knowledge=_doomed(sql, self.knowledge))
                    for subject in SUBJECTS:
                        subject.forget(sql, loss.knowledge)
            if self.rules:
                loss = replace(loss, history=forgetting.forget(db, self.rules))
            scrub(self.shelf, db)
        return replace(loss, still_shared=remove_from_server(self.shelf))


def removal_of(
    shelf: Shelf,
    id: str | None = None,
    project: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Removal:
    if bool(id) == bool(project or since or until):
        raise UserError(
            "Name a ref, a session or a memory, or give --project, --since or --until; not both."
        )
    with shelf.reading() as opened, shelf.knowledge.reading() as sql:
        history = SqliteHistory(connection_of(opened), silent=True)
        if id:
            return _of_one(shelf, history, sql, storable(id.strip()))
        start, end = parse_range(since, until, now := shelf.clock())
        end = min(end or now, now)  # what has not been said yet cannot be forgotten
        if not project:
            return Removal(
                shelf, [Forgotten(since=start, until=end)], Forgetting(None, (), None, start, end)
            )
        patterns = shelf.projects_like(project)
        known = matching_projects(sql, patterns, None)
        if not (known or any(patterns.match(*place) for place in history.places())):
            raise unknown_project(history, project)
        sessions = [
            s for s in all_sessions(connection_of(history)) if patterns.match(s.project, s.cwd)
        ]
        projects = sorted({session.project for session in sessions if session.project})
        rules = [Forgotten(project=name, since=start, until=end) for name in projects]
        if not (since or until):
            rules, end = rules + _whole(history, sessions), sys.maxsize
        return Removal(shelf, rules, Forgetting(None, (), {*known, *projects}, start, end))


def remove_from_server(shelf: Shelf) -> str | None:
    """Carry a removal over to the team server's copy. Returns why that has to wait, if it does."""
    try:
        if team := shelf.team:
            from agent_memory.team.exchange import exchange

            exchange(shelf, team)
    except UserError as error:
        return (
            f"{error} If this was shared, its copy there goes with the next"
            " `agent-memory team sync`, or the service's next try."
        )
    return None


def scrub(shelf: Shelf, db: sqlite3.Connection) -> None:
    """Remove every trace of deleted text. History's mark of unfinished work stands for both."""
    if editing.needs_scrub(db) and shelf.home.knowledge.exists():
        scrub_knowledge(shelf.home.knowledge)
        shutil.rmtree(shelf.home.code_cache, ignore_errors=True)  # it has paths and names
    editing.scrub(db, shelf.home.store)


def scrub_knowledge(path: Path) -> None:
    for backup in automatic_backups(path):
        backup.unlink()
    with closing(SqliteDatabase(path)) as knowledge, knowledge.connected() as db:
        db.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
        db.execute("VACUUM")
        if not editing.empty_wal(db):
            raise StoreError(
                "The text can no longer be found, but a reader is keeping old pages of"
                f" {path} alive. Close it, then run `agent-memory forget` to finish."
            )


def _of_one(shelf: Shelf, history: History, sql: Sql, id: str) -> Removal:
    if _doomed(sql, Forgetting(id)):
        return Removal(shelf, knowledge=Forgetting(id))
    if names_a_memory(id):
        raise UserError(f"No memory has the path or id {id[:200]!r}.", "not_found")
    session, turn = find(history, id)
    if turn is None:
        rules = _whole(history, [session])
        return Removal(shelf, rules, Forgetting(sessions={r.session for r in rules if r.session}))
    [(_, text)] = history.texts([turn])
    return Removal(shelf, forgetting.turn_rules(turn), excerpt=text[:EXCERPT_CHARS])


def _doomed(sql: Sql, request: Forgetting) -> dict[str, str]:
    return {id: line for each in SUBJECTS for id, line in each.doomed(sql, request).items()}


def _whole(history: History, sessions: list[SessionRow]) -> list[Forgotten]:
    return [Forgotten(session.name) for session in history.with_subagents(sessions)]
