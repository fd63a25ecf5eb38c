"""What a shared memory or anchor may say of other things: nothing, if they are not shared too."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.memory.model import Link
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import state
from agent_memory.team.client.seals import active_shares
from agent_memory.team.client.settings import Settings
from agent_memory.team.protocol import Scope
from sinks.history import History
from sinks.sqlite.history import SqliteHistory, connection_of


class Boundary:
    """What this machine does not hold is let through: only its id is known, and from a teammate."""

    def __init__(self, store: StoreContext, settings: Settings, scope: Scope) -> None:
        self._store = store
        self._scopes = {scope, "team"}  # its member reaches the team's too
        shares = [share for share in active_shares(store, settings) if share.scope in self._scopes]
        self._projects = {share.project for share in shares}
        self._with_sessions = {share.project for share in shares if share.sessions}

    def memory(self, sql: Sql, copy: memory_copy.MemoryCopy) -> memory_copy.MemoryCopy:
        memory, version = copy.memory, copy.version
        links = tuple(link for link in version.links if self.lets_through(sql, link))
        session = version.session if self._has_session(version.session, memory.project) else None
        origin = memory.origin
        if origin and origin.startswith(("/", "~")):
            origin = origin.rpartition("/")[2]
        return copy._replace(
            memory=memory._replace(origin=origin),
            version=version._replace(links=links, session=session),
        )

    def anchor(self, sql: Sql, copy: anchor_copies.AnchorCopy) -> anchor_copies.AnchorCopy:
        return copy._replace(
            attached=[each for each in copy.attached if self._has(sql, each.target)],
            detached={id: at for id, at in copy.detached.items() if self._has(sql, id)},
        )

    def lets_through(self, sql: Sql, link: Link) -> bool:
        if link.relation != "cites":
            return self._has(sql, link.target)
        with self._history() as history:
            cited = history.turns_cited(link.target)
        return all(session.project in self._with_sessions for session, _ in cited)

    def _has(self, sql: Sql, id: str) -> bool:
        """A memory or a task."""
        if entry := state.entry(sql, id):
            return entry.scope in self._scopes
        select = """SELECT project FROM memories WHERE id = ?1
                    UNION SELECT project FROM tasks WHERE id = ?1"""
        return all(project in self._projects for (project,) in sql.rows(select, id))

    def _has_session(self, name: str | None, project: str) -> bool:
        """One that is not captured yet is taken to be in the memory's project."""
        with self._history() as history:
            places = [each.project for each in history.sessions("name = ?", name)]
        return self._with_sessions.issuperset(places or [project])

    @contextmanager
    def _history(self) -> Iterator[History]:
        """All of it: what is sealed from the caller must not pass for unknown."""
        with self._store.reading() as history:
            yield SqliteHistory(connection_of(history), silent=True)
