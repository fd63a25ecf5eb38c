"""What each kind of thing does when a project is shared. `exchange.py` lists them."""

from collections import Counter
from typing import Protocol

from agent_memory.store.archivable import Forgetting
from agent_memory.store.context import Shelf
from agent_memory.team.client.http import Team
from agent_memory.team.client.settings import Share

Counts = Counter[str]  # by the noun for one: session, turn, memory, anchor, task


class Part(Protocol):
    """A module. Whatever is given a `Team` may raise UnavailableError, and can be called again."""

    def held(self, shelf: Shelf, share: Share) -> Counts:
        """What this machine has that the share would send."""

    def exchange(self, shelf: Shelf, team: Team) -> Counts:
        """Bring the server and this machine into step. Returns what was sent."""

    def fetch(self, shelf: Shelf, team: Team, share: Share) -> None:
        """Store here every edit that `withdraw` would take off the server. Remove nothing."""

    def withdraw(self, shelf: Shelf, team: Team, share: Share) -> Counts:
        """Take this member's things off the server, and keep them here. Returns what went."""

    def forget(self, shelf: Shelf, request: Forgetting) -> None:
        """Note, before a `forget`, whatever the next exchange will need to carry it out there."""

    def leave(self, shelf: Shelf) -> None:
        """Drop what came from teammates, and the record of what was sent."""
