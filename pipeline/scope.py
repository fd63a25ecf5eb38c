"""Which sessions are captured."""

import os
from collections.abc import Callable, Sequence

from pipeline.model import Session
from pipeline.projects import ProjectPatterns, is_within


class Scope:
    def __init__(
        self,
        only_projects: Sequence[str] = (),
        exclude_projects: Sequence[str] = (),
        exclude_paths: Sequence[str] = (),
        exclude_agents: Sequence[str] = (),
        names_of: Callable[[str], Sequence[str]] = lambda agent: [agent],
    ) -> None:
        """`names_of` gives the names by which `exclude_agents` may mean an agent."""
        self._agents, self._names_of = set(exclude_agents), names_of
        self._only = ProjectPatterns(only_projects)
        self._excluded = ProjectPatterns(exclude_projects)
        self._paths = [os.path.expanduser(path) for path in exclude_paths]
        # Part of every signature, so that a change of scope has each transcript looked at again.
        settings = (only_projects, exclude_projects, exclude_paths, exclude_agents)
        self.revision = repr([*map(sorted, settings)])

    def admits(self, session: Session, file: str = "") -> bool:
        project, cwd = session.project, session.cwd
        if self._agents.intersection(self._names_of(session.agent)):
            return False
        if self._only and not self._only.match(project, cwd):
            return False
        if self._excluded.match(project, cwd):
            return False
        return not any(is_within(path, self._paths) for path in (cwd, file) if path)
