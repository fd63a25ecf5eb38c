"""The report on this machine's team, for `team status`, `status` and `doctor`."""

from collections import defaultdict

from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.team.client import sessions
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.seals import is_paused
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import Json


def team_status(store: StoreContext) -> Json:
    """Return the server's state, the shares, and what is unsent, as `team status --json` does."""
    if not (team := joined_team(store)):
        return {"joined": False}
    settings = team.settings
    problem = None
    try:
        hello = team.ask("hello")
    except UnavailableError as error:
        hello = {"member": settings.member, "shares": []}
        problem = error
    members = defaultdict(list)
    for share in hello["shares"]:
        members[share["project"], share["scope"]].append(share["member"])
    unsent = sessions.unsent(store, settings)
    return {
        "joined": True,
        "url": settings.url,
        "member": hello["member"],
        "agent_id": settings.agent_id,
        "reachable": problem is None,
        "problem": problem and str(problem),
        "problem_code": problem and problem.code,
        "shares": [
            share.as_json() | {"paused": is_paused(store, share)} for share in settings.shares
        ],
        "projects": [
            {"project": project, "scope": scope, "members": names}
            for (project, scope), names in members.items()
        ],
        "unsent_sessions": len(unsent),
        "conflicts": conflicting_paths(store),
        "unsharing": [share.project for share in settings.ending],
        "set_aside": [{"session": u.session, "problem": u.problem} for u in unsent if u.problem],
    }


def conflicting_paths(store: StoreContext) -> list[str]:
    """Return the paths of the memories that are not sent until someone resolves a conflict."""
    return [memory.path for memory in Memories(store, Caller()).in_conflict()]
