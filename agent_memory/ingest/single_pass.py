"""One pass over the agents' files, and one over the messages that wait to be embedded."""

from dataclasses import dataclass

import anyio

from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.ingest.factory import configured_capture
from agent_memory.ingest.fixed_errors import list_fixed_errors
from agent_memory.ingest.heap import use_one_heap
from agent_memory.ingest.new_rules import Rescan, apply_new_rules
from agent_memory.ingest.recovery import recover_stored
from agent_memory.ingest.spool_reader import (
    Request,
    finish_messages,
    hook_messages,
    learn_directories,
)
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.runtime import locks
from pipeline.capture import IngestStats
from pipeline.embedding.stage import embed_backlog, is_ready
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink

POLL_SECONDS = 0.05


class Observer:
    """Hears how a pass is going. This base class ignores it all."""

    def waiting(self) -> None:
        """Another process is capturing."""

    def captured(self, stats: IngestStats) -> None:
        """More has been stored. These are the totals so far."""

    def preparing(self, model: str) -> None:
        """The model has to be downloaded or converted first."""

    def embedded(self, done: int, total: int) -> None:
        """More messages have been embedded."""


@dataclass
class IngestPass:
    """Captures or embeds once, or waits for another process that is already doing so."""

    home: Home
    config: Config
    observer: Observer
    rescan: Rescan

    async def capture(self) -> IngestStats:
        """Store everything that the agents had written when this was called."""
        use_one_heap()
        self.home.create()
        with locks.Lock(self.home.folder / store_files.INGEST_LOCK) as lock:
            while not lock.take():
                self.observer.waiting()
                if stats := await self._ask_watcher():
                    return stats
                await anyio.sleep(POLL_SECONDS)
            messages = hook_messages(self.home)
            async with open_connection(self.home.history) as db:
                sink = SqliteSink(db)
                await apply_new_rules(self.home, self.config, sink, self.rescan)
                capture = configured_capture(self.home, self.config, sink)
                await learn_directories(messages, capture)
                stats = await capture.run_once(self.observer.captured)
                stats.turns += await recover_stored(self.home, self.config, sink)
                await finish_messages(messages, sink)
                await sink.tidy_indexes()
                await list_fixed_errors(db)
            return stats

    async def _ask_watcher(self) -> IngestStats | None:
        """Have the watcher do the pass. Return None if there is none, or if it stops first."""
        if not running_watcher(self.home):
            return None
        with Request(self.home, {"request": "pass"}) as request:
            while (reply := request.reply()) is None:
                watcher = running_watcher(self.home)
                if not watcher:
                    return None
                if not request.is_waiting:  # it could not write its reply
                    raise UserError(watcher.problem or "The watcher did not answer. Try again.")
                await anyio.sleep(POLL_SECONDS)
        if "error" in reply:
            raise UserError(reply["error"])
        return IngestStats(**reply)

    async def embed(self, wait: bool = True, download: bool = True) -> int:
        """Empty the backlog of messages, and return its size. Raises ModelUnavailableError.

        If another process is embedding, this waits for it, unless `wait` is false. Without
        `download`, the store's earlier model stands in for one that is not prepared yet.
        """
        model = self.config.embedding.model
        models = self.home.models
        async with open_connection(self.home.history) as db:
            backlog = SqliteBacklog(db)
            if not (download or is_ready(models, model)):
                model = await backlog.model_in_use() or model
                if not is_ready(models, model):
                    return 0
            total = await backlog.size()
            with locks.Lock(self.home.folder / store_files.EMBED_LOCK) as lock:
                while await backlog.needs(model, is_ready(models, model)):
                    if lock.take():
                        if not is_ready(models, model):
                            self.observer.preparing(model)
                        return await embed_backlog(
                            backlog,
                            models,
                            model,
                            self.observer.embedded,
                            device=self.config.embedding.device,
                        )
                    if not wait:
                        return 0
                    self.observer.embedded(max(0, total - await backlog.size()), total)
                    await anyio.sleep(4 * POLL_SECONDS)
        return total
