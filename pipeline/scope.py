"""Which sessions are captured."""

import os
from collections.abc import Sequence

from pipeline.projects import ProjectPatterns, is_within


class Scope:
    def __init__(
        self,
        only_projects: Sequence[str] = (),
        exclude_projects: Sequence[str] = (),
        exclude_paths: Sequence[str] = (),
    ) -> None:
        self._only = ProjectPatterns(only_projects)
        self._excluded = ProjectPatterns(exclude_projects)
        self._paths = [os.path.expanduser(path) for path in exclude_paths]
        # Part of every signature, so that a change of scope has each transcript looked at again.
        self.revision = repr([*map(sorted, (only_projects, exclude_projects, exclude_paths))])

    def admits(self, project: str | None, cwd: str | None, file: str) -> bool:
        if self._only and not self._only.match(project, cwd):
            return False
        if self._excluded.match(project, cwd):
            return False
        return not any(is_within(path, self._paths) for path in (cwd, file) if path)
