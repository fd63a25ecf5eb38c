"""What each kind of thing does when a project is shared. `exchange.py` lists them."""

from collections import Counter
from typing import Protocol

from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.settings import Share

Counts = Counter[str]  # by the noun for one: session, turn, memory, anchor, task


class Replicator(Protocol):
    """Copies one kind of thing. A call that raises UnavailableError can be repeated."""

    def held(self, store: StoreContext, share: Share) -> Counts:
        """What this machine has that the share would send."""

    def exchange(self, store: StoreContext, team: TeamClient) -> Counts:
        """Bring the server and this machine into step. Returns what was sent."""

    def fetch(self, store: StoreContext, team: TeamClient, share: Share) -> None:
        """Store here every edit that `withdraw` would take off the server. Remove nothing."""

    def withdraw(self, store: StoreContext, team: TeamClient, share: Share) -> Counts:
        """Take this member's things off the server, and keep them here. Returns what went."""

    def forget(self, store: StoreContext, request: DeleteRequest) -> None:
        """Note, before a `forget`, whatever the next exchange will need to carry it out there."""

    def leave(self, store: StoreContext) -> None:
        """Drop what came from teammates, and the record of what was sent."""
