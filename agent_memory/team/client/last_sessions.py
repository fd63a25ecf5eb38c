"""For the start note: where the team left off. A hook waits for this, so it loads little."""

from agent_memory.recall.last_sessions import Highlight, LeftOff
from agent_memory.team.client.http import Team
from sinks.copies import session_from

SECONDS = 1.0


def left_off(team: Team, project: str, own_session: str | None, count: int) -> list[LeftOff]:
    """The project is named only to a server that has it. Raises UserError."""
    if not team.settings.share_of(project):
        shares = team.ask("hello", seconds=SECONDS)["shares"]
        if all(share["project"] != project for share in shares):
            return []
    request = {"project": project, "except": own_session, "limit": min(count, 100)}
    return [
        LeftOff(session_from(each), list(map(Highlight._make, each["said"])))
        for each in team.ask("last_sessions", request, SECONDS)["sessions"]
    ]
