"""Removes references to unshared things from the memories and anchors that are sent."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.memory.model import Link
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy, memory_copy
from agent_memory.team.client.knowledge import state
from agent_memory.team.client.seals import active_shares
from agent_memory.team.client.settings import Settings
from agent_memory.team.protocol import Scope
from sinks.history import History
from sinks.sqlite.history import SqliteHistory, connection_of


class ReferenceFilter:
    """Decides which links, sessions and attachments may leave this machine for one space.

    A reference to something that this machine does not have is allowed: only its id is known here,
    and that came from a teammate.
    """

    def __init__(self, store: StoreContext, settings: Settings, scope: Scope) -> None:
        self._store = store
        self._scopes = {scope, "team"}  # a member's private space may refer to the team's
        shares = [share for share in active_shares(store, settings) if share.scope in self._scopes]
        self._projects = {share.project for share in shares}
        self._with_sessions = {share.project for share in shares if share.sessions}

    def filter_memory(self, sql: Sql, copy: memory_copy.MemoryCopy) -> memory_copy.MemoryCopy:
        """Return a copy without its unshared links and session, or its origin's local folder."""
        memory = copy.memory
        version = copy.version
        links = tuple(link for link in version.links if self.allows(sql, link))
        session = (
            version.session if self._is_session_shared(version.session, memory.project) else None
        )
        origin = memory.origin
        if origin and origin.startswith(("/", "~")):
            origin = origin.rpartition("/")[2]
        return copy._replace(
            memory=memory._replace(origin=origin),
            version=version._replace(links=links, session=session),
        )

    def filter_anchor(self, sql: Sql, copy: anchor_copy.AnchorCopy) -> anchor_copy.AnchorCopy:
        """Return a copy without its attachments to unshared memories and tasks."""
        return copy._replace(
            attached=[each for each in copy.attached if self._is_shared(sql, each.target)],
            detached={id: at for id, at in copy.detached.items() if self._is_shared(sql, id)},
        )

    def allows(self, sql: Sql, link: Link) -> bool:
        """Return whether a link's target is shared."""
        if link.relation != "cites":
            return self._is_shared(sql, link.target)
        with self._history() as history:
            cited = history.turns_cited(link.target)
        return all(session.project in self._with_sessions for session, _ in cited)

    def _is_shared(self, sql: Sql, id: str) -> bool:
        """Return whether a memory or a task is shared."""
        if entry := state.get(sql, id):
            return entry.scope in self._scopes
        select = """SELECT project FROM memories WHERE id = ?1
                    UNION SELECT project FROM tasks WHERE id = ?1"""
        return all(project in self._projects for (project,) in sql.rows(select, id))

    def _is_session_shared(self, name: str | None, project: str) -> bool:
        """Return whether a session is shared. One not yet captured is taken to be in `project`."""
        with self._history() as history:
            projects = [each.project for each in history.sessions("name = ?", name)]
        return self._with_sessions.issuperset(projects or [project])

    @contextmanager
    def _history(self) -> Iterator[History]:
        """Open all of history, so that a session sealed from the caller is not taken as unknown."""
        with self._store.reading() as history:
            yield SqliteHistory(connection_of(history), silent=True)
