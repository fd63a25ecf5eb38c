"""Joining a team, choosing what it is sent, and leaving."""

import os
from contextlib import closing, suppress

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.team.client import sessions, settings
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.locks import resharing
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.seals import is_paused
from agent_memory.team.client.settings import PERSONAL, Settings, Share, checked_key, server_url
from agent_memory.team.client.sync import REPLICATORS, reconcile, start_sending, stop_sending
from agent_memory.team.client.tasks import replicator
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import Scope
from agent_memory.work.identity import checked_agent_id
from pipeline.projects import is_within
from pipeline.text import storable


def team_of(store: StoreContext) -> TeamClient:
    if team := joined_team(store):
        return team
    raise UserError(
        "This machine is in no team. Run `agent-memory team join URL --api-key KEY`.", "no_team"
    )


def tried(home: Home, url: str, key: str, agent_id: str | None) -> Settings:
    """The settings to save, once the server has taken the key. A new key keeps what is shared."""
    joining = Settings(server_url(url), checked_key(key))
    with closing(TeamClient(joining)) as team:
        member = team.ask("hello", seconds=WRITE_SECONDS)["member"]
    before = settings.saved(home) or joining._replace(member=member)
    if (before.url, before.member) != (joining.url, member):
        raise UserError(
            f"This machine is {before.member}'s at {before.url}."
            " Run `agent-memory team leave` first."
        )
    agent_id = checked_agent_id(agent_id) if agent_id else before.agent_id
    return before._replace(key=joining.key, agent_id=agent_id)


def share_of_folder(store: StoreContext, folder: str, scope: Scope, sessions: bool) -> Share:
    """A folder that has been deleted will do, if sessions were held in it."""
    directory = _absolute(folder)
    with store.reading() as history:
        is_known = directory in history.aliases() or any(history.sessions("cwd = ?", directory))
    if not (os.path.isdir(directory) or is_known):
        raise UserError(f"{directory} is no folder, and no session was held there.", "not_found")
    project = store.caller(directory, None, None).project or directory
    share = Share(project, scope, sessions, directory)
    if (is_sealed := is_paused(store, share)) and scope == "team":
        raise UserError(
            f"{project} is sealed or excluded, and a teammate's agents would not keep to that."
            " Take its rule out of config.toml first, or share it with --private."
        )
    return share._replace(despite_seal=is_sealed)


def projects_inside(store: StoreContext, share: Share) -> set[str | None]:
    """Those that someone might take to be shared with it."""
    if not share.directory:
        return set()
    with store.reading() as history:
        others = history.sessions("project != ?", share.project)
        return {s.project for s in others if s.cwd and is_within(s.cwd, [share.directory])}


def shares_named(store: StoreContext, team: TeamClient, name: str) -> list[Share]:
    """By project or by folder. Those of the member's other machines count, which may be lost."""
    own = team.settings
    known = {share[:2]: share for share in (*own.ending, *own.shares)}
    with suppress(UnavailableError):
        hello = team.ask("hello")
        for each in hello["shares"]:
            if each["member"] == hello["member"]:
                share = Share(each["project"], each["scope"], each["sessions"])
                known.setdefault(share[:2], share)
    names = [name]
    if name != PERSONAL:
        with store.reading() as history:
            is_folder = (
                os.path.isdir(directory := _absolute(name)) or directory in history.aliases()
            )
            # A mistyped name is not a folder of the project that this one is in.
            names += projects_at(directory, history) if is_folder else [directory]
    for project in names:
        if found := [share for share in known.values() if share.project == project]:
            return found
    what = "personal memory" if name == PERSONAL else names[1] if os.path.isdir(name) else name
    raise UserError(f"You do not share {what}. See `agent-memory team status`.", "not_found")


def _absolute(folder: str) -> str:
    """With its links resolved, as agents record it."""
    return storable(os.path.realpath(os.path.expanduser(folder)))


def held(store: StoreContext, share: Share) -> Counts:
    return sum((part.held(store, share) for part in REPLICATORS), Counts())


def share(store: StoreContext, team: TeamClient, wanted: Share) -> None:
    """The next exchange sends it."""
    with resharing(store.home, team):
        reconcile(store, team)
        if (before := team.settings.share_of(wanted.project)) and before.scope != wanted.scope:
            stop_sending(store, team, before)
            reconcile(store, team)
        start_sending(store, team, wanted)


def unshare(store: StoreContext, team: TeamClient, shares: list[Share]) -> Counts:
    """Returns what was removed from the server."""
    with resharing(store.home, team):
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
    """For a server that was restored from a backup. Memories and anchors notice by themselves."""
    with resharing(store.home, team):
        replicator.start_over(store)
        for each in team.settings.shares:
            sessions.start_over(store, team.settings, each)


def leave(store: StoreContext, team: TeamClient) -> None:
    with resharing(store.home, team):
        for part in REPLICATORS:
            part.leave(store)
        store.home.team.unlink(missing_ok=True)
