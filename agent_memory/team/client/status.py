"""How this machine stands with its team, for `team status`, `status` and `doctor`."""

from collections import defaultdict

from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.team.client import sessions
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.knowledge.conflicts import in_conflict
from agent_memory.team.client.seals import is_paused
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import Json


def team_status(store: StoreContext) -> Json:
    if not (team := joined_team(store)):
        return {"joined": False}
    own, problem = team.settings, None
    try:
        hello = team.ask("hello")
    except UnavailableError as error:
        hello, problem = {"member": own.member, "shares": []}, error
    members = defaultdict(list)
    for share in hello["shares"]:
        members[share["project"], share["scope"]].append(share["member"])
    unsent = sessions.unsent(store, own)
    return {
        "joined": True,
        "url": own.url,
        "member": hello["member"],
        "agent_id": own.agent_id,
        "reachable": problem is None,
        "problem": problem and str(problem),
        "problem_code": problem and problem.code,
        "shares": [share.as_json() | {"paused": is_paused(store, share)} for share in own.shares],
        "projects": [
            {"project": project, "scope": scope, "members": names}
            for (project, scope), names in members.items()
        ],
        "unsent_sessions": len(unsent),
        "conflicts": conflicts_here(store),
        "unsharing": [share.project for share in own.ending],
        "set_aside": [{"session": u.session, "problem": u.problem} for u in unsent if u.problem],
    }


def conflicts_here(store: StoreContext) -> list[str]:
    """The paths of the memories that are not sent until someone chooses a text."""
    return [memory.path for memory in in_conflict(Memories(store, Caller()))]
