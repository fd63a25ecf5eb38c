"""One pass of capture, then of embedding."""

from dataclasses import dataclass

import anyio

from agent_memory.config import Config
from agent_memory.home import Home
from agent_memory.ingest import locks
from agent_memory.ingest.assembly import configured_scope, configured_sources
from pipeline.capture import Capture, Tally
from pipeline.embedding.stage import embed_backlog, is_ready
from pipeline.redaction import Redactor
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.writer import SqliteSink, open_connection

POLL_SECONDS = 0.05


class Observer:
    """Hears how a pass is going. This one keeps it to itself."""

    def waiting(self) -> None:
        """Another process is capturing."""

    def captured(self, tally: Tally) -> None: ...

    def preparing(self, model: str) -> None:
        """The model has to be downloaded or converted first."""

    def embedded(self, done: int, total: int) -> None: ...


@dataclass
class Pass:
    home: Home
    config: Config
    observer: Observer

    async def capture(self) -> Tally:
        """Returns with everything stored that the agents had written when it was called."""
        self.home.create()
        while True:
            with locks.try_lock(self.home.folder / locks.INGESTER) as held:
                if held:
                    return await self._capture()
            self.observer.waiting()
            await anyio.sleep(POLL_SECONDS)

    async def _capture(self) -> Tally:
        async with open_connection(self.home.store) as db:
            sources, scope = configured_sources(self.config), configured_scope(self.config)
            capture = Capture(
                sources, SqliteSink(db), Redactor(self.config.privacy.patterns), scope
            )
            return await capture.run_once(self.observer.captured)

    async def embed(self) -> int:
        """Returns with the backlog empty, whoever emptied it. Raises ModelUnavailableError."""
        model, models = self.config.embedding.model, self.home.models
        async with open_connection(self.home.store) as db:
            backlog = SqliteBacklog(db)
            total = await backlog.size()
            while await backlog.needs(model) or (
                await backlog.in_use() and not is_ready(models, model)
            ):
                with locks.try_lock(self.home.folder / locks.EMBEDDER) as held:
                    if held:
                        if not is_ready(models, model):
                            self.observer.preparing(model)
                        return await embed_backlog(backlog, models, model, self.observer.embedded)
                self.observer.embedded(max(0, total - await backlog.size()), total)
                await anyio.sleep(4 * POLL_SECONDS)
        return total
