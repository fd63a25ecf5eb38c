"""Bringing this machine and the team server into step."""

import logging

from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.store.projects import known_projects
from agent_memory.team.client import sessions, settings
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.knowledge import replicator
from agent_memory.team.client.locks import OvertakenError, sending, yield_to_reshare
from agent_memory.team.client.replicator import Counts, Replicator
from agent_memory.team.client.seals import is_paused
from agent_memory.team.client.settings import KEY_VARIABLE, Share
from agent_memory.team.client.tasks import replicator as tasks
from agent_memory.team.protocol import REMOVAL_SECONDS
from pipeline.projects import is_within

REPLICATORS: list[Replicator] = [tasks, replicator, sessions]  # the small and urgent first
_ENDED = "%s was unshared from another machine, or lost by the server, and is no longer sent."
_SESSIONS_ENDED = (
    "The sessions of %s were unshared from another machine. `team share` sends this one's again."
)

log = logging.getLogger(__name__)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    """Returns what was sent. If one part is refused, the others still have their turn."""
    sent = Counts()
    while True:
        refusals = []
        try:
            with sending(store.home, team):
                yield_to_reshare(store.home)
                reconcile(store, team)
                for part in REPLICATORS:
                    try:
                        sent += part.exchange(store, team)
                    except UserError as error:
                        if isinstance(error, UnavailableError) and not error.status:
                            raise
                        refusals.append(error)
        except OvertakenError:
            continue
        if refusals:
            raise refusals[0]
        return sent


def reconcile(store: StoreContext, team: TeamClient) -> Counts:
    """Have both ends agree on what is shared. Call it under a lock. Returns what was withdrawn."""
    hello = team.ask("hello", seconds=WRITE_SECONDS)
    _identify(store, team, member := hello["member"])
    theirs = {(s["scope"], s["project"]): s for s in hello["shares"] if s["member"] == member}
    for share in team.settings.shares:
        if not (there := theirs.get((share.scope, share.project))):
            log.warning(_ENDED, share.project or "Personal memory")
            tasks.start_over(store)  # or those that the server has lost would pass for held there
            stop_sending(store, team, share)
        elif share.sessions and not (there["sessions"] and share.era in (None, there["era"])):
            log.warning(_SESSIONS_ENDED, share.project)
            _record(store, team, share._replace(sessions=False))
        elif (project := _project_now(store, share)) != share.project:
            if not (team.settings.share_of(project) or _is_more_than(store, project, share)):
                start_sending(store, team, share._replace(project=project))
            elif not team.settings.share_of(project):
                said = "%s has become a clone of %s, which is not shared. `team share` shares it."
                log.warning(said, share.project, project)
            stop_sending(store, team, share)
    return sum((_withdraw(store, team, share) for share in team.settings.ending), Counts())


def start_sending(store: StoreContext, team: TeamClient, share: Share) -> None:
    request = {"scope": share.scope, "project": share.project, "sessions": share.sessions}
    era = team.ask("share", request, REMOVAL_SECONDS)["era"]
    sessions.start_over(store, team.settings, share)
    _record(store, team, share._replace(era=era))


def stop_sending(store: StoreContext, team: TeamClient, share: Share) -> None:
    """At once, whether or not the server can be reached. `reconcile` removes its copy."""
    others = tuple(each for each in team.settings.shares if each[:2] != share[:2])
    ending = tuple(dict.fromkeys([*team.settings.ending, share]))
    team.settings = settings.update(store.home, shares=others, ending=ending)


def _withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """Remove the server's copy of a share, unless it cannot be fetched first.

    The share ends before its things go, or the member's other machines could send them again.
    """
    for part in REPLICATORS:
        part.fetch(store, team, share)
    request = {"scope": share.scope, "project": share.project}
    gone = Counts(session=team.ask("unshare", request, REMOVAL_SECONDS)["sessions"])
    gone = sum((part.withdraw(store, team, share) for part in REPLICATORS), gone)
    ending = tuple(each for each in team.settings.ending if each != share)
    team.settings = settings.update(store.home, ending=ending)
    return gone


def _record(store: StoreContext, team: TeamClient, share: Share) -> None:
    others = [each for each in team.settings.shares if each.project != share.project]
    team.settings = settings.update(
        store.home, member=team.settings.member, shares=(*others, share)
    )


def _identify(store: StoreContext, team: TeamClient, member: str) -> None:
    known = team.settings
    if member != known.member and (known.shares or known.ending):
        raise UserError(
            f"The key is {member}'s, but this machine shares as {known.member}, so nothing is sent."
            f" Unset {KEY_VARIABLE}, or run `agent-memory team leave` and join again."
        )
    team.settings = known._replace(member=member)


def _project_now(store: StoreContext, share: Share) -> str:
    """A folder that gains a remote takes its name."""
    if not share.project.startswith("/"):
        return share.project
    with store.reading() as history:
        project, root = projects_at(share.project, history)
    return project if root == share.project else share.project


def _is_more_than(store: StoreContext, project: str, share: Share) -> bool:
    """Whether sharing it in the place of that folder would send what nobody chose to."""
    with store.reading() as history, store.knowledge.reading() as sql:
        places = {session.cwd for session in history.sessions("project = ?", project)}
        places.add(known_projects(sql).get(project, share.project))
    if is_paused(store, share._replace(project=project, directory=share.project)):
        return True
    return not all(place and is_within(place, [share.project]) for place in places)
