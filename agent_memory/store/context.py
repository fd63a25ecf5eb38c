"""The stored history and knowledge. Hooks use this, so it loads none of search."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, Self

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import Audience, Privacy
from agent_memory.store.projects import adopt
from agent_memory.store.storage import SqliteStore, Store
from pipeline.clock import MINUTE, Clock, now
from pipeline.projects import ProjectPatterns, Projects, ProjectTest, find_repository
from pipeline.text import storable
from sinks.history import History
from sinks.rows import SessionRow

if TYPE_CHECKING:
    from agent_memory.team.client.http import Team


class Shelf:
    """Long-lived: it sees the store as it is at each reading.

    The store is this machine's own, unless a team server gives it one of its spaces.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        audience: Audience,
        clock: Clock = now,
        store: Store | None = None,
    ) -> None:
        self.home = home
        self.clock = clock
        self.store = store or SqliteStore(home, clock)
        self.knowledge = self.store.knowledge
        self._is_local = store is None
        self._team: Team | None = None
        self.serve(config, audience)

    def serve(self, config: Config, audience: Audience) -> None:
        """Answer the next request of a server, which keeps its store open between callers."""
        self.config = config
        self.privacy = Privacy(self.home, config, audience, self.store, self._is_local)

    @property
    def hidden(self) -> ProjectTest | None:
        """The test for what the caller may not see, or None if they may see everything."""
        return self.privacy.hidden

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reading(self) -> AbstractContextManager[History]:
        """One consistent view, whatever is written meanwhile."""
        return self.store.reading(self.hidden)

    @property
    def team(self) -> "Team | None":
        """The one that this machine has joined, as its settings are now."""
        if not (self._is_local and has_team(str(self.home.folder))):
            return None
        from agent_memory.team.client.http import Team  # most hooks can do without loading it

        self._team = Team.of(self.home, self._team)
        return self._team

    def caller(self, directory: str, agent: str | None, session: str | None) -> Caller:
        """Describe someone who works in that directory.

        An agent that has moved into a project that is sealed from it stays where it began.
        """
        with self.reading() as history:
            project, root = projects_at(directory, history)
            if self.hidden and self.hidden(project, directory) and self.privacy.began_in:
                project, root = projects_at(directory := self.privacy.began_in, history)
        adopt(self.knowledge, project, root)
        return Caller(agent, session and storable(session), storable(directory), project)

    def projects_like(self, pattern: str) -> ProjectPatterns:
        return ProjectPatterns([pattern], self._is_local)

    def close(self) -> None:
        self.store.close()
        if self._team:
            self._team.close()

    def state(self, session: SessionRow) -> Literal["active", "ended"]:
        """Says nothing about whether its work succeeded."""
        quiet_for = self.clock() - (session.updated_at or 0)
        is_quiet = quiet_for > self.config.capture.quiet_minutes * MINUTE
        return "ended" if session.ended or is_quiet else "active"


def projects_at(directory: str, history: History) -> tuple[str, str]:
    """The project, and what it was called before it had a remote."""
    project, _ = Projects(history.aliases()).resolve(directory := storable(directory))
    repository = find_repository(directory)
    return project, repository.root if repository else project
