"""What seals mean for a team: which shares are paused, and which callers may ask the server."""

from agent_memory.store.context import StoreContext
from agent_memory.team.client.settings import Settings, Share


def is_paused(store: StoreContext, share: Share) -> bool:
    """Return whether a share sends nothing, because its project was sealed or excluded since."""
    is_sealed = store.privacy.sealed
    if not (is_sealed and share.project) or share.despite_seal:
        return False
    return is_sealed(share.project, share.directory)


def active_shares(store: StoreContext, settings: Settings) -> list[Share]:
    """Return the shares that are not paused."""
    return [share for share in settings.shares if not is_paused(store, share)]


def may_send(store: StoreContext, settings: Settings, project: str | None) -> bool:
    """Return whether words from inside a project, such as a query, may go to the server."""
    share = settings.share_of(project)
    is_sealed = store.privacy.sealed
    if share and project:
        return not is_paused(store, share)
    return not (project and is_sealed and is_sealed(project, None))


def may_ask(store: StoreContext, settings: Settings) -> bool:
    """Return whether the caller's queries and paths may go to the server."""
    project = store.privacy.confined_to
    if project is None:
        return True
    share = settings.share_of(project)
    return bool(share and share.despite_seal)
