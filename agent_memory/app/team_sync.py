"""Fetches the team's memories and anchors before a use case, and sends its changes afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from agent_memory.core.paths import has_team
from agent_memory.store.context import StoreContext

Notify = Callable[[str], None]


class TeamSync(Protocol):
    """The state of one use case's replication."""

    notice: str | None  # a sentence that says why the fetch or the send did not get through

    def send(self) -> None:
        """Send the changes made so far, and update `notice`."""


class NoTeam:
    """The `TeamSync` of a store that is not a team member's, which has nothing to do."""

    notice: str | None = None

    def send(self) -> None:
        pass


@contextmanager
def synced_with_team(store: StoreContext, fetch: bool = True) -> Iterator[TeamSync]:
    """Fetch, run the block, and send. Call `send` earlier to report on it within the block.

    Neither fails if the server is out of reach. A machine in no team loads none of the team's code.
    """
    if not (store.storage.is_local and has_team(str(store.home.folder))):
        yield NoTeam()
        return
    from agent_memory.team.client.refresh import KnowledgeRefresh

    refresh = KnowledgeRefresh(store, fetch)
    try:
        yield refresh
    finally:
        refresh.send()


@contextmanager
def synced_with_notice(store: StoreContext, notify: Notify) -> Iterator[None]:
    """Run the block in `synced_with_team`, and pass on its notice even if the block raises."""
    with synced_with_team(store) as team:
        try:
            yield
        finally:
            team.send()  # before the notice is read, since a failed send changes it
            if team.notice:
                notify(team.notice)
