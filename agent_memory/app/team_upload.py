"""Replicates with the team server: after a pass, after a removal, or beside a watcher.

Capture never waits for the server.
"""

import logging
import random
from collections import Counter

import anyio
from anyio import to_thread

from agent_memory.app.stores import open_store
from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.runtime import locks
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER
from agent_memory.team.joined import joined_team
from pipeline.concurrency import Notify

GATHER_SECONDS = 2.0  # between replications, so that a busy session makes few batches
POLL_SECONDS = 30.0  # for what teammates, and other processes here, have written
LONGEST_PAUSE_SECONDS = 300.0

log = logging.getLogger(__name__)


def replicate_once(home: Home, config: Config) -> Counter[str]:
    """Push and pull everything that is shared, and count what was sent. With no team, nothing."""
    with open_store(home, config, OWNER) as store:
        return _replicate(store)


def replicate_removal(store: StoreContext) -> str | None:
    """Carry a removal over to the team server's copy. Return why that has to wait, if it does."""
    try:
        _replicate(store)
    except UserError as error:
        return (
            f"{error} If this was shared, its copy there goes with the next"
            " `agent-memory team sync`, or the service's next try."
        )
    return None


def replicate_unless_queued(home: Home, config: Config) -> None:
    """Replicate once, unless another process is already waiting for its turn to.

    That process will send everything. Behind a silent server, more would only pile up.
    """
    if not has_team(str(home.folder)):
        return
    with locks.Lock(home.folder / store_files.NEXT_PUSH_LOCK) as next_in_line:
        if not next_in_line.take():
            return
        with locks.Lock(home.folder / store_files.PUSH_LOCK) as sender:
            sender.wait()
    replicate_once(home, config)


async def keep_replicating(home: Home, config: Config, stored: Notify) -> None:
    """Replicate whenever turns are stored, until cancelled. Back off while the server fails."""
    pause = GATHER_SECONDS
    problem = None
    while True:
        try:
            if has_team(str(home.folder)):
                await to_thread.run_sync(replicate_once, home, config, abandon_on_cancel=True)
        except Exception as error:  # whatever it is, capture goes on
            message = error_message(error, home)
            if message != problem:
                is_a_bug = not isinstance(error, EXPECTED_ERRORS)
                log.warning("Not shared yet, and will try again: %s", message, exc_info=is_a_bug)
            problem = message
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            # Spread out, or every machine would come back to a restarted server at once.
            await anyio.sleep(max(pause * random.uniform(0.5, 1), getattr(error, "wait", 0)))
            continue
        if problem:
            log.info("In step with the team server again.")
        pause = GATHER_SECONDS
        problem = None
        await anyio.sleep(GATHER_SECONDS)
        await stored.wait(POLL_SECONDS)


def _replicate(store: StoreContext) -> Counter[str]:
    team = joined_team(store)
    if not team:
        return Counter()
    from agent_memory.team.client.sync import exchange  # which others need not load

    return exchange(store, team)
