"""One pass of capture, then of embedding."""

from dataclasses import dataclass

import anyio

from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.ingest.factory import configured_capture
from agent_memory.ingest.new_rules import apply_new_rules
from agent_memory.ingest.spool_reader import Request, hook_notes, prepare, settle
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.runtime import locks
from pipeline.capture import IngestStats
from pipeline.embedding.stage import embed_backlog, is_ready
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink

POLL_SECONDS = 0.05


class Observer:
    """Hears how a pass is going. This one keeps it to itself."""

    def waiting(self) -> None:
        """Another process is capturing."""

    def captured(self, tally: IngestStats) -> None: ...

    def preparing(self, model: str) -> None:
        """The model has to be downloaded or converted first."""

    def embedded(self, done: int, total: int) -> None: ...


@dataclass
class IngestPass:
    home: Home
    config: Config
    observer: Observer

    async def capture(self) -> IngestStats:
        """Returns with everything stored that the agents had written when it was called."""
        self.home.create()
        with locks.Lock(self.home.folder / locks.INGESTER) as lock:
            while not lock.take():
                self.observer.waiting()
                if tally := await self._ask_watcher():
                    return tally
                await anyio.sleep(POLL_SECONDS)
            notes = hook_notes(self.home)
            async with open_connection(self.home.history) as db:
                sink = SqliteSink(db)
                await apply_new_rules(self.home, self.config, sink)
                await prepare(notes, capture := configured_capture(self.home, self.config, sink))
                tally = await capture.run_once(self.observer.captured)
                await settle(notes, sink)
                await sink.tidy_after(tally.turns)
            return tally

    async def _ask_watcher(self) -> IngestStats | None:
        """None if there is no watcher, or it stops first."""
        if not running_watcher(self.home):
            return None
        with Request(self.home, {"request": "pass"}) as request:
            while (reply := request.reply()) is None:
                if not (watcher := running_watcher(self.home)):
                    return None
                if not request.is_waiting:  # it could not write its reply
                    raise UserError(watcher.problem or "The watcher did not answer. Try again.")
                await anyio.sleep(POLL_SECONDS)
        if "error" in reply:
            raise UserError(reply["error"])
        return IngestStats(**reply)

    async def embed(self, wait: bool = True) -> int:
        """Returns with the backlog empty, whoever emptied it. Raises ModelUnavailableError."""
        model, models = self.config.embedding.model, self.home.models
        async with open_connection(self.home.history) as db:
            backlog = SqliteBacklog(db)
            total = await backlog.size()
            with locks.Lock(self.home.folder / locks.EMBEDDER) as lock:
                while await backlog.needs(model, is_ready(models, model)):
                    if lock.take():
                        if not is_ready(models, model):
                            self.observer.preparing(model)
                        return await embed_backlog(backlog, models, model, self.observer.embedded)
                    if not wait:
                        return 0
                    self.observer.embedded(max(0, total - await backlog.size()), total)
                    await anyio.sleep(4 * POLL_SECONDS)
        return total
