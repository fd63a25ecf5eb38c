"""Sessions as a `Part`."""

from agent_memory.knowledge.keeping import Forgetting
from agent_memory.recall.shelf import Shelf
from agent_memory.team.client import Team
from agent_memory.team.parts import Counts
from agent_memory.team.settings import Share


def held(shelf: Shelf, share: Share) -> Counts:
    return Counts()


def exchange(shelf: Shelf, team: Team) -> Counts:
    return Counts()


def withdraw(shelf: Shelf, team: Team, share: Share) -> Counts:
    return Counts()


def forget(shelf: Shelf, request: Forgetting) -> None:
    pass


def leave(shelf: Shelf) -> None:
    pass
