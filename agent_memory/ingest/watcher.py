"""`ingest --watch`: the pipeline's watcher, kept going through full disks, edits and upgrades."""

import ctypes
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import anyio

from agent_memory import __version__
from agent_memory.app.team_upload import keep_exchanging
from agent_memory.core.config import load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.ingest.embedder import keep_embedding
from agent_memory.ingest.factory import configured_capture
from agent_memory.ingest.new_rules import apply_new_rules
from agent_memory.ingest.spool_reader import (
    Request,
    SpoolMessage,
    discard,
    prepare,
    settle,
    waiting_notes,
)
from agent_memory.ingest.watcher_status import (
    WatcherStatus,
    announce,
    installed_build,
    running_watcher,
)
from agent_memory.runtime import locks, spool
from pipeline.concurrency import Notify, task_group
from pipeline.discovery import file_signature
from pipeline.watch import Watcher
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import Connection, open_connection
from sinks.sqlite.writer import SqliteSink

RETRY_SECONDS = 5.0
UPGRADE_CHECK_SECONDS = 60.0
SETTLE_SECONDS = 5.0
MUCH_WORK_COMMITS = 10
_POLL_SECONDS = 0.25
_M_ARENA_MAX = -8

log = logging.getLogger(__name__)


class _Stop(Exception):  # noqa: N818
    pass


class _Upgraded(Exception):  # noqa: N818
    pass


def watch(home: Home, embed: bool) -> None:
    """Returns on SIGTERM or Ctrl-C, or when a watcher of another version asks for its place."""
    # One heap for all threads, since glibc gives back the end of only the first.
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    try:
        anyio.run(_Watching(home, embed).run)
    except _Stop as why:
        log.info("Stopped: %s.", why)
    except _Upgraded:
        log.info("agent-memory was upgraded; starting again.")
        options = [] if embed else ["--no-embed"]
        command = [sys.executable, "-I", "-m", "agent_memory", "ingest", "--watch", *options]
        os.execv(sys.executable, command)


class _Watching:
    def __init__(self, home: Home, embed: bool) -> None:
        self.home = home
        self.embed = embed
        self.build = installed_build()
        self.build_checked_at = time.monotonic()
        self.problem: str | None = None

    async def run(self) -> None:
        with (
            anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
            locks.Lock(self.home.folder / locks.WATCHER) as watcher,
            locks.Lock(self.home.folder / locks.INGESTER) as ingester,
        ):
            async with task_group() as tasks:
                tasks.start_soon(self._serve, watcher, ingester)
                async for number in signals:
                    raise _Stop(number.name)

    async def _serve(self, watcher: locks.Lock, ingester: locks.Lock) -> None:
        await self._take_over(watcher)
        self._announce(None)
        while not ingester.take():
            await anyio.sleep(_POLL_SECONDS)
        log.info("Watching, as process %s of version %s.", os.getpid(), __version__)
        while True:
            try:
                await self._capture()
            except EXPECTED_ERRORS as error:
                await self._sit_out(error_message(error, self.home))

    async def _take_over(self, lock: locks.Lock) -> None:
        """Stand by for a watcher like us. Ask any other to give way."""
        if lock.take():
            return
        if other := running_watcher(self.home):
            log.info("Process %s is watching this store. Waiting for it to stop.", other.pid)
        with Request(self.home, {"request": "give way", "build": self.build}):
            while not lock.take():
                await anyio.sleep(_POLL_SECONDS)

    def _announce(self, problem: str | None) -> None:
        self.problem = problem
        with suppress(OSError):
            announce(self.home, WatcherStatus(os.getpid(), __version__, self.build, problem))

    async def _sit_out(self, problem: str) -> None:
        if problem != self.problem:
            log.error("Not capturing, and will try again: %s", problem)
            self._announce(problem)
        before = self._surroundings()
        for _ in range(int(RETRY_SECONDS / _POLL_SECONDS)):
            for note in self._notes():
                if note.wants_pass and self._surroundings() == before:
                    with suppress(OSError):
                        note.answer({"error": problem})
                    discard([note])
            if self._surroundings() != before:
                return
            await anyio.sleep(_POLL_SECONDS)

    def _surroundings(self) -> object:
        """When these change, capture starts afresh."""
        store = file_signature(self.home.history)
        return file_signature(self.home.config), store and store[0]

    def _notes(self) -> Iterator[SpoolMessage]:
        """Those for the pipeline. Raises if it is time to make room for other code."""
        if time.monotonic() - self.build_checked_at > UPGRADE_CHECK_SECONDS:
            self.build_checked_at = time.monotonic()
            if installed_build() != self.build:
                raise _Upgraded
        for note in waiting_notes(self.home):
            if note.says.get("request") != "give way":
                yield note
                continue
            discard([note])
            if note.says.get("build") != self.build:
                raise _Stop("another version has taken over")

    async def _capture(self) -> None:
        (spooled := self.home.folder / spool.SPOOL).mkdir(0o700, parents=True, exist_ok=True)
        async with open_connection(self.home.history) as db, task_group() as tasks:
            surroundings = self._surroundings()
            config = load_config(self.home.config)
            sink, to_embed, to_share = SqliteSink(db), Notify(), Notify()
            await apply_new_rules(self.home, config, sink)

            def on_stored() -> None:
                to_embed.ring()
                to_share.ring()

            watcher = Watcher(configured_capture(self.home, config, sink), spooled, on_stored)
            tasks.start_soon(watcher.run)
            tasks.start_soon(self._first_pass, watcher, sink)
            tasks.start_soon(_return_memory_after_work, db)
            tasks.start_soon(keep_exchanging, self.home, config, to_share)
            if self.embed and config.embedding.enabled:
                tasks.start_soon(keep_embedding, self.home, config, SqliteBacklog(db), to_embed)
            taken: set[Path] = set()
            while self._surroundings() == surroundings:
                notes = list(self._notes())
                for note in notes:
                    if note.path not in taken:
                        tasks.start_soon(_attend, note, watcher, sink)
                taken = {note.path for note in notes}
                await watcher.attention.wait()
            tasks.cancel_scope.cancel()

    async def _first_pass(self, watcher: Watcher, sink: SqliteSink) -> None:
        tally = await watcher.full_pass()
        log.info("Caught up: %s new turns from %s sessions.", tally.turns, tally.transcripts)
        self._announce(None)
        await sink.tidy_after(tally.turns)


async def _attend(note: SpoolMessage, watcher: Watcher, sink: SqliteSink) -> None:
    if note.wants_pass:
        note.answer(asdict(await watcher.full_pass()))
    else:
        await prepare([note], watcher.capture)
        await watcher.catch_up(note.session, str(note.says.get("transcript")))
    await settle([note], sink)


async def _return_memory_after_work(db: Connection) -> None:
    """Python, SQLite and glibc all keep what a backfill has freed, unless they are asked."""
    returned_at = 0
    while True:
        commits = db.commits
        await anyio.sleep(SETTLE_SECONDS)
        if db.commits == commits >= returned_at + MUCH_WORK_COMMITS:
            returned_at = commits
            gc.collect()
            await db.query("PRAGMA shrink_memory")
            with suppress(AttributeError):  # not glibc
                ctypes.CDLL(None).malloc_trim(0)
