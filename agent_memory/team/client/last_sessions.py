"""For the start note: where the team left off. A hook waits for this, so it loads little."""

from agent_memory.recall.last_sessions import Highlight, SessionSummary
from agent_memory.team.client.http import TeamClient
from sinks.copies import session_from

SECONDS = 1.0


def left_off(
    team: TeamClient, project: str, own_session: str | None, count: int
) -> list[SessionSummary]:
    """The project is named only to a server that has it. Raises UserError."""
    if not team.settings.share_of(project):
        shares = team.ask("hello", seconds=SECONDS)["shares"]
        if all(share["project"] != project for share in shares):
            return []
    request = {"project": project, "except": own_session, "limit": min(count, 100)}
    return [
        SessionSummary(session_from(each), list(map(Highlight._make, each["said"])))
        for each in team.ask("last_sessions", request, SECONDS)["sessions"]
    ]
