"""Runs the read, redact and store stages, joined by queues that are bounded in bytes.

Each does its heavy work in a thread. Scanning, compressing and SQLite release the GIL, so they
overlap with parsing on a second core. A large backlog also gets worker processes, which
parse and redact ahead of the read stage.
"""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import anyio
from anyio import to_thread

from pipeline.clock import Clock, now
from pipeline.concurrency import ByteQueue, task_group
from pipeline.discovery import TranscriptStat, discover_all
from pipeline.packed_stats import PackedStats
from pipeline.privacy.policy import Policy
from pipeline.projects import Projects
from pipeline.protocols import Cursor, CursorSummary, Sink, Source
from pipeline.reader import Delivery, TranscriptReader
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_batches
from pipeline.workers import Workers, start_workers, worker_count

QUEUE_BYTES = 4 << 20
_UNREDACTED_BYTES = 1 << 20  # redaction is no quicker in larger groups
BACKFILL_LINGER_SECONDS = 0.2  # fewer, larger commits
_PASS_SCALE = 2  # no live session waits for the commits of a single pass, so they are larger still


@dataclass
class IngestStats:
    """Counts of what has been stored so far."""

    bytes_due: int = 0
    bytes_done: int = 0
    transcripts: int = 0
    turns: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)  # path, error

    def count(self, deliveries: list[Delivery], turns: int) -> None:
        """Add the deliveries of one commit, which stored `turns` new turns."""
        self.turns += turns
        for delivery in deliveries:
            self.transcripts += bool(delivery.batch and delivery.batch.final)
            if delivery.cursor.error:
                self.failures.append((delivery.cursor.path, delivery.cursor.error))


@dataclass
class Capture:
    """Copies what is new in the sources to the sink. Cancelling loses no committed batch."""

    sources: Sequence[Source]
    sink: Sink
    policy: Policy
    redactor: Redactor = field(default_factory=Redactor)
    clock: Clock = now
    _summaries: dict[str, CursorSummary] = field(default_factory=dict, init=False)

    async def sweep(self) -> list[TranscriptStat]:
        """Return every transcript, newest first, and drop failed cursors whose files are gone."""
        self._summaries = await self.sink.marks()  # `ingest deferred --reset` may have changed them
        found = await to_thread.run_sync(discover_all, self.sources, self.policy)
        failed = {id for id, summary in self._summaries.items() if summary.failed}
        if gone := failed - {stat.id for stat in found}:
            await self.sink.drop_cursors(list(gone))
            self._summaries = {
                id: summary for id, summary in self._summaries.items() if id not in gone
            }
        return found

    async def learn_directory(self, id: str, cwd: str) -> None:
        """Record the directory that a hook reports, if the session has none yet.

        The session's transcript need not have been read.
        """
        cursor = await self.sink.cursor(id) or Cursor(id, "", version=0)
        if cursor.cwd is None:
            await self.sink.commit([], [replace(cursor, cwd=cwd, signature="")])
            self._summaries[id] = CursorSummary(signature="", retry_at=None, failed=False)

    def is_due(self, stat: TranscriptStat) -> bool:
        """Return whether a transcript has changed or is ready for a retry."""
        return stat.is_due(self._summaries, self.clock())

    async def run_once(
        self, on_progress: Callable[[IngestStats], None] = lambda _: None
    ) -> IngestStats:
        """Store everything that has changed, in one pass."""
        due = PackedStats([stat for stat in await self.sweep() if self.is_due(stat)])
        totals = IngestStats(bytes_due=due.total_bytes)
        unread: dict[str, int] = {}  # the bytes left of a transcript that is partly stored

        def count(deliveries: list[Delivery], turns: int) -> None:
            totals.count(deliveries, turns)
            for delivery in deliveries:
                done = left = unread.pop(delivery.stat.id, delivery.stat.size)
                if delivery.batch and not delivery.is_last:
                    done = min(delivery.batch.bytes_read, left)
                    unread[delivery.stat.id] = left - done
                totals.bytes_done += done
            on_progress(totals)

        async def feed() -> AsyncIterator[TranscriptStat]:
            for stat in due:
                yield stat

        if due:
            on_progress(totals)
            linger = _PASS_SCALE * BACKFILL_LINGER_SECONDS
            await self.run(feed(), count, linger, _PASS_SCALE * QUEUE_BYTES, due)
        return totals

    async def run(
        self,
        stats: AsyncIterable[TranscriptStat],
        on_stored: Callable[[list[Delivery], int], None],
        linger: float,
        capacity: int,
        expected: Iterable[TranscriptStat] = (),
    ) -> None:
        """Run the stages until `stats` ends. A transcript must not come again until stored.

        A commit has about `capacity` bytes, or what arrives within `linger` seconds. If `expected`
        is a large backlog, workers read ahead in it. `stats` may still differ.
        """
        backlog = PackedStats([stat for stat in expected if await self._is_unread(stat)])
        count = worker_count(backlog.total_bytes)
        with (
            start_workers(backlog, self.redactor, count) as workers,
            ByteQueue[Delivery](min(capacity, _UNREDACTED_BYTES)) as raw,
            ByteQueue[Delivery](capacity) as redacted,
        ):
            async with task_group() as stages:
                stages.start_soon(self._read, stats, workers, raw)
                stages.start_soon(self._redact, raw, redacted, linger / 4)
                stages.start_soon(self._store, redacted, on_stored, linger)

    async def _is_unread(self, stat: TranscriptStat) -> bool:
        """Return whether this version of a transcript's source has yet to begin on it."""
        stored = await self._stored_cursor(stat)
        is_begun = stored and abs(stored.version) == stat.source.version
        return not (is_begun or stat.transcript.error)

    async def _stored_cursor(self, stat: TranscriptStat) -> Cursor | None:
        return await self.sink.cursor(stat.id) if stat.id in self._summaries else None

    async def _read(
        self, stats: AsyncIterable[TranscriptStat], workers: Workers, into: ByteQueue[Delivery]
    ) -> None:
        projects = Projects(await self.sink.aliases(), self.policy.directories.last_seen)
        reader = TranscriptReader(projects, self.policy, self.clock, self.sink, workers)
        async for stat in stats:
            stored = await self._stored_cursor(stat)
            with closing(reader.read(stat, stored)) as deliveries:
                while True:
                    delivery = await to_thread.run_sync(deliveries.__next__)
                    await into.put(delivery, delivery.size)
                    if delivery.is_last:
                        break
        into.close()

    async def _redact(
        self, raw: ByteQueue[Delivery], into: ByteQueue[Delivery], linger: float
    ) -> None:
        async for deliveries in raw.groups(linger):
            await to_thread.run_sync(self._redact_all, deliveries)
            for delivery in deliveries:
                await into.put(delivery, delivery.size)
        into.close()

    def _redact_all(self, deliveries: list[Delivery]) -> None:
        redact_batches([d.batch for d in deliveries if d.batch], self.redactor)
        for delivery in deliveries:
            if error := delivery.cursor.error:
                delivery.cursor = replace(delivery.cursor, error=self.redactor.redact(error))

    async def _store(
        self,
        redacted: ByteQueue[Delivery],
        on_stored: Callable[[list[Delivery], int], None],
        linger: float,
    ) -> None:
        async for deliveries in redacted.groups(linger):
            cursors = {delivery.cursor.id: delivery.cursor for delivery in deliveries}
            batches = [delivery.batch for delivery in deliveries if delivery.batch]
            with anyio.CancelScope(shield=True):
                turns = await self.sink.commit(batches, list(cursors.values()))
            for id, cursor in cursors.items():
                self._summaries[id] = CursorSummary(
                    cursor.signature, cursor.retry_at, failed=bool(cursor.error)
                )
            on_stored(deliveries, turns)
