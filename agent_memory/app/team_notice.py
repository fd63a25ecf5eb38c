"""Runs a use case between a fetch from the team and a send, and reports if either failed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_memory.app.team_sync import synced_with_team
from agent_memory.store.context import StoreContext

Notify = Callable[[str], None]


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
