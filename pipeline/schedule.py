"""Decides which transcript to read next.

Live sessions have a lane of their own, so they never wait behind a backfill.
"""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable

import anyio

from pipeline.concurrency import Notify
from pipeline.discovery import TranscriptStat

LIVE_BYTES = 2 << 20  # with more than this unread, a session would hold up the other live ones
MAX_NEW_LIVE = 32  # more new sessions than this at once are a history being copied in


class Schedule:
    """The transcripts that wait to be read, in a live lane and a backfill lane.

    A transcript is in at most one lane, and is not read again until what was read is stored.
    """

    def __init__(self, is_due: Callable[[TranscriptStat], bool]) -> None:
        self._is_due = is_due
        self._live: dict[str, TranscriptStat] = {}
        self._backfill: OrderedDict[str, TranscriptStat] = OrderedDict()
        self._in_flight: dict[str, TranscriptStat | None] = {}  # each with any newer stat
        self._stored_size: dict[str, int] = {}
        self._read_counts: Counter[str] = Counter()
        self._progress = anyio.Event()
        self._live_ready, self._backfill_ready = Notify(), Notify()

    def offer(self, stat: TranscriptStat, is_live: bool) -> None:
        """Queue a transcript if it is due. `is_live` says that it has just changed."""
        id = stat.id
        if id in self._in_flight:
            self._in_flight[id] = stat
        elif not self._is_due(stat):
            self._stored_size[id] = stat.size
            if self._live.pop(id, None) or self._backfill.pop(id, None):
                self._note_progress()
        elif id in self._live or (is_live and self._fits_live_lane(stat)):
            self._backfill.pop(id, None)
            self._live[id] = stat
            self._live_ready.ring()
        else:
            self._backfill[id] = stat
            if is_live:
                self._backfill.move_to_end(id, last=False)
            self._backfill_ready.ring()

    def stored(self, stat: TranscriptStat) -> None:
        """Record that a transcript is stored, and queue it again if it has changed since."""
        self._stored_size[stat.id] = stat.size
        since = self._in_flight.pop(stat.id)
        if since and since.signature != stat.signature:
            self.offer(since, is_live=True)
        self._read_counts[stat.id] += 1
        self._note_progress()

    async def until_stored(self, ids: Iterable[str]) -> None:
        """Wait until these are stored as far as they had been offered, though they may grow on."""
        # One in flight that has changed since it was taken needs its next reading as well.
        goals = {id: self._read_counts[id] + 1 + bool(self._in_flight.get(id)) for id in ids}
        for id, goal in goals.items():
            while self._is_pending(id) and self._read_counts[id] < goal:
                await self._progress.wait()

    def _is_pending(self, id: str) -> bool:
        return id in self._live or id in self._backfill or id in self._in_flight

    def _note_progress(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()

    async def live(self) -> AsyncIterator[TranscriptStat]:
        """Yield live transcripts without end, the one with the fewest unread bytes first.

        A history that is being copied in looks live too, and must not delay the real ones.
        """
        while True:
            while self._live:
                id = min(self._live.values(), key=self._unread).id
                self._in_flight[id] = None
                yield self._live.pop(id)
            await self._live_ready.wait()

    async def backfill(self) -> AsyncIterator[TranscriptStat]:
        """Yield the other transcripts in the order of their lane, until it is empty."""
        while self._backfill:
            id, stat = self._backfill.popitem(last=False)
            self._in_flight[id] = None
            yield stat

    async def next_backlog(self) -> list[TranscriptStat]:
        """Wait until the backfill lane has any transcripts, and list them without taking them."""
        while not self._backfill:
            await self._backfill_ready.wait()
        return list(self._backfill.values())

    def _fits_live_lane(self, stat: TranscriptStat) -> bool:
        is_bulk_copy = len(self._live) >= MAX_NEW_LIVE and stat.id not in self._stored_size
        return self._unread(stat) <= LIVE_BYTES and not is_bulk_copy

    def _unread(self, stat: TranscriptStat) -> int:
        grown = stat.size - self._stored_size.get(stat.id, 0)
        return grown if grown >= 0 else stat.size
