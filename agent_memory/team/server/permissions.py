"""The rule that only a member who shares a project may change its memories, anchors and tasks.

`StorePool` gives out the team's space only behind `WriteGuard`, which looks at what each
transaction has changed before it commits. So a route needs no check of its own.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from agent_memory.accounts.members import Member
from agent_memory.core.errors import UserError
from agent_memory.store import change_log
from agent_memory.store.knowledge import Database, Sql
from agent_memory.team.server.backend import TEAM_SPACE

_PROJECT_OF = """SELECT project FROM memories WHERE id = ?1
                 UNION SELECT project FROM anchors WHERE id = ?1
                 UNION SELECT project FROM tasks WHERE id = ?1"""
_SUPERSEDED_BY = """SELECT target, project FROM memory_links JOIN memories ON id = target
                    WHERE memory = ? AND relation = 'supersedes'"""


def shared_projects(accounts: Database, space: str, member: Member) -> dict[str, bool]:
    """Return each project that a member shares in a space, and whether its sessions go too."""
    select = "SELECT project, sessions FROM shares WHERE space = ? AND member = ?"
    with accounts.reading() as sql:
        return {project: bool(flag) for project, flag in sql.rows(select, space, member.id)}


def not_shared(project: str | None) -> UserError:
    """Return the refusal of a write to a project that the member does not share."""
    return UserError(
        f"You do not share {(project or '')[:200]!r}, so you cannot change it on the team server."
        " Run `agent-memory team share` in its folder first.",
        "not_shared",
        project=project,
    )


class _ChangePosition(NamedTuple):
    """The latest entries in the change logs of knowledge and of tasks."""

    knowledge: int
    tasks: int

    @classmethod
    def of(cls, sql: Sql) -> "_ChangePosition":
        [(tasks,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_changes")
        return cls(knowledge=change_log.last_seq(sql), tasks=tasks)

    def changed_since(self, sql: Sql) -> list[str]:
        """Return the ids of the memories, anchors and tasks that changed after this position."""
        select = """SELECT id FROM knowledge_changes WHERE seq > ?
                    UNION SELECT task FROM task_changes WHERE number > ?"""
        return [id for (id,) in sql.rows(select, self.knowledge, self.tasks)]


class WriteGuard:
    """Wraps the team's knowledge database, and refuses writes to projects a member does not share.

    `committed` is another connection to it, which shows where an item was before the write. With no
    member, no memory, anchor or task can be changed. Used by one thread at a time.
    """

    def __init__(
        self, db: Database, committed: Database, accounts: Database, member: Member | None
    ) -> None:
        self._db = db
        self._committed = committed
        self._accounts = accounts
        self._member = member
        self._checked_to: _ChangePosition | None = None  # None outside a write

    def reading(self) -> AbstractContextManager[Sql]:
        return self._db.reading()

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        """Write, and roll back with `not_shared` if that changed a project that is not shared."""
        with self._db.writing() as sql:
            if self._checked_to is not None:  # inside another block, which checks at its end
                yield sql
                return
            self._checked_to = _ChangePosition.of(sql)
            try:
                yield sql
                self._check(sql)
            finally:
                self._checked_to = None

    @contextmanager
    def writing_unchecked(self) -> Iterator[Sql]:
        """Write without the check. The rest of an enclosing write is still checked."""
        with self.writing() as sql:
            self._check(sql)
            yield sql
            self._checked_to = _ChangePosition.of(sql)

    def exists(self) -> bool:
        return self._db.exists()

    def if_free(self) -> AbstractContextManager[None]:
        return self._db.if_free()

    def close(self) -> None:
        self._db.close()

    def _check(self, sql: Sql) -> None:
        """Raise `not_shared` if the write so far has changed a project that is not shared."""
        assert self._checked_to is not None
        if not (ids := self._checked_to.changed_since(sql)):
            return
        with self._committed.reading() as before:
            projects = {each for id in ids for each in _projects_affected(before, sql, id)}
        # Read while this write holds the lock, so that nothing slips in behind an unshare.
        shared = shared_projects(self._accounts, TEAM_SPACE, self._member) if self._member else {}
        if refused := projects.difference(shared):
            raise not_shared(min(refused))


def writing_without_share(db: Database) -> AbstractContextManager[Sql]:
    """Begin a write that needs no share. It may remove the member's own things, and add nothing."""
    return db.writing_unchecked() if isinstance(db, WriteGuard) else db.writing()


def _projects_affected(before: Sql, after: Sql, id: str) -> set[str]:
    """Return an item's project before and after, and those of memories it newly supersedes."""
    projects = {project for sql in (before, after) for (project,) in sql.rows(_PROJECT_OF, id)}
    superseded = set(after.rows(_SUPERSEDED_BY, id)) - set(before.rows(_SUPERSEDED_BY, id))
    return projects | {project for _, project in superseded}
