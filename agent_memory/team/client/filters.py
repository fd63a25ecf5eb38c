"""Filters as the server is told them: with no local path, and no project that it does not have."""

from agent_memory.core.times import parse_range, rfc3339
from agent_memory.recall.file_edits import FileQuery, edits_of, file_query
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.seals import may_send
from agent_memory.team.protocol import Json
from pipeline.projects import ProjectPatterns
from sinks.history import History


def for_server(store: StoreContext, filters: Filters, team: TeamClient) -> Json | None:
    """None if nothing there can pass them, so that not even the query need be sent."""
    with store.reading() as history:
        if filters.role == "memory" or (filters.session and _is_here(history, filters.session)):
            return None
    since, until = parse_range(filters.since, filters.until, store.clock())
    request: Json = {
        **{name: getattr(filters, name) for name in ("agent", "branch", "role", "session")},
        "since": rfc3339(since),
        "until": rfc3339(until and until - 1),  # which is included
    }
    if not (filters.project or filters.file or store.hidden):
        return request
    projects = unsealed(store, team.ask("hello"))
    if filters.project or filters.file:  # which may name a sealed one, even when the person asks
        projects = [each for each in projects if may_send(store, team.settings, each)]
    with store.reading() as history:
        if filters.project:
            projects = _matching(history, filters.project, projects)
        if isinstance(filters.file, str) and filters.file:
            places, ending = file_query(history, filters.file)
            request["places"] = [{"project": p, "path": at} for p, at in places if p in projects]
            is_local = (ending or "").startswith("..") or edits_of(history, FileQuery(places, None))
            request["path_ending"] = None if is_local else ending
            if not (request["places"] or request["path_ending"]):
                return None
    if filters.project or store.hidden:
        request["projects"] = projects
    return request if projects else None


def unsealed(store: StoreContext, hello: Json) -> list[str]:
    """The server's projects, less those that are hidden from this caller."""
    projects = {share["project"] for share in hello["shares"]} - {""}
    if hidden := store.hidden:
        with store.storage.reading(None) as history:  # a seal may name one by its folder here
            projects -= {project for project, cwd in history.places() if hidden(project, cwd)}
        projects = {project for project in projects if not hidden(project, None)}
    return sorted(projects)


def _is_here(history: History, id: str) -> bool:
    id = id.strip()
    return bool(history.turns_cited(id.lower()) or history.sessions_named(id))


def _matching(history: History, pattern: str, projects: list[str]) -> list[str]:
    patterns = ProjectPatterns([pattern])
    places = {(project, cwd) for project, cwd in history.places() if project in projects}
    places |= {(project, None) for project in projects}
    return sorted({project for project, cwd in places if project and patterns.match(project, cwd)})
