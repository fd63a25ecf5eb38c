"""Maps paths to projects, and checks whether a caller may put a memory at a path."""

from functools import cached_property

from agent_memory.core.errors import UserError
from agent_memory.memory import tables
from agent_memory.memory.model import PROJECTS, folder_of
from agent_memory.memory.paths import segments
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import hidden_projects, known_projects, project_key, record_project
from pipeline.projects import project_name
from pipeline.redaction import Redactor


class MemoryFolders:
    """The projects' folders, as one caller may see them and write to them."""

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        self._store = store
        self._caller = caller

    @cached_property
    def hidden(self) -> set[str]:
        """The projects that the caller may not see."""
        with self._store.knowledge.reading() as sql:
            return hidden_projects(sql, self._store.hidden)

    def locate(self, sql: Sql, path: str) -> tuple[str, str]:
        """Return a path's project, and its name within that project's folder.

        The bare name of the caller's project stands for its key.
        """
        parts = segments(path)
        if parts[:1] != ["projects"] or len(parts) < 2:
            return "", "/".join(parts)
        key = project_key(parts[1])
        here = self._caller.project
        candidates = [here, *known_projects(sql)] if here else list(known_projects(sql))
        project = next((each for each in candidates if project_key(each) == key), None)
        if project is None and here and key == project_key(project_name(here)):
            project = here
        return project or key, "/".join(parts[2:])

    def claim(self, sql: Sql, path: str, redactor: Redactor) -> tuple[str, str]:
        """Check that a new memory may have this path, and return its project and name."""
        project, name = self.locate(sql, path)
        here = self._caller.project
        if not name or (project, name) == ("", "projects"):
            example = folder_of(here) if here else f"{PROJECTS}/KEY"
            raise UserError(f"{path} is a folder. Name a file, as in {example}/x.md.", "bad_path")
        directory = self._caller.directory if project == here else None
        if project and project != here and project not in known_projects(sql):
            project, directory = self._project_in_history(project)
        is_hidden = self._store.hidden
        if project in self.hidden or (directory and is_hidden and is_hidden(project, directory)):
            raise UserError(f"{path} cannot be written from this project.", "forbidden")
        self.check_write(project)
        segments(f"{folder_of(project)}/{name}")  # the full path may be longer than the one given
        if redactor.redact(path) != path:
            raise UserError("That path looks as if it holds a secret. Choose another.", "bad_path")
        if taken := tables.blocking_memory(sql, project, name):
            raise UserError(f"{taken.path} already exists. Choose another path.", "exists")
        if project:
            record_project(sql, project, directory)
        return project, name

    def check_write(self, project: str) -> None:
        """Raise unless the caller may write to this project."""
        own = self._store.privacy.confined_to or ""
        self._store.privacy.check_write(project, f"Save it under {folder_of(own)}/.")

    def _project_in_history(self, key: str) -> tuple[str, str | None]:
        """Return the project and the directory that history has for a folder's key.

        History may know a project that has no knowledge yet, and a key alone matches no seal.
        """
        with self._store.reading() as history:
            places = history.directories()
        for project, directory in places.items():
            if project_key(project) == key:
                return project, directory
        return key, None
