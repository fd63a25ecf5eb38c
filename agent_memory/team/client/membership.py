"""Joining a team, choosing what it is sent, and leaving."""

import os
from contextlib import closing, suppress

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.team.client import sessions, settings
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.knowledge import replicator as knowledge
from agent_memory.team.client.locks import share_change_lock
from agent_memory.team.client.seals import is_paused
from agent_memory.team.client.settings import PERSONAL, Settings, Share, parse_key, server_url
from agent_memory.team.client.sync import reconcile, start_sending, stop_sending
from agent_memory.team.client.tasks import replicator as tasks
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import Scope
from agent_memory.work.identity import validate_agent_id
from pipeline.projects import is_within
from pipeline.text import storable


def require_team(store: StoreContext) -> TeamClient:
    """Return the client for this machine's team. Raises UserError if it is in none."""
    if team := joined_team(store):
        return team
    raise UserError(
        "This machine is in no team. Run `agent-memory team join URL --api-key KEY`.", "no_team"
    )


def verify_key(home: Home, url: str, key: str, agent_id: str | None) -> Settings:
    """Check a key with the server, and return the settings to save. A new key keeps the shares."""
    joining = Settings(server_url(url), parse_key(key))
    with closing(TeamClient(joining)) as team:
        member = team.ask("hello", seconds=WRITE_SECONDS)["member"]
    before = settings.load_saved(home) or joining._replace(member=member)
    if (before.url, before.member) != (joining.url, member):
        raise UserError(
            f"This machine is {before.member}'s at {before.url}."
            " Run `agent-memory team leave` first."
        )
    agent_id = validate_agent_id(agent_id) if agent_id else before.agent_id
    return before._replace(key=joining.key, agent_id=agent_id)


def share_of_folder(store: StoreContext, folder: str, scope: Scope, sessions: bool) -> Share:
    """Return the share that would send a folder's project. Refuses a sealed one for the team.

    A deleted folder is accepted if sessions were held in it.
    """
    directory = _absolute(folder)
    with store.reading() as history:
        is_known = directory in history.aliases() or any(history.sessions("cwd = ?", directory))
    if not (os.path.isdir(directory) or is_known):
        raise UserError(f"{directory} is no folder, and no session was held there.", "not_found")
    project = store.caller(directory, None, None).project or directory
    share = Share(project=project, scope=scope, sessions=sessions, directory=directory)
    is_sealed = is_paused(store, share)
    if is_sealed and scope == "team":
        raise UserError(
            f"{project} is sealed or excluded, and a teammate's agents would not keep to that."
            " Take its rule out of config.toml first, or share it with --private."
        )
    return share._replace(despite_seal=is_sealed)


def projects_inside(store: StoreContext, share: Share) -> set[str | None]:
    """Return the other projects inside a share's folder, which the share does not include."""
    if not share.directory:
        return set()
    with store.reading() as history:
        others = history.sessions("project != ?", share.project)
        return {s.project for s in others if s.cwd and is_within(s.cwd, [share.directory])}


def find_shares(store: StoreContext, team: TeamClient, name: str) -> list[Share]:
    """Return the member's shares of a project, given its name or a folder.

    Shares made on the member's other machines are included, since such a machine may be lost.
    """
    current = team.settings
    known = {share.identity: share for share in (*current.ending, *current.shares)}
    with suppress(UnavailableError):
        hello = team.ask("hello")
        for each in hello["shares"]:
            if each["member"] == hello["member"]:
                share = Share(
                    project=each["project"], scope=each["scope"], sessions=each["sessions"]
                )
                known.setdefault(share.identity, share)
    names = [name]
    if name != PERSONAL:
        directory = _absolute(name)
        with store.reading() as history:
            is_folder = os.path.isdir(directory) or directory in history.aliases()
            # A mistyped name is not a folder of the project that this one is in.
            names += projects_at(directory, history) if is_folder else [directory]
    for project in names:
        if found := [share for share in known.values() if share.project == project]:
            return found
    if name == PERSONAL:
        what = "personal memory"
    elif os.path.isdir(name):
        what = names[1]  # the folder's own project
    else:
        what = name
    raise UserError(f"You do not share {what}. See `agent-memory team status`.", "not_found")


def _absolute(folder: str) -> str:
    """Return a folder's absolute path with its links resolved, as agents record it."""
    return storable(os.path.realpath(os.path.expanduser(folder)))


def count_shareable(store: StoreContext, share: Share) -> Counts:
    """Count what this machine has that a share would send."""
    return tasks.held(store, share) + knowledge.held(store, share) + sessions.held(store, share)


def share(store: StoreContext, team: TeamClient, wanted: Share) -> None:
    """Start a share, in place of any that its project has. The next exchange sends it."""
    with share_change_lock(store.home, team):
        reconcile(store, team)
        before = team.settings.share_of(wanted.project)
        if before and before.scope != wanted.scope:
            stop_sending(store, team, before)
            reconcile(store, team)
        start_sending(store, team, wanted)


def unshare(store: StoreContext, team: TeamClient, shares: list[Share]) -> Counts:
    """End shares, and return the counts of what was removed from the server."""
    with share_change_lock(store.home, team):
        for each in shares:
            stop_sending(store, team, each)
        try:
            return reconcile(store, team)
        except UnavailableError as error:
            raise UserError(
                f"{error} Nothing more is sent. The server's copy is removed by the next"
                " `agent-memory team sync`, or by the service.",
                error.code,
            ) from None


def start_over(store: StoreContext, team: TeamClient) -> None:
    """Mark tasks and sessions as unsent, for a server that was restored from a backup.

    Memories and anchors detect a restore by themselves.
    """
    with share_change_lock(store.home, team):
        tasks.start_over(store)
        for each in team.settings.shares:
            sessions.start_over(store, team.settings, each)


def leave(store: StoreContext, team: TeamClient) -> None:
    """Drop what came from teammates, and delete this machine's team settings and key."""
    with share_change_lock(store.home, team):
        tasks.leave(store)
        knowledge.leave(store)
        store.home.team.unlink(missing_ok=True)
