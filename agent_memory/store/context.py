"""An open store, as one caller may see it. Hooks use this, so it loads none of search."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, Self, TypeVar

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import Audience, Privacy
from agent_memory.store.projects import adopt_former_names
from agent_memory.store.storage import Storage
from pipeline.clock import MINUTE, Clock, now
from pipeline.projects import ProjectPatterns, Projects, ProjectTest, find_repository
from pipeline.text import storable
from sinks.history import History
from sinks.rows import SessionRow

Cached = TypeVar("Cached")


class StoreContext:
    """History and knowledge, with the config and the privacy rules that apply to the caller.

    It may stay open for long, and sees the store as it is at each reading. The storage is this
    machine's own, or one of a team server's spaces.
    """

    def __init__(
        self,
        home: Home,
        config: Config,
        audience: Audience,
        storage: Storage,
        clock: Clock = now,
    ) -> None:
        self.home = home
        self.clock = clock
        self.storage = storage
        self.knowledge = self.storage.knowledge
        self.shares_model = False  # whether searches embed in a process that others use too
        self._cache: dict[object, Any] = {}
        self.serve(config, audience)

    def serve(self, config: Config, audience: Audience) -> None:
        """Set the config and the audience for what follows.

        A server calls this for each request, since it keeps its store open between callers.
        """
        self.config = config
        self.privacy = Privacy(self.home, config, audience, self.storage)

    @property
    def hidden(self) -> ProjectTest | None:
        """The test for what the caller may not see, or None if they may see everything."""
        return self.privacy.hidden

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reading(self) -> AbstractContextManager[History]:
        """Open a consistent view of the history, without what the caller may not see."""
        return self.storage.reading(self.hidden)

    def cached(self, make: Callable[[], Cached]) -> Cached:
        """Return what `make` returned when it was first given, such as a loaded model.

        It lasts as long as this context, and is closed with it if it has a `close` method.
        """
        if make not in self._cache:
            self._cache[make] = make()
        value: Cached = self._cache[make]
        return value

    def caller(self, directory: str, agent: str | None, session: str | None) -> Caller:
        """Describe someone who works in that directory.

        An agent that has moved into a project that is sealed from it stays where it began.
        """
        with self.reading() as history:
            project, root = projects_at(directory, history)
            if self.hidden and self.hidden(project, directory) and self.privacy.began_in:
                directory = self.privacy.began_in
                project, root = projects_at(directory, history)
        if self.knowledge.exists():
            adopt_former_names(self.knowledge, project, root)
        return Caller(
            agent=agent,
            session=session and storable(session),
            directory=storable(directory),
            project=project,
        )

    def projects_like(self, pattern: str) -> ProjectPatterns:
        """Return a matcher for the projects that a name, remote or directory refers to."""
        return ProjectPatterns([pattern], self.storage.is_local)

    def close(self) -> None:
        self.storage.close()
        for value in self._cache.values():
            if hasattr(value, "close"):
                value.close()

    def state(self, session: SessionRow) -> Literal["active", "ended"]:
        """Return whether a session is active or has ended, which says nothing of its success."""
        quiet_for = self.clock() - (session.updated_at or 0)
        is_quiet = quiet_for > self.config.capture.quiet_minutes * MINUTE
        return "ended" if session.ended or is_quiet else "active"


def projects_at(directory: str, history: History) -> tuple[str, str]:
    """Return a directory's project, and the name that it would have with no remote."""
    directory = storable(directory)
    project, _ = Projects(history.aliases()).resolve(directory)
    repository = find_repository(directory)
    return project, repository.root if repository else project
