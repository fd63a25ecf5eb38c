"""Captures continuously. Sweeps make it correct, and file events and a timer make it prompt."""

import heapq
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import anyio
from anyio import to_thread

from pipeline.capture import BACKFILL_LINGER_SECONDS, Capture, IngestStats
from pipeline.clock import DAY
from pipeline.concurrency import Notify, task_group
from pipeline.discovery import TranscriptStat, file_signature, stat_transcript
from pipeline.events import FileEvents
from pipeline.protocols import Cursor, Source
from pipeline.reader import Delivery
from pipeline.schedule import Schedule

SWEEP_SECONDS = 300.0
FIRST_RETRY_SECONDS = 2.0
SHORTEST_TICK = 0.2  # seconds; it grows with the time since the last activity
LONGEST_TICK = 4.0
REDISCOVERY_SECONDS = 0.5
RECENT_TRANSCRIPTS = 32
QUEUE_BYTES = 512 << 10  # a live commit may have to wait for one of the backfill's

log = logging.getLogger(__name__)


class Watcher:
    """Finds the transcripts that change, and feeds them to the capture stages."""

    def __init__(self, capture: Capture, spool: Path, on_stored: Callable[[], None]) -> None:
        self.capture = capture
        # Notified when `spool` changes, before a live read, and at each tick.
        self.attention = Notify()
        self._spool = str(spool)
        self._on_stored = on_stored
        self._schedule = Schedule(capture.is_due)
        self._known: dict[str, TranscriptStat] = {}
        self._by_file: dict[str, str] = {}
        self._recent: list[str] = []
        self._indexes = {str(i): source for source in capture.sources for i in source.indexes()}
        self._index_stamps = {index: file_signature(index) for index in self._indexes}
        self._roots = {root: source for source in capture.sources for root in source.roots()}
        self._to_discover: set[Source] = set()
        self._to_discover_again: dict[Source, float] = {}  # and when
        self._sweep_wanted, self._discovery_wanted = Notify(), Notify()
        self._events = FileEvents(
            [spool, *self._roots], self._on_file_event, self._sweep_wanted.ring
        )
        self._failures: dict[str, str] = {}
        self._pass_totals: list[IngestStats] = []
        self._sweeping = anyio.Lock()
        self._sweep_delay = SWEEP_SECONDS

    async def run(self) -> None:
        """Watch and capture until cancelled."""
        async with task_group() as tasks:
            tasks.start_soon(self._sweep_on_demand)
            tasks.start_soon(self._discover_on_demand)
            tasks.start_soon(self._tick)
            tasks.start_soon(self._events.run)
            tasks.start_soon(self.capture.run, self._schedule.live(), self._stored, 0, QUEUE_BYTES)
            tasks.start_soon(self._backfill)

    async def _backfill(self) -> None:
        """Run the stages once for each backlog, so that no worker outlives its use."""
        while True:
            backlog = await self._schedule.next_backlog()
            lane = self._schedule.backfill()
            await self.capture.run(
                lane, self._stored, BACKFILL_LINGER_SECONDS, QUEUE_BYTES, backlog
            )

    async def full_pass(self) -> IngestStats:
        """Sweep, and wait until what the sweep saw is stored."""
        totals = IngestStats()
        self._pass_totals.append(totals)
        try:
            await self._schedule.until_stored(await self._sweep())
        finally:
            self._pass_totals = [other for other in self._pass_totals if other is not totals]
        return totals

    async def catch_up(self, id: str, file: str) -> None:
        """Look at one transcript now, as a hook suggests, and wait until it is stored."""
        id = id if id in self._known else self._by_file.get(file, id)
        if id not in self._known or not self._known[id].transcript.files:
            for source in self.capture.sources:
                if id.startswith(f"{source.runtime}:"):
                    await self._discover(source)
        if id in self._known:
            known = self._known[id]
            self._offer(
                stat_transcript(known.source, known.transcript, self.capture.policy), is_live=True
            )
            await self._schedule.until_stored([id])

    def _stored(self, deliveries: list[Delivery], turns: int) -> None:
        self._events.active_at = time.monotonic()
        for totals in self._pass_totals:
            totals.count(deliveries, turns)
        for delivery in deliveries:
            if delivery.is_last:
                self._schedule.stored(delivery.stat)
                self._note_outcome(delivery.cursor)
        self._on_stored()

    def _note_outcome(self, cursor: Cursor) -> None:
        """Log a new failure once, and bring the next sweep forward."""
        before = self._failures.pop(cursor.id, None)
        if cursor.error:
            self._failures[cursor.id] = cursor.error
            if cursor.error != before:
                log.warning("Could not read %r: %r", cursor.path, cursor.error)
                self._sweep_delay = FIRST_RETRY_SECONDS

    def _offer(self, stat: TranscriptStat, is_live: bool) -> None:
        self._known[stat.id] = stat
        self._by_file.update(dict.fromkeys(stat.transcript.files, stat.id))
        if is_live:
            self.attention.ring()
            others = (id for id in self._recent if id != stat.id)
            self._recent = [stat.id, *others][:RECENT_TRANSCRIPTS]
        self._schedule.offer(stat, is_live)

    def _restat(self, id: str) -> None:
        known = self._known[id]
        stat = stat_transcript(known.source, known.transcript, self.capture.policy)
        if stat.signature != known.signature:
            self._offer(stat, is_live=True)

    def _on_file_event(self, path: str, is_added_or_deleted: bool) -> None:
        if path.startswith(self._spool + os.sep):
            self.attention.ring()
        elif path in self._indexes:
            self._ask_to_discover(self._indexes[path])
        elif path in self._by_file and os.path.exists(path):
            self._restat(self._by_file[path])
        elif is_added_or_deleted:
            for root, source in self._roots.items():
                if path.startswith(f"{root}{os.sep}"):
                    self._ask_to_discover(source)

    def _ask_to_discover(self, source: Source, once_more: bool = True) -> None:
        # A new folder's first files go unreported, and a commit shows after its last write.
        if once_more:
            self._to_discover_again.setdefault(source, time.monotonic() + REDISCOVERY_SECONDS)
        self._to_discover.add(source)
        self._discovery_wanted.ring()

    async def _discover_on_demand(self) -> None:
        while True:
            await self._discovery_wanted.wait()
            while self._to_discover:
                await self._discover(self._to_discover.pop())

    async def _discover(self, source: Source) -> None:
        """Offer a source's new and moved transcripts, which is cheaper than a sweep."""
        await self._learn_indexes(source)
        for transcript in await to_thread.run_sync(list, source.discover()):
            known = self._known.get(f"{source.runtime}:{transcript.native_id}")
            if known is None or known.transcript != transcript:
                stat = stat_transcript(source, transcript, self.capture.policy)
                if known is None or known.signature != stat.signature:
                    self._offer(stat, is_live=True)

    async def _learn_indexes(self, source: Source) -> None:
        """Add any index files that the agent has created since, such as a new database.

        A new index has no stamp, so the next tick looks at it.
        """
        self._indexes |= dict.fromkeys(map(str, await to_thread.run_sync(source.indexes)), source)

    async def _sweep_on_demand(self) -> None:
        while True:
            await self._sweep_wanted.wait()
            await self._sweep()

    async def _sweep(self) -> list[str]:
        async with self._sweeping:
            for source in self.capture.sources:
                await self._learn_indexes(source)
            before = self._known.copy()
            found = await self.capture.sweep()
        # What events have told us while the sweep was looking is newer than what it saw.
        newer = [each for id, each in self._known.items() if each is not before.get(id)]
        latest = {each.id: each for each in [*found, *newer]}
        self._known, self._by_file = {}, {}
        for stat in latest.values():
            self._offer(stat, is_live=False)
        since = self.capture.clock() - DAY
        recent = heapq.nlargest(RECENT_TRANSCRIPTS, latest.values(), lambda s: s.modified_at)
        self._recent = [each.id for each in recent if each.modified_at > since]
        return list(latest)

    async def _tick(self) -> None:
        """Poll recent transcripts and indexes, and request a sweep when one is due.

        Events are not enough: macOS reports an append only when the file is closed.
        """
        swept_at = time.monotonic()
        while True:
            quiet = time.monotonic() - self._events.active_at
            await anyio.sleep(min(max(SHORTEST_TICK, quiet / 10), LONGEST_TICK))
            self._events.check_roots()
            for id in self._recent:
                self._restat(id)
            for index, source in self._indexes.items():
                stamp = file_signature(index)
                if self._index_stamps.get(index) != stamp:
                    self._index_stamps[index] = stamp
                    self._ask_to_discover(source)
            for source, due_at in list(self._to_discover_again.items()):
                if due_at <= time.monotonic():
                    del self._to_discover_again[source]
                    self._ask_to_discover(source, once_more=False)
            if time.monotonic() - swept_at >= self._sweep_delay:
                swept_at = time.monotonic()
                self._sweep_delay = min(SWEEP_SECONDS, 2 * self._sweep_delay)
                self._sweep_wanted.ring()
            self.attention.ring()
