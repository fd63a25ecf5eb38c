"""Exchanging with the team server, after a pass or beside a watcher. Capture never waits for it."""

import logging
import random
from collections import Counter

import anyio
from anyio import to_thread

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.runtime import locks
from agent_memory.store.privacy import OWNER
from agent_memory.team.joined import joined_team
from pipeline.concurrency import Notify

GATHER_SECONDS = 2.0  # between exchanges, so that a busy session makes few batches
LOOK_SECONDS = 30.0  # for what teammates, and other processes here, have written
LONGEST_PAUSE_SECONDS = 300.0

log = logging.getLogger(__name__)


def exchange_once(home: Home, config: Config) -> Counter[str]:
    """Returns what was sent."""
    with open_store(home, config, OWNER) as store:
        if not (team := joined_team(store)):
            return Counter()
        from agent_memory.team.client.sync import exchange  # which others need not load

        return exchange(store, team)


def exchange_unless_queued(home: Home, config: Config) -> None:
    """One that is waiting will send it all. Behind a silent server, more would only pile up."""
    if not has_team(str(home.folder)):
        return
    with locks.Lock(home.folder / locks.NEXT_EXCHANGER) as place:
        if not place.take():
            return
        with locks.Lock(home.folder / locks.EXCHANGER) as sender:
            sender.wait()
    exchange_once(home, config)


async def keep_exchanging(home: Home, config: Config, stored: Notify) -> None:
    pause, problem = GATHER_SECONDS, None
    while True:
        try:
            if has_team(str(home.folder)):
                await to_thread.run_sync(exchange_once, home, config, abandon_on_cancel=True)
        except Exception as error:  # whatever it is, capture goes on
            if (said := error_message(error, home)) != problem:
                is_a_bug = not isinstance(error, EXPECTED_ERRORS)
                log.warning("Not shared yet, and will try again: %s", said, exc_info=is_a_bug)
            pause, problem = min(2 * pause, LONGEST_PAUSE_SECONDS), said
            # Spread out, or every machine would come back to a restarted server at once.
            await anyio.sleep(max(pause * random.uniform(0.5, 1), getattr(error, "wait", 0)))
            continue
        if problem:
            log.info("In step with the team server again.")
        pause, problem = GATHER_SECONDS, None
        await anyio.sleep(GATHER_SECONDS)
        await stored.wait(LOOK_SECONDS)
