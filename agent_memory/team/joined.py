"""Finds the team that this machine has joined. A machine in no team loads nothing else of teams."""

from typing import TYPE_CHECKING

from agent_memory.core.paths import has_team
from agent_memory.store.context import StoreContext

if TYPE_CHECKING:
    from agent_memory.team.client.http import TeamClient


class _CachedClient:
    """Keeps one client, with its open connections, for as long as a store is open."""

    client: "TeamClient | None" = None

    def close(self) -> None:
        if self.client:
            self.client.close()


def joined_team(store: StoreContext) -> "TeamClient | None":
    """Return a client for the team server, with its settings as they are now, or None."""
    if not (store.storage.is_local and has_team(str(store.home.folder))):
        return None
    from agent_memory.team.client.http import TeamClient

    cached = store.cached(_CachedClient)
    cached.client = TeamClient.of(store.home, cached.client)
    return cached.client
