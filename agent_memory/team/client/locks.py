"""Locks that let one process at a time send to the team server or change what is shared.

A change to the shares has priority over an upload.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_memory.core import store_files
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.team.client import settings
from agent_memory.team.client.http import TeamClient


class SharesChangingError(Exception):
    """The shares are about to change, so the sender must release its lock and start again."""


@contextmanager
def sending_lock(home: Home, team: TeamClient) -> Iterator[None]:
    """Hold the right to send, after any waiting change to the shares has finished."""
    with _lock(home, store_files.SHARE_LOCK) as lock:
        lock.wait()
    with _exchange_lock(home, team):
        yield


@contextmanager
def share_change_lock(home: Home, team: TeamClient) -> Iterator[None]:
    """Hold the right to change the shares. It waits for one batch, not for a whole upload."""
    with _lock(home, store_files.SHARE_LOCK) as lock:
        lock.wait()
        with _exchange_lock(home, team):
            yield


def stop_if_shares_changing(home: Home) -> None:
    """Raise SharesChangingError if a change is waiting. A sender calls this between batches."""
    if locks.is_held(str(home.folder / store_files.SHARE_LOCK)):
        raise SharesChangingError


@contextmanager
def _exchange_lock(home: Home, team: TeamClient) -> Iterator[None]:
    """Exclude every other sender and change, and reload the settings that the last one left."""
    with _lock(home, store_files.PUSH_LOCK) as lock:
        lock.wait()
        current = settings.load(home)
        if not current or current.url != team.settings.url:
            raise UserError(f"This machine has left {team.settings.url}.")
        team.settings = current
        yield


def _lock(home: Home, name: str) -> locks.Lock:
    home.create()
    return locks.Lock(home.folder / name)
