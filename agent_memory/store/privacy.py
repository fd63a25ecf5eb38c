"""Who is asking, and so what the store may show them."""

from collections.abc import Collection
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from pipeline.projects import Projects, ProjectTest
from pipeline.text import storable

if TYPE_CHECKING:
    from agent_memory.store.storage import Storage
    from pipeline.privacy.policy import Origin, Policy


class Audience(NamedTuple):
    """Whom an open store serves. It is required, so that nothing shows all by default."""

    is_owner: bool  # the person, or upkeep that shows nobody anything
    directory: str | None = None  # where they are working
    session: str | None = None  # an agent's, as <runtime>:<native id>
    projects: Collection[str] | None = None  # on a team server, the only ones that were asked for


OWNER = Audience(is_owner=True)
REMOTE_CLIENT = Audience(is_owner=False)  # inside no project


def agent_in(directory: str, session: str | None) -> Audience:
    return Audience(is_owner=False, directory=directory, session=session)


class Privacy:
    """The policy, as it applies to one audience for one command or request."""

    def __init__(self, home: Home, config: Config, audience: Audience, storage: "Storage") -> None:
        self.audience = audience
        self.has_rules = storage.is_local and has_private_projects(config)
        self._home, self._config, self._storage = home, config, storage
        self.hidden: ProjectTest | None = None
        if (allowed := audience.projects) is not None:
            self.hidden = lambda project, *_: project not in allowed
        elif self.has_rules and not audience.is_owner:
            self.hidden = self._sealed_from(next(iter(self._origins), None))

    @property
    def began_in(self) -> str | None:
        return self._origins[0].directory if self._origins else None

    @cached_property
    def policy(self) -> "Policy":
        return configured_policy(self._home, self._config)

    @cached_property
    def sealed(self) -> ProjectTest | None:
        """The test for what may not leave this machine, whoever the caller is."""
        return self._sealed_from(None) if self.has_rules else None

    @cached_property
    def confined_to(self) -> str | None:
        """The sealed project that the caller is working in, which nothing they send may leave."""
        sealed = (each for each in self._origins if self.policy.is_sealed(each))
        return next((each.project for each in sealed), None)

    def check_write(self, project: str, advice: str) -> None:
        """Refuse an agent in a sealed project a write that other projects would be shown."""
        if self.audience.is_owner or not (self.sealed and self.confined_to):
            return
        # Any other sealed project that the caller can name is under the same seal.
        if project != self.confined_to and not (project and self.sealed(project, None)):
            raise UserError(
                f"This project is sealed, so nothing is written outside it. {advice}", "forbidden"
            )

    def _sealed_from(self, inside: "Origin | None") -> ProjectTest:
        from pipeline.privacy.policy import Origin

        @cache
        def is_sealed(
            project: str | None, directory: str | None, session: str | None = None
        ) -> bool:
            return self.policy.is_sealed(Origin(project, directory, session), inside)

        return is_sealed

    @cached_property
    def _origins(self) -> "list[Origin]":
        """Return where the caller's session began, if that has been seen, and where it is now.

        The first decides what it sees, so that a `cd` opens no seal.
        """
        from pipeline.privacy.policy import Origin

        if not (self.has_rules and self.audience.directory):
            return []
        select = "SELECT cwd FROM cursors WHERE id = ? AND cwd IS NOT NULL"
        with self._storage.reading(None) as history:
            began = history.sql.rows(select, storable(self.audience.session or ""))
            directories = [*(cwd for (cwd,) in began), storable(self.audience.directory)]
            projects = Projects(history.aliases())
        return [Origin(projects.resolve(each)[0], each) for each in directories]


def has_private_projects(config: Config) -> bool:
    """Return whether any project is sealed or excluded. Most hooks need no more than this."""
    capture = config.capture
    return bool(config.privacy.sealed_projects or capture.exclude_projects or capture.exclude_paths)


def configured_policy(home: Home, config: Config) -> "Policy":
    # A hook under a config with no rules never loads these.
    from agent_memory.connect.registry import AGENTS
    from pipeline.privacy.directories import Directories
    from pipeline.privacy.policy import Patterns, Policy

    patterns = Patterns(
        only_projects=config.capture.only_projects,
        exclude_projects=config.capture.exclude_projects,
        exclude_paths=config.capture.exclude_paths,
        exclude_agents=config.capture.exclude_agents,
        sealed_projects=config.privacy.sealed_projects,
    )
    return Policy(patterns, Directories(home.places), AGENTS, _names_of)


def _names_of(agent: str) -> list[str]:
    from sources.registry import names_of  # it imports every source, which only capture needs

    return names_of(agent)
