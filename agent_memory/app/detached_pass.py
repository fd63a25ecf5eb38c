"""The process that a hook starts to capture new turns when no watcher runs.

Its standard input is a lock that the hook has taken, so that only one such process runs.
"""

import fcntl
import logging
import os
from contextlib import suppress

import anyio

from agent_memory.app.ingest import new_pass
from agent_memory.app.team_upload import replicate_unless_queued
from agent_memory.archive.forget.pending_removals import finish_removals
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.ingest.logs import start_logging
from agent_memory.ingest.spool_reader import hook_messages
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.runtime import locks
from pipeline.embedding.model import ModelUnavailableError

LATE_WRITE_SECONDS = 1.0  # some agents write their reply just after their hook has run
_LOCK_DESCRIPTOR = 0

log = logging.getLogger("agent_memory.ingest")


async def run_detached_pass(home: Home) -> None:
    """Capture until no hook's message is left in the spool, then upload and embed."""
    while True:
        await new_pass(home, load_config(home.config)).capture()
        await anyio.sleep(LATE_WRITE_SECONDS)
        if hook_messages(home) and not running_watcher(home):
            continue  # a late write may follow that hook too
        config = load_config(home.config)
        await new_pass(home, config).capture()
        # Unlock before looking: a hook that found the lock held has left its message by now.
        fcntl.flock(_LOCK_DESCRIPTOR, fcntl.LOCK_UN)
        if not hook_messages(home) or running_watcher(home) or not locks.take(_LOCK_DESCRIPTOR):
            break
    try:
        replicate_unless_queued(home, config)
    except UserError as error:
        log.warning("Not shared yet, and will try again: %s", error)
    # A download is for the person to start, not a hook.
    if config.embedding.is_on:
        await new_pass(home, config).embed(wait=False, download=False)


def main() -> None:
    """Run the pass. Nobody reads this process's output, so failures go to the log."""
    os.umask(0o077)
    home = Home()
    start_logging(home)
    with suppress(*EXPECTED_ERRORS):  # the pass reports a store that cannot be opened
        finish_removals(home)
    try:
        anyio.run(run_detached_pass, home)
    except (*EXPECTED_ERRORS, ModelUnavailableError) as error:
        log.error("The pass that a hook started failed: %s", error_message(error, home))
    except Exception:
        log.exception("The pass that a hook started failed")


if __name__ == "__main__":
    main()
