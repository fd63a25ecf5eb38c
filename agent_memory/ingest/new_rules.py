"""Applying an upgrade's redaction rules to what is stored, before anything more is captured."""

import logging

from anyio import from_thread, to_thread

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.store.privacy import OWNER
from pipeline.redaction import Redactor
from sinks.sqlite.writer import SqliteSink

log = logging.getLogger(__name__)


async def apply_new_rules(home: Home, config: Config, sink: SqliteSink) -> None:
    """Rescan the store if its rules are older than ours, or if its fingerprints' key is gone.

    This comes first because a transcript that is read again is matched with its stored turns by
    their redacted text. A failure is only logged, so that it cannot stop capture. If it is
    cancelled, it resumes next time.
    """
    try:
        await sink.adopt_key()
        if not await sink.has_older_rules():
            return
        if not home.knowledge.exists() and await sink.adopt_rules_if_empty():
            return
        await to_thread.run_sync(_rescan, home, config)
    except EXPECTED_ERRORS as error:
        log.warning("New redaction rules are not fully applied yet: %s", error_message(error, home))


def _rescan(home: Home, config: Config) -> None:
    from agent_memory.app.rescan import rescan  # slow to import, and seldom needed

    # Only the built-in rules: whether the user's own reach back is for the user to say.
    with open_store(home, config, OWNER) as store:
        done = rescan(store, Redactor(), lambda *_: from_thread.check_cancelled(), resume=True)
    if any(done):
        log.info("New redaction rules changed %s stored turns and %s items of knowledge.", *done)
