"""A command's knowledge is fetched from the team server first, and what it changes is sent."""

import click

from agent_memory.cli.terminal import tell
from agent_memory.store.context import StoreContext
from agent_memory.team.client.refresh import KnowledgeRefresh

_KEY = "agent_memory.freshness"


def keep_fresh(store: StoreContext, fetch: bool = True) -> None:
    """The shelf must be a resource of the command's, so that it is open until the end."""
    context = click.get_current_context()
    context.meta[_KEY] = fresh = KnowledgeRefresh(store, fetch)

    def finish() -> None:
        if fresh is context.meta[_KEY]:
            fresh.send()
            if fresh.notice:
                tell(fresh.notice)

    context.call_on_close(finish)


def freshness() -> KnowledgeRefresh:
    fresh: KnowledgeRefresh = click.get_current_context().meta[_KEY]
    return fresh
