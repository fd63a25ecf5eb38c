"""Bringing this machine and the team server into step."""

from agent_memory.recall.shelf import Shelf
from agent_memory.team import knowledge, sessions, tasks
from agent_memory.team.client import Team
from agent_memory.team.parts import Counts, Part

PARTS: list[Part] = [tasks, knowledge, sessions]  # the small and urgent first


def exchange(shelf: Shelf, team: Team) -> Counts:
    """Returns what was sent."""
    return sum((part.exchange(shelf, team) for part in PARTS), Counts())
