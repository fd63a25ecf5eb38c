"""Translates filters for the team server, leaving out local paths and projects that it lacks."""

from agent_memory.core.times import parse_range, rfc3339
from agent_memory.recall.file_edits import FileQuery, edits_of, file_query
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.seals import may_send
from agent_memory.team.protocol import Json
from pipeline.projects import ProjectPatterns
from sinks.history import History

_MAX_PLACES = 100


def filters_for_server(store: StoreContext, filters: Filters, team: TeamClient) -> Json | None:
    """Return the filters as the fields of a request.

    Returns None if nothing on the server can pass them, so that not even the query need be sent.
    """
    with store.reading() as history:
        if filters.role == "memory" or (filters.session and _is_here(history, filters.session)):
            return None
    since, until = parse_range(filters.since, filters.until, store.clock())
    request: Json = {
        "agent": filters.agent,
        "branch": filters.branch,
        "role": filters.role,
        "session": filters.session,
        "since": rfc3339(since),
        "until": rfc3339(until and until - 1),  # the server takes `until` to be inclusive
    }
    if not (filters.project or filters.file or store.hidden):
        return request
    projects = visible_projects(store, team.ask("hello"))
    if filters.project or filters.file:  # even the owner's filter may name a sealed project
        projects = [each for each in projects if may_send(store, team.settings, each)]
    with store.reading() as history:
        if filters.project:
            projects = _matching_projects(history, filters.project, projects)
        if isinstance(filters.file, str) and filters.file:
            places, ending, former, _ = file_query(history, filters.file)
            named = [*((place, None) for place in places), *former]
            request["places"] = [
                {"project": project, "path": path, "until": renamed_at}
                for (project, path), renamed_at in named
                if project in projects
            ][:_MAX_PLACES]
            here = FileQuery(places, ending=None, is_local=True)
            is_local = ending and (ending.startswith("..") or edits_of(history, here))
            request["path_ending"] = None if is_local else ending
            if not (request["places"] or request["path_ending"]):
                return None
    if filters.project or store.hidden:
        request["projects"] = projects
    return request if projects else None


def visible_projects(store: StoreContext, hello: Json) -> list[str]:
    """Return the projects in the server's `hello`, less those that are hidden from the caller."""
    projects = {share["project"] for share in hello["shares"]} - {""}
    if hidden := store.hidden:
        with store.storage.reading(None) as history:  # a seal may name one by its folder here
            projects -= {project for project, cwd in history.places() if hidden(project, cwd)}
        projects = {project for project in projects if not hidden(project, None)}
    return sorted(projects)


def _is_here(history: History, id: str) -> bool:
    id = id.strip()
    return bool(history.turns_cited(id.lower()) or history.sessions_named(id))


def _matching_projects(history: History, pattern: str, projects: list[str]) -> list[str]:
    """Return those of the projects that match the pattern, by name or by a folder here."""
    patterns = ProjectPatterns([pattern])
    places = {(project, cwd) for project, cwd in history.places() if project in projects}
    places |= {(project, None) for project in projects}
    return sorted({project for project, cwd in places if project and patterns.match(project, cwd)})
