"""Decides who may see a sealed project, and what may leave one.

- The owner, who is the person at a terminal or in the viewer, sees every project.
- An agent sees a sealed project only if its session began inside the same seal. While it works in
  a sealed project, it may write nothing that other projects would be shown.
- A remote client sees no sealed project, and nothing sealed is sent to a team server.

Every entry point opens the store with an `Audience`, and `Privacy` turns that into the test that
all reads apply. Whether a directory or project falls under a seal or an exclusion is decided by
`pipeline.privacy.policy.Policy`, which capture uses too.
"""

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
    """The caller that an open store serves. It has no default, so nothing shows all by accident."""

    is_owner: bool  # the person, or maintenance that shows nobody anything
    directory: str | None = None  # where they are working
    session: str | None = None  # an agent's, as <runtime>:<native id>
    projects: Collection[str] | None = None  # on a team server, the only ones that were asked for


OWNER = Audience(is_owner=True)
REMOTE_CLIENT = Audience(is_owner=False)  # it works in no project, so it sees no sealed one


def agent_in(directory: str, session: str | None) -> Audience:
    """Return the audience for an agent that is working in a directory."""
    return Audience(is_owner=False, directory=directory, session=session)


class Privacy:
    """The policy, as it applies to one audience for one command or request."""

    def __init__(self, home: Home, config: Config, audience: Audience, storage: "Storage") -> None:
        self.audience = audience
        self.has_rules = storage.is_local and has_private_projects(config)
        self._home = home
        self._config = config
        self._storage = storage
        self.hidden = self._hidden_from_audience()

    def _hidden_from_audience(self) -> ProjectTest | None:
        """Decide who may see a sealed project: return the test for what this audience may not see.

        None means that it may see everything.
        """
        allowed = self.audience.projects
        if allowed is not None:
            return lambda project, *_: project not in allowed
        if self.audience.is_owner or not self.has_rules:
            return None
        inside = self._origins[0] if self._origins else None
        return self._seal_test(inside)

    @property
    def began_in(self) -> str | None:
        """The directory that decides which seal the caller is inside, if there are any rules."""
        return self._origins[0].directory if self._origins else None

    @cached_property
    def policy(self) -> "Policy":
        """The seals and exclusions in the config."""
        return configured_policy(self._home, self._config)

    @cached_property
    def sealed(self) -> ProjectTest | None:
        """The test for what may not leave this machine, whoever the caller is."""
        return self._seal_test(None) if self.has_rules else None

    @cached_property
    def confined_to(self) -> str | None:
        """The sealed project that the caller is working in, which nothing they send may leave."""
        sealed = (each for each in self._origins if self.policy.is_sealed(each))
        return next((each.project for each in sealed), None)

    def check_write(self, project: str, advice: str) -> None:
        """Raise UserError if an agent in a sealed project would write outside its seal."""
        if self.audience.is_owner or not (self.sealed and self.confined_to):
            return
        # Any other sealed project that the caller can name is under the same seal.
        if project != self.confined_to and not (project and self.sealed(project, None)):
            raise UserError(
                f"This project is sealed, so nothing is written outside it. {advice}", "forbidden"
            )

    def _seal_test(self, inside: "Origin | None") -> ProjectTest:
        """Return the test for what is sealed from a caller who is `inside` a project, or none."""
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
    """Build the privacy policy from the config."""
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
