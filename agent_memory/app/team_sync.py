"""Fetches the team's memories and anchors before a use case, and sends its changes afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.store.context import StoreContext
from agent_memory.team.client.refresh import KnowledgeRefresh


@contextmanager
def synced_with_team(store: StoreContext, fetch: bool = True) -> Iterator[KnowledgeRefresh]:
    """Fetch, run the block, and send. The result's `notice` says why either did not get through."""
    refresh = KnowledgeRefresh(store, fetch)
    try:
        yield refresh
    finally:
        refresh.send()
