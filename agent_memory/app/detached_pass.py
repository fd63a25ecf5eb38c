"""The pass that a hook starts when no watcher runs. Its stdin is the lock that keeps it alone."""

import fcntl
import logging
import os
from contextlib import suppress

import anyio

from agent_memory.app.team_upload import exchange_unless_queued
from agent_memory.archive.pending_removals import finish_removals
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.ingest.logs import start_logging
from agent_memory.ingest.single_pass import IngestPass, Observer
from agent_memory.ingest.spool_reader import hook_notes
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.runtime import locks
from pipeline.embedding.model import ModelUnavailableError
from pipeline.embedding.stage import is_ready

LATE_WRITE_SECONDS = 1.0  # some agents write their reply just after their hook has run
_LOCK = 0

log = logging.getLogger("agent_memory.ingest")


async def capture_noted(home: Home) -> None:
    while True:
        for pause in (0, LATE_WRITE_SECONDS):
            await anyio.sleep(pause)
            await IngestPass(home, config := load_config(home.config), Observer()).capture()
        # Let go before looking: a hook that found the lock held has left its note by now.
        fcntl.flock(_LOCK, fcntl.LOCK_UN)
        if not hook_notes(home) or running_watcher(home) or not locks.take(_LOCK):
            break
    try:
        exchange_unless_queued(home, config)
    except UserError as error:
        log.warning("Not shared yet, and will try again: %s", error)
    # A download is for the person to start, not a hook.
    if config.embedding.enabled and is_ready(home.models, config.embedding.model):
        await IngestPass(home, config, Observer()).embed(wait=False)


if __name__ == "__main__":
    os.umask(0o077)
    start_logging(Home())
    with suppress(*EXPECTED_ERRORS):  # the pass reports a store that cannot be opened
        finish_removals(Home())
    try:
        anyio.run(capture_noted, Home())
    except (*EXPECTED_ERRORS, ModelUnavailableError) as error:
        log.error("The pass that a hook started failed: %s", error_message(error, Home()))
    except Exception:
        log.exception("The pass that a hook started failed")
