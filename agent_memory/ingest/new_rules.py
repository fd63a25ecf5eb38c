"""Applies an upgrade's redaction rules to what is stored, before anything more is captured."""

import logging
from collections.abc import Callable

from anyio import to_thread

from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from sinks.sqlite.writer import SqliteSink

# Redacts the whole store again. It is called in a worker thread.
Rescan = Callable[[Home, Config], None]

log = logging.getLogger(__name__)


async def apply_new_rules(home: Home, config: Config, sink: SqliteSink, rescan: Rescan) -> None:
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
        await to_thread.run_sync(rescan, home, config)
    except EXPECTED_ERRORS as error:
        log.warning("New redaction rules are not fully applied yet: %s", error_message(error, home))
