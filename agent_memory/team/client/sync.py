"""Runs replication with the team server, and starts and ends shares.

Tasks, knowledge (memories and anchors) and sessions each have a module that copies them. Each has
`held`, which counts what a share would send, and `exchange`, which pushes and pulls. Tasks and
knowledge can be edited on the server, so they also have `fetch`, which stores those edits here, and
`withdraw`, which removes the member's items from the server and keeps them here. Any of these can
be repeated after UnavailableError.
"""

import logging

from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.store.projects import known_projects
from agent_memory.team.client import sessions, settings
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.knowledge import replicator as knowledge
from agent_memory.team.client.locks import (
    SharesChangingError,
    sending_lock,
    stop_if_shares_changing,
)
from agent_memory.team.client.seals import is_paused
from agent_memory.team.client.settings import KEY_VARIABLE, Share
from agent_memory.team.client.tasks import replicator as tasks
from agent_memory.team.protocol import REMOVAL_SECONDS
from pipeline.projects import is_within

_SHARE_ENDED = "%s was unshared from another machine, or lost by the server, and is no longer sent."
_SESSIONS_ENDED = (
    "The sessions of %s were unshared from another machine. `team share` sends this one's again."
)
_BECAME_CLONE = "%s has become a clone of %s, which is not shared. `team share` shares it."

log = logging.getLogger(__name__)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    """Push to the server and pull from it, and return the counts of what was sent.

    If the server refuses one kind of item, the others are still copied before that is raised.
    """
    sent = Counts()
    while True:
        refusals = []
        try:
            with sending_lock(store.home, team):
                stop_if_shares_changing(store.home)
                reconcile(store, team)
                # The small and urgent go first.
                for replicate in (tasks.exchange, knowledge.exchange, sessions.exchange):
                    try:
                        sent += replicate(store, team)
                    except UserError as error:
                        if isinstance(error, UnavailableError) and not error.status:
                            raise
                        refusals.append(error)
        except SharesChangingError:
            continue
        if refusals:
            raise refusals[0]
        return sent


def reconcile(store: StoreContext, team: TeamClient) -> Counts:
    """Make this machine and the server agree on what is shared, and return what was withdrawn.

    The caller holds one of the locks of `locks.py`.
    """
    hello = team.ask("hello", seconds=WRITE_SECONDS)
    member = hello["member"]
    _check_member(team, member)
    on_server = {
        (each["scope"], each["project"]): each
        for each in hello["shares"]
        if each["member"] == member
    }
    for share in team.settings.shares:
        remote = on_server.get((share.scope, share.project))
        if not remote:
            log.warning(_SHARE_ENDED, share.project or "Personal memory")
            tasks.start_over(store)  # or tasks that the server has lost would count as held there
            stop_sending(store, team, share)
        elif share.sessions and not (remote["sessions"] and share.era in (None, remote["era"])):
            log.warning(_SESSIONS_ENDED, share.project)
            _save_share(store, team, share._replace(sessions=False))
        else:
            _follow_rename(store, team, share)
    return sum((_withdraw(store, team, share) for share in team.settings.ending), Counts())


def start_sending(store: StoreContext, team: TeamClient, share: Share) -> None:
    """Register a share with the server and save it, so that the next exchange sends all of it."""
    request = {"scope": share.scope, "project": share.project, "sessions": share.sessions}
    era = team.ask("share", request, REMOVAL_SECONDS)["era"]
    sessions.start_over(store, team.settings, share)
    _save_share(store, team, share._replace(era=era))


def stop_sending(store: StoreContext, team: TeamClient, share: Share) -> None:
    """Stop sending a share at once, even offline. `reconcile` later removes the server's copy."""
    others = tuple(each for each in team.settings.shares if each.identity != share.identity)
    ending = tuple(dict.fromkeys([*team.settings.ending, share]))
    team.settings = settings.update(store.home, shares=others, ending=ending)


def _withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """Remove the server's copy of a share, unless its edits cannot be fetched first.

    The share ends before its items are removed, or the member's other machines could send them
    again.
    """
    tasks.fetch(store, team, share)
    knowledge.fetch(store, team, share)
    request = {"scope": share.scope, "project": share.project}
    removed = Counts(session=team.ask("unshare", request, REMOVAL_SECONDS)["sessions"])
    removed += tasks.withdraw(store, team, share)
    removed += knowledge.withdraw(store, team, share)
    sessions.drop_progress(store, team.settings, share)
    ending = tuple(each for each in team.settings.ending if each != share)
    team.settings = settings.update(store.home, ending=ending)
    return removed


def _save_share(store: StoreContext, team: TeamClient, share: Share) -> None:
    others = [each for each in team.settings.shares if each.project != share.project]
    team.settings = settings.update(
        store.home, member=team.settings.member, shares=(*others, share)
    )


def _check_member(team: TeamClient, member: str) -> None:
    """Record whose key this is. Raises UserError if the shares were made by another member."""
    known = team.settings
    if member != known.member and (known.shares or known.ending):
        raise UserError(
            f"The key is {member}'s, but this machine shares as {known.member}, so nothing is sent."
            f" Unset {KEY_VARIABLE}, or run `agent-memory team leave` and join again."
        )
    team.settings = known._replace(member=member)


def _follow_rename(store: StoreContext, team: TeamClient, share: Share) -> None:
    """End the share of a folder that has gained a remote, and share its new name if safe."""
    project = _current_project(store, share)
    if project == share.project:
        return
    if not team.settings.share_of(project):
        if _would_send_more(store, project, share):
            log.warning(_BECAME_CLONE, share.project, project)
        else:
            start_sending(store, team, share._replace(project=project))
    stop_sending(store, team, share)


def _current_project(store: StoreContext, share: Share) -> str:
    """Return the present name of a share's project. A folder that gains a remote takes its name."""
    if not share.project.startswith("/"):
        return share.project
    with store.reading() as history:
        project, root = projects_at(share.project, history)
    return project if root == share.project else share.project


def _would_send_more(store: StoreContext, project: str, share: Share) -> bool:
    """Return whether sharing `project` in place of a folder would send what nobody chose to."""
    with store.reading() as history, store.knowledge.reading() as sql:
        places = {session.cwd for session in history.sessions("project = ?", project)}
        places.add(known_projects(sql).get(project, share.project))
    if is_paused(store, share._replace(project=project, directory=share.project)):
        return True
    return not all(place and is_within(place, [share.project]) for place in places)
