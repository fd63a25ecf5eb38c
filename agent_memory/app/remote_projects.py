"""Finds and records the project that a remote MCP client names, since it is in no directory."""

from agent_memory.store.context import StoreContext
from agent_memory.store.projects import known_projects, project_key, record_project
from pipeline.projects import project_name


def find_session_project(store: StoreContext, name: object, to_write: bool) -> str | None:
    """Return the one project of the store's sessions that has a name or key, or None.

    With `to_write`, the project is recorded so that memories and tasks can be added to it.
    """
    with store.reading() as history:
        oldest_first = reversed(list(history.sessions()))
        directories = {each.project: each.cwd for each in oldest_first if each.project}
    named = [each for each in directories if name in (each, project_name(each), project_key(each))]
    if len(named) != 1:
        return None
    [project] = named
    if to_write:
        with store.knowledge.writing() as sql:  # a seal may name it by its directory
            record_project(sql, project, known_projects(sql).get(project) or directories[project])
    return project


def record_shared_project(store: StoreContext, project: str) -> None:
    """Record a shared project in a team server's space, where it has no directory."""
    with store.knowledge.writing() as sql:
        record_project(sql, project)
