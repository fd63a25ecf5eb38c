"""One process at a time sends, or changes what is shared. A change goes before any upload."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.team.client import settings
from agent_memory.team.client.http import TeamClient


class OvertakenError(Exception):
    """What is shared is about to change, so the sender lets go and then starts again."""


@contextmanager
def sending(home: Home, team: TeamClient) -> Iterator[None]:
    with _lock(home, locks.RESHARER) as lock:
        lock.wait()
    with _alone(home, team):
        yield


@contextmanager
def resharing(home: Home, team: TeamClient) -> Iterator[None]:
    """It waits for the batch that is on its way, and not for the rest of a long upload."""
    with _lock(home, locks.RESHARER) as lock:
        lock.wait()
        with _alone(home, team):
            yield


def yield_to_reshare(home: Home) -> None:
    """For a sender, between batches."""
    if locks.is_held(str(home.folder / locks.RESHARER)):
        raise OvertakenError


@contextmanager
def _alone(home: Home, team: TeamClient) -> Iterator[None]:
    """It starts from the last one's end."""
    with _lock(home, locks.EXCHANGER) as lock:
        lock.wait()
        current = settings.load(home)
        if not current or current.url != team.settings.url:
            raise UserError(f"This machine has left {team.settings.url}.")
        team.settings = current
        yield


def _lock(home: Home, name: str) -> locks.Lock:
    home.create()
    return locks.Lock(home.folder / name)
