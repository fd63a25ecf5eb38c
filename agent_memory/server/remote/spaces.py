"""Reads a tool call's arguments to choose which of a member's two spaces it runs in."""

from agent_memory.core.errors import UserError
from agent_memory.mcp.tool import Arguments
from agent_memory.memory.model import ROOT
from agent_memory.memory.paths import segments
from agent_memory.team.protocol import SCOPES, Scope
from agent_memory.team.server.space_finder import SpaceFinder


def scopes_for_call(finder: SpaceFinder, tool: str, arguments: Arguments) -> list[Scope]:
    """Return the scopes to run a call in: both for a listing, and otherwise one."""
    if tool == "memory":
        return _scopes_for_memory(finder, arguments)
    if tool == "work":
        return _scopes_for_work(finder, arguments)
    if tool in ("fetch", "replay"):
        return [finder.scope_of_id(arguments["id"].strip())]
    return ["private"]


def _scopes_for_memory(finder: SpaceFinder, arguments: Arguments) -> list[Scope]:
    path = arguments.get("old_path") or arguments.get("path", ROOT)
    if path.startswith("/") and segments(path) in ([], ["projects"]):
        return list(SCOPES) if arguments["command"] == "view" else ["private"]
    scope = finder.scope_of_memory(path)
    new_path = arguments.get("new_path")
    if new_path and finder.scope_of_memory(new_path) != scope:
        raise UserError(
            "One of those is the team's and the other is private. Create a copy instead."
        )
    return [scope]


def _scopes_for_work(finder: SpaceFinder, arguments: Arguments) -> list[Scope]:
    if task := arguments.get("task"):
        return [finder.scope_of_task(task)]
    if project := arguments.get("project"):
        return [finder.scope_of_project(project)]
    if arguments["action"] == "list_tasks":
        return list(SCOPES)
    if arguments["action"] == "create_task":
        names = ", ".join(sorted(finder.projects)[:20]) or "none yet"
        raise UserError(f"Name one `project`. There are: {names}.", field="project")
    scopes = finder.scopes_with_held_tasks()
    if len(scopes) > 1:
        raise UserError("You hold several tasks. Name one as `task`.")
    return scopes or ["team"]
