"""Applies the redaction rules to all that is stored: on request, and once after an upgrade."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import NamedTuple

from anyio import from_thread

from agent_memory.app.stores import open_store
from agent_memory.app.team_upload import replicate_removal
from agent_memory.archive import subjects
from agent_memory.archive.forget.scrub import scrub_files
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.ingest.factory import configured_sources
from agent_memory.memory import drafts
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER
from pipeline.protocols import Source, Transcript
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_batches
from sinks.sqlite import edits
from sinks.sqlite.database import automatic_backups, connect
from sinks.sqlite.prune import Progress
from sinks.sqlite.redaction.fingerprints import fingerprint_key
from sinks.sqlite.redaction.rescan import HistoryRescan, mark_rescanned

log = logging.getLogger(__name__)


class RescanResult(NamedTuple):
    """How many turns and items of knowledge a rescan changed."""

    turns: int
    knowledge: int
    still_shared: str | None = None  # why the team server's copy has not changed yet


def rescan_on_request(home: Home, config: Config, on_progress: Progress) -> RescanResult:
    """Apply the built-in patterns and the user's, here and to the team server's copy."""
    with open_store(home, config, OWNER) as store:
        result = rescan(store, Redactor(config.privacy.patterns), on_progress, resume=False)
        return result._replace(still_shared=replicate_removal(store))


def rescan_after_upgrade(home: Home, config: Config) -> None:
    """Apply the built-in rules. This runs in a worker thread, and stops if its task is cancelled.

    The user's own patterns are not applied: whether they reach back is for the user to say.
    """
    with open_store(home, config, OWNER) as store:
        result = rescan(store, Redactor(), lambda *_: from_thread.check_cancelled(), resume=True)
    if result.turns or result.knowledge:
        log.info(
            "New redaction rules changed %s stored turns and %s items of knowledge.",
            result.turns,
            result.knowledge,
        )


def rescan(
    store: StoreContext, redactor: Redactor, on_progress: Progress, resume: bool
) -> RescanResult:
    """Redact history, knowledge and drafts again, and clear the old text from the disk.

    A team server's copy follows with the next replication. With `resume`, this carries on from
    where an interrupted rescan stopped.
    """
    home = store.home
    with closing(connect(home.history)) as db:
        originals = _OriginalTranscripts(store.config, redactor)
        history = HistoryRescan(db, redactor, fingerprint_key(home.history), originals.secrets)
        turns = history.run(on_progress, resume)
        knowledge = _rescan_knowledge(store, db, redactor)
        drafts.redact(home.drafts, redactor)
        if automatic_backups(home.history) or automatic_backups(home.knowledge):
            edits.mark_needs_scrub(db)  # they may hold text that the store no longer has
        try:
            scrub_files(home, db)
        except Exception:
            mark_rescanned(db)  # `status` names the unfinished scrub, which no pass should repeat
            raise
        mark_rescanned(db)
    return RescanResult(turns, knowledge)


def _rescan_knowledge(store: StoreContext, db: sqlite3.Connection, redactor: Redactor) -> int:
    if not store.home.knowledge.exists():
        return 0
    with store.knowledge.writing() as sql:
        if changed := subjects.redact(sql, redactor):
            edits.mark_needs_scrub(db)
    return changed


class _OriginalTranscripts:
    """Reads the agents' own files, which alone can say what an earlier version redacted."""

    def __init__(self, config: Config, redactor: Redactor) -> None:
        self._config = config
        self._redactor = redactor

    def secrets(self, session: str) -> Iterator[str]:
        """Yield the values that redaction removes from the session's transcript, if it exists."""
        if session not in self._transcripts:
            return
        source, transcript = self._transcripts[session]
        # Capture reports a transcript that cannot be read. Here it only means fewer values.
        with suppress(Exception), closing(source.read(transcript, None)) as batches:
            for batch in batches:
                redact_batches([batch], self._redactor)
                yield from batch.secrets

    @cached_property
    def _transcripts(self) -> dict[str, tuple[Source, Transcript]]:
        found = {}
        for source in configured_sources(self._config):
            with suppress(Exception):
                for transcript in source.discover():
                    found[f"{source.runtime}:{transcript.native_id}"] = source, transcript
        return found
