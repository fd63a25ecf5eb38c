"""The use cases of a team's member: joining, sharing, syncing, signing in and leaving."""

from contextlib import closing
from dataclasses import dataclass

from agent_memory.accounts.sign_ins import link_to
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext
from agent_memory.team.client import membership, sessions, settings
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient
from agent_memory.team.client.membership import require_team
from agent_memory.team.client.settings import PERSONAL, Settings, Share
from agent_memory.team.client.status import conflicting_paths, team_status
from agent_memory.team.client.sync import exchange
from agent_memory.team.client.tasks import replicator as tasks
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import Json, Scope


@dataclass(frozen=True)
class SharePlan:
    """What starting a share would do."""

    share: Share
    held: Counts  # what this machine would send now
    changes_scope: bool  # the project is shared in the other scope, from which it is removed first
    projects_inside: int  # other projects in its folder, which are not included


@dataclass(frozen=True)
class SyncResult:
    """What one exchange with the server sent, and what it could not."""

    sent: Counts
    refused_sessions: int
    conflicts: int


@dataclass(frozen=True)
class UnshareResult:
    """What ending a share removed from the server, and what it left."""

    removed: Counts
    tasks_left: list[str]  # the ids of those that a teammate holds or waits for
    conflicts: int


@dataclass(frozen=True)
class LeaveResult:
    """What remains after leaving a team."""

    still_shared: list[str]  # the projects whose copies stay on the server
    sync_error: UserError | None  # why the last exchange failed, if it did
    is_still_connected: bool  # the environment names a server


def verify_key(home: Home, url: str, key: str, agent_id: str | None) -> Settings:
    """Check a key with the server, and return the settings for `join`. Nothing is saved yet."""
    return membership.verify_key(home, url, key, agent_id)


def join(home: Home, verified: Settings) -> None:
    """Make this machine a member, with the settings that `verify_key` returned."""
    settings.save(home, verified)


def status(store: StoreContext) -> Json:
    """Return the report on the server, the shares, and what is unsent."""
    return team_status(store)


def server_url(store: StoreContext) -> str:
    """Return the team server's address. Raises UserError on a machine in no team."""
    return require_team(store).settings.url


def plan_folder_share(
    store: StoreContext, folder: str, is_private: bool, with_sessions: bool
) -> SharePlan:
    """Return what sharing a folder's project would do."""
    scope: Scope = "private" if is_private else "team"
    return _plan(store, membership.share_of_folder(store, folder, scope, with_sessions))


def plan_personal_share(store: StoreContext) -> SharePlan:
    """Return what sharing personal memory would do. It goes only to the member's own machines."""
    return _plan(store, Share(project=PERSONAL, scope="private", sessions=False))


def _plan(store: StoreContext, wanted: Share) -> SharePlan:
    before = require_team(store).settings.share_of(wanted.project)
    return SharePlan(
        share=wanted,
        held=membership.count_shareable(store, wanted),
        changes_scope=before is not None and before.scope != wanted.scope,
        projects_inside=len(membership.projects_inside(store, wanted)),
    )


def share(store: StoreContext, plan: SharePlan) -> SyncResult:
    """Start a share, and send it."""
    membership.share(store, require_team(store), plan.share)
    return sync(store)


def sync(store: StoreContext, start_over: bool = False) -> SyncResult:
    """Push and pull now. `start_over` sends everything again, for a server that was restored."""
    team = require_team(store)
    if start_over:
        membership.start_over(store, team)
    sent = exchange(store, team)
    refused = [upload for upload in sessions.unsent(store, team.settings) if upload.problem]
    return SyncResult(
        sent=sent, refused_sessions=len(refused), conflicts=len(conflicting_paths(store))
    )


def find_shares(store: StoreContext, name: str | None) -> list[Share]:
    """Return the member's shares of a project or a folder. None names personal memory."""
    return membership.find_shares(store, require_team(store), PERSONAL if name is None else name)


def unshare(store: StoreContext, shares: list[Share]) -> UnshareResult:
    """End shares, and remove their copies from the server."""
    removed = membership.unshare(store, require_team(store), shares)
    return UnshareResult(
        removed=removed,
        tasks_left=[id for each in shares for id in tasks.left_behind(store, each)],
        conflicts=len(conflicting_paths(store)),
    )


def leave(store: StoreContext, unshare_first: bool) -> LeaveResult:
    """Leave the team, after ending every share or else after one last exchange.

    A failed exchange does not keep the machine from leaving, but a failed unshare does.
    """
    team = require_team(store)
    sync_error = None
    if unshare_first:
        membership.unshare(store, team, list(team.settings.shares))
    else:
        try:
            exchange(store, team)
        except UserError as error:
            sync_error = error
    still_shared = [each.project for each in (*team.settings.shares, *team.settings.ending)]
    membership.leave(store, team)
    return LeaveResult(
        still_shared=still_shared,
        sync_error=sync_error,
        is_still_connected=joined_team(store) is not None,
    )


def new_sign_in_link(home: Home) -> str:
    """Return a link that signs one browser in to the team's viewer, as this machine's member."""
    team = TeamClient.of(home)
    if not team:
        raise UserError("This machine is in no team. Run `agent-memory team join` first.")
    with closing(team):
        token = team.ask("sign_in_token", seconds=WRITE_SECONDS).get("token")
    return link_to(team.settings.url, str(token))
