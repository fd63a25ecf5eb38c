"""The watcher process, which keeps capturing through full disks, config changes and upgrades."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import anyio
from anyio import to_thread

from agent_memory import __version__
from agent_memory.core import store_files
from agent_memory.core.config import Config, load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.ingest.embedder import keep_embedding
from agent_memory.ingest.factory import configured_capture
from agent_memory.ingest.fixed_errors import keep_listing_fixed_errors, list_fixed_errors
from agent_memory.ingest.heap import keep_returning_memory, use_one_heap
from agent_memory.ingest.new_rules import Rescan, apply_new_rules
from agent_memory.ingest.recovery import recover_stored
from agent_memory.ingest.spool_reader import (
    Request,
    SpoolMessage,
    discard,
    finish_messages,
    learn_directories,
    waiting_messages,
)
from agent_memory.ingest.watcher_status import (
    WatcherStatus,
    installed_build,
    running_watcher,
    write_status,
)
from agent_memory.runtime import locks
from pipeline.concurrency import Notify, task_group
from pipeline.discovery import file_signature
from pipeline.folder_access import retry_unreadable, unreadable_folders
from pipeline.watch import Watcher
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import Connection, open_connection
from sinks.sqlite.writer import SqliteSink

RETRY_SECONDS = 5.0
UPGRADE_CHECK_SECONDS = 60.0
RETRY_UNREADABLE_SECONDS = 60.0
STOP_SECONDS = 4.0
_POLL_SECONDS = 0.25

# Sends what is shared to the team server until it is cancelled. It is notified of each commit.
Uploader = Callable[[Home, Config, Notify], Coroutine[object, object, None]]
NoteServer = Callable[[Home], Coroutine[object, object, None]]  # builds start notes for hooks

log = logging.getLogger(__name__)


class _Stop(Exception):  # noqa: N818
    """Ends the watcher, for the reason given."""


class _Upgraded(Exception):  # noqa: N818
    """Restarts the watcher, because the installed code has changed."""


def watch(home: Home, embed: bool, rescan: Rescan, upload: Uploader, notes: NoteServer) -> None:
    """Capture until SIGTERM or Ctrl-C, or until a watcher of another version asks to take over."""
    use_one_heap()
    gc.freeze()  # so that no collection visits the modules again
    try:
        anyio.run(_WatcherProcess(home, embed, rescan, upload, notes).run)
    except _Stop as reason:
        log.info("Stopped: %s.", reason)
    except _Upgraded:
        log.info("agent-memory was upgraded; starting again.")
        options = [] if embed else ["--no-embed"]
        command = [sys.executable, "-I", "-m", "agent_memory", "ingest", "--watch", *options]
        os.execv(sys.executable, command)


class _WatcherProcess:
    """Holds the store's locks, and starts capture again after each failure or change of config."""

    def __init__(
        self, home: Home, embed: bool, rescan: Rescan, upload: Uploader, notes: NoteServer
    ) -> None:
        self.home = home
        self.embed = embed
        self.rescan = rescan
        self.upload = upload
        self.notes = notes
        self.build = installed_build()
        self.build_checked_at = time.monotonic()
        self.problem: str | None = None
        self.unreadable: list[str] = []

    async def run(self) -> None:
        with (
            anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
            locks.Lock(self.home.folder / store_files.WATCH_LOCK) as watcher,
            locks.Lock(self.home.folder / store_files.INGEST_LOCK) as ingester,
        ):
            async with task_group() as tasks:
                tasks.start_soon(self._serve, watcher, ingester)
                async for number in signals:
                    _exit_soon()
                    raise _Stop(number.name)

    async def _serve(self, watcher: locks.Lock, ingester: locks.Lock) -> None:
        await self._take_over(watcher)
        self._publish_status(None)
        while not ingester.take():
            await anyio.sleep(_POLL_SECONDS)
        log.info("Watching, as process %s of version %s.", os.getpid(), __version__)
        while True:
            try:
                await self._capture()
            except EXPECTED_ERRORS as error:
                await self._back_off(error_message(error, self.home))

    async def _take_over(self, lock: locks.Lock) -> None:
        """Wait for the watcher's lock. A watcher of another build is asked to give it up."""
        if lock.take():
            return
        if other := running_watcher(self.home):
            log.info("Process %s is watching this store. Waiting for it to stop.", other.pid)
        with Request(self.home, {"request": "give way", "build": self.build}):
            while not lock.take():
                await anyio.sleep(_POLL_SECONDS)

    def _publish_status(self, problem: str | None) -> None:
        self.problem = problem
        with suppress(OSError):
            status = WatcherStatus(
                pid=os.getpid(),
                version=__version__,
                build=self.build,
                problem=problem,
                unreadable=self.unreadable,
            )
            write_status(self.home, status)

    def _publish_unreadable_folders(self) -> None:
        """Log and publish any change in the folders that this process cannot read."""
        folders = unreadable_folders()
        if folders != self.unreadable:
            for folder in set(folders).difference(self.unreadable):
                log.warning("Cannot read in %r. `agent-memory doctor` says what to do.", folder)
            self.unreadable = folders
            self._publish_status(self.problem)

    async def _back_off(self, problem: str) -> None:
        """Pause after a failure, and answer each request for a pass with it meanwhile."""
        if problem != self.problem:
            log.error("Not capturing, and will try again: %s", problem)
            self._publish_status(problem)
        before = self._file_signatures()
        for _ in range(int(RETRY_SECONDS / _POLL_SECONDS)):
            for message in self._messages():
                if message.requests_pass and self._file_signatures() == before:
                    with suppress(OSError):
                        message.answer({"error": problem})
                    discard([message])
            if self._file_signatures() != before:
                return
            await anyio.sleep(_POLL_SECONDS)

    def _file_signatures(self) -> object:
        """Identify the config and the store's file. If either changes, capture restarts."""
        history = file_signature(self.home.history)
        inode = history[0] if history else None  # the rest changes with every commit
        return file_signature(self.home.config), inode

    def _messages(self) -> Iterator[SpoolMessage]:
        """Yield the spool's messages. Raise if the code was upgraded, or another build asks."""
        if time.monotonic() - self.build_checked_at > UPGRADE_CHECK_SECONDS:
            self.build_checked_at = time.monotonic()
            if installed_build() != self.build:
                raise _Upgraded
        for message in waiting_messages(self.home):
            if message.fields.get("request") != "give way":
                yield message
                continue
            discard([message])
            if message.fields.get("build") != self.build:
                raise _Stop("another version has taken over")

    async def _capture(self) -> None:
        """Run the pipeline, the upload and embedding until the config or the store changes."""
        spool_folder = self.home.folder / store_files.SPOOL
        spool_folder.mkdir(0o700, parents=True, exist_ok=True)
        async with open_connection(self.home.history) as db, task_group() as tasks:
            signatures = self._file_signatures()
            config = load_config(self.home.config)
            sink = SqliteSink(db)
            to_embed = Notify()
            to_share = Notify()
            await apply_new_rules(self.home, config, sink, self.rescan)

            def on_stored() -> None:
                to_embed.ring()
                to_share.ring()

            watcher = Watcher(configured_capture(self.home, config, sink), spool_folder, on_stored)
            tasks.start_soon(watcher.run)
            tasks.start_soon(self._first_pass, watcher, db, config, on_stored)
            tasks.start_soon(keep_returning_memory, db)
            tasks.start_soon(_keep_retrying_unreadable)
            tasks.start_soon(keep_listing_fixed_errors, db)
            tasks.start_soon(self.upload, self.home, config, to_share)
            if self.embed and config.embedding.is_on:
                tasks.start_soon(keep_embedding, self.home, config, SqliteBacklog(db), to_embed)
            in_progress: set[Path] = set()
            while self._file_signatures() == signatures:
                messages = list(self._messages())
                for message in messages:
                    if message.path not in in_progress:
                        tasks.start_soon(_handle_message, message, watcher, sink)
                in_progress = {message.path for message in messages}
                self._publish_unreadable_folders()
                await watcher.attention.wait()
            tasks.cancel_scope.cancel()

    async def _first_pass(
        self, watcher: Watcher, db: Connection, config: Config, on_stored: Callable[[], None]
    ) -> None:
        sink = SqliteSink(db)
        stats = await watcher.full_pass()
        log.info("Caught up: %s new turns from %s sessions.", stats.turns, stats.transcripts)
        self._publish_status(None)
        await recover_stored(self.home, config, sink)
        on_stored()
        await sink.tidy_indexes()
        await list_fixed_errors(db)
        await self.notes(self.home)  # only now: during a backfill, a hook is quicker by itself


async def _handle_message(message: SpoolMessage, watcher: Watcher, sink: SqliteSink) -> None:
    if message.requests_pass:
        message.answer(asdict(await watcher.full_pass()))
    else:
        await learn_directories([message], watcher.capture)
        await watcher.catch_up(message.session, str(message.fields.get("transcript")))
    await finish_messages([message], sink)


def _exit_soon() -> None:
    """End the process if it has not stopped by itself in a few seconds.

    A thread may be stuck in a call to the system. As after a crash, nothing that is stored is lost.
    """
    timer = threading.Timer(STOP_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


async def _keep_retrying_unreadable() -> None:
    while True:
        await anyio.sleep(RETRY_UNREADABLE_SECONDS)
        if unreadable_folders():
            await to_thread.run_sync(retry_unreadable)
