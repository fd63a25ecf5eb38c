"""Fetches teammates' latest sessions for the start note. A hook waits, so this imports little."""

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.recall.last_sessions import Highlight, SessionSummary
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.seals import may_ask
from sinks.copies import session_from_json

SECONDS = 1.0  # for each request
_MAX_SESSIONS = 100


def fetch_summaries(
    store: StoreContext,
    team: TeamClient,
    project: str,
    branch: str | None,
    own_session: str | None,
    count: int,
) -> tuple[list[SessionSummary], str | None]:
    """Return the server's latest sessions of a project, and a notice if it failed to answer.

    There is a notice only if the server is known to have the project. A caller in a sealed project
    asks nothing.
    """
    if not may_ask(store, team.settings):
        return [], None
    try:
        return _request(team, project, branch, own_session, count), None
    except UserError as error:
        notice = one_line(f"{error} Teammates' sessions are left out.")
        return [], notice if team.settings.share_of(project) else None


def _request(
    team: TeamClient, project: str, branch: str | None, own_session: str | None, count: int
) -> list[SessionSummary]:
    """Ask for the summaries. The project is named only to a server that already has it."""
    if not team.settings.share_of(project):
        shares = team.ask("hello", seconds=SECONDS)["shares"]
        if all(share["project"] != project for share in shares):
            return []
    request = {
        "project": project,
        "branch": branch,
        "except": own_session,
        "limit": min(count, _MAX_SESSIONS),
    }
    return [
        SessionSummary(
            session_from_json(each),
            [Highlight(*fields) for fields in each["said"]],
            has_substance=not each.get("slight"),
        )
        for each in team.ask("last_sessions", request, SECONDS)["sessions"]
    ]
