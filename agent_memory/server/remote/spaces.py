"""Which of a member's two spaces a tool's call is about. What is in doubt is private."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from agent_memory.core.errors import UserError
from agent_memory.mcp.tool import Arguments
from agent_memory.memory.model import ROOT, names_a_memory
from agent_memory.memory.paths import segments
from agent_memory.memory.service import Memories
from agent_memory.recall.service import find
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import project_key
from agent_memory.team.protocol import SCOPES, Scope
from agent_memory.team.server.backend import TEAM_SPACE
from agent_memory.team.server.calls import MemberRequest
from agent_memory.work.service import Work
from pipeline.projects import project_name


class Spaces:
    def __init__(self, call: MemberRequest, caller: Caller) -> None:
        self._call = call
        self._caller = caller

    def of(self, tool: str, arguments: Arguments) -> list[Scope]:
        """Both, for a listing."""
        if tool == "memory":
            return self._of_memory(arguments)
        if tool == "work":
            return self._of_work(arguments)
        if tool in ("fetch", "replay"):
            return [self._of_id(arguments["id"].strip())]
        return ["private"]

    def project_named(self, name: object) -> tuple[str, Scope] | None:
        """Among those that are on the server."""
        named = [p for p in self._projects if name in (p, project_name(p), project_key(p))]
        if name in named:
            named = [str(name)]
        if len(named) > 1:
            raise UserError(f"Name one project of {', '.join(named[:20])}.", field="project")
        return (named[0], self._projects[named[0]]) if named else None

    @cached_property
    def _projects(self) -> dict[str, Scope]:
        """One that the member keeps private is so, even if others share it."""
        select = "SELECT project, space FROM shares WHERE space IN (?, ?) AND project != ''"
        with self._call.backend.accounts.reading() as sql:
            rows = sql.rows(select, TEAM_SPACE, self._call.space("private"))
        rows.sort(key=lambda row: row[1] != TEAM_SPACE)
        return {project: "team" if space == TEAM_SPACE else "private" for project, space in rows}

    def _of_id(self, id: str) -> Scope:
        if names_a_memory(id):
            return self._of_path(id)
        found: list[tuple[bool, Scope]] = []
        for scope in SCOPES:
            with suppress(UserError), self._call.store(scope) as its, its.reading() as history:
                session, _ = find(history, id)
                found.append((id in (session.name, session.native_id), scope))
        return max(found)[1] if found else "team"

    def _of_memory(self, arguments: Arguments) -> list[Scope]:
        path = arguments.get("old_path") or arguments.get("path", ROOT)
        if path.startswith("/") and segments(path) in ([], ["projects"]):
            return list(SCOPES) if arguments["command"] == "view" else ["private"]
        scope = self._of_path(path)
        if (new := arguments.get("new_path")) and self._of_path(new) != scope:
            raise UserError(
                "One of those is the team's and the other is private. Create a copy instead."
            )
        return [scope]

    def _of_path(self, path: str) -> Scope:
        parts = segments(path) if path.startswith("/") else []
        is_in_project = len(parts) > 1 and parts[0] == "projects"
        if is_in_project and (known := self.project_named(parts[1])):
            return known[1]
        if parts and not is_in_project:
            return "private"
        holding = self._where(lambda its: Memories(its, self._caller).one_or_all(path))
        return next(holding, "private")

    def _of_work(self, arguments: Arguments) -> list[Scope]:
        if task := arguments.get("task"):
            holding = self._where(lambda its: self._work(its, "show_task", task=task))
            return [next(holding, "team")]
        if project := arguments.get("project"):
            known = self.project_named(project)
            return [known[1] if known else "private"]
        if arguments["action"] == "list_tasks":
            return list(SCOPES)
        if arguments["action"] == "create_task":
            names = ", ".join(sorted(self._projects)[:20]) or "none yet"
            raise UserError(f"Name one `project`. There are: {names}.", field="project")
        held = list(self._where(lambda its: self._work(its, "session_status")["tasks"]))
        if len(held) > 1:
            raise UserError("You hold several tasks. Name one as `task`.")
        return held or ["team"]

    def _work(self, store: StoreContext, action: str, **arguments: object) -> Arguments:
        return Work(store, self._caller).do(action, arguments)

    def _where(self, holds: Callable[[StoreContext], object]) -> Iterator[Scope]:
        for scope in SCOPES:
            is_there = False
            with suppress(UserError), self._call.store(scope) as store:
                is_there = store.knowledge.exists() and bool(holds(store))
            if is_there:
                yield scope
