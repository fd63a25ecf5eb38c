"""Finds which of a member's two spaces holds a project, a session, a memory or a task."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from agent_memory.core.errors import UserError
from agent_memory.memory.model import names_a_memory
from agent_memory.memory.paths import segments
from agent_memory.memory.service import Memories
from agent_memory.recall.service import find
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import project_key
from agent_memory.team.protocol import SCOPES, Scope
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.shares import visible_projects
from agent_memory.work.service import Work
from pipeline.projects import project_name


class SpaceFinder:
    """Looks in the team's space and the member's private one, for one request."""

    def __init__(self, call: MemberRequest, caller: Caller) -> None:
        self._call = call
        self._caller = caller

    @cached_property
    def projects(self) -> dict[str, Scope]:
        """The scope of each project that the member can reach."""
        return visible_projects(self._call)

    def find_project(self, name: object) -> str | None:
        """Return the project with a full name, short name or key. Raises UserError for several."""
        named = [
            each for each in self.projects if name in (each, project_name(each), project_key(each))
        ]
        if name in named:
            return str(name)
        if len(named) > 1:
            raise UserError(f"Name one project of {', '.join(named[:20])}.", field="project")
        return named[0] if named else None

    def scope_of_project(self, name: object) -> Scope:
        """Return a project's scope. An unknown project is private."""
        project = self.find_project(name)
        return self.projects[project] if project else "private"

    def scope_of_id(self, id: str) -> Scope:
        """Return the scope of a session, a turn or a memory.

        An exact id wins over a prefix match, and then the team's space over the private one.
        """
        if names_a_memory(id):
            return self.scope_of_memory(id)
        found: list[tuple[bool, Scope]] = []
        for scope in SCOPES:
            with suppress(UserError), self._call.store(scope) as store, store.reading() as history:
                session, _ = find(history, id)
                is_exact = id in (session.name, session.native_id)
                found.append((is_exact, scope))
        _, scope = max(found, default=(False, "team"))
        return scope

    def scope_of_memory(self, path: str) -> Scope:
        """Return the scope of a memory's path or id. One that neither space has is private."""
        match segments(path) if path.startswith("/") else []:
            case ["projects", name, *_]:
                if project := self.find_project(name):
                    return self.projects[project]
            case [_, *_]:
                return "private"
        scopes = self._scopes_where(lambda store: Memories(store, self._caller).find_all(path))
        return next(scopes, "private")

    def scope_of_task(self, task: str) -> Scope:
        """Return the scope of a task, or the team's if neither space has it."""
        scopes = self._scopes_where(
            lambda store: Work(store, self._caller).do("show_task", {"task": task})
        )
        return next(scopes, "team")

    def scopes_with_held_tasks(self) -> list[Scope]:
        """Return the scopes in which the caller holds a task."""
        scopes = self._scopes_where(
            lambda store: Work(store, self._caller).do("session_status", {})["tasks"]
        )
        return list(scopes)

    def _scopes_where(self, test: Callable[[StoreContext], object]) -> Iterator[Scope]:
        """Yield each scope whose store passes a test. A UserError counts as failing it."""
        for scope in SCOPES:
            has_passed = False
            with suppress(UserError), self._call.store(scope) as store:
                has_passed = store.knowledge.exists() and bool(test(store))
            if has_passed:
                yield scope
