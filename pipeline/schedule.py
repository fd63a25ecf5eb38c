"""What to read next. Live sessions have a lane of their own, so no backfill is ahead of them."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable

import anyio

from pipeline.concurrency import Notify
from pipeline.discovery import TranscriptStat

LIVE_BYTES = 2 << 20  # with more than this unread, a session would hold up the other live ones
CROWD = 32  # so many new sessions at once are a history being copied in


class Schedule:
    """A transcript is in at most one lane, and is not read again until what was read is stored."""

    def __init__(self, is_due: Callable[[TranscriptStat], bool]) -> None:
        self._is_due = is_due
        self._live: dict[str, TranscriptStat] = {}
        self._backfill: OrderedDict[str, TranscriptStat] = OrderedDict()
        self._in_flight: dict[str, TranscriptStat | None] = {}  # each with how it has looked since
        self._stored_size: dict[str, int] = {}
        self._readings: Counter[str] = Counter()
        self._progress = anyio.Event()
        self._live_bell, self._backfill_bell = Notify(), Notify()

    def offer(self, sighting: TranscriptStat, is_live: bool) -> None:
        id = sighting.id
        if id in self._in_flight:
            self._in_flight[id] = sighting
        elif not self._is_due(sighting):
            self._stored_size[id] = sighting.size
            if self._live.pop(id, None) or self._backfill.pop(id, None):
                self._note_progress()
        elif id in self._live or (is_live and self._fits_live_lane(sighting)):
            self._backfill.pop(id, None)
            self._live[id] = sighting
            self._live_bell.ring()
        else:
            self._backfill[id] = sighting
            if is_live:
                self._backfill.move_to_end(id, last=False)
            self._backfill_bell.ring()

    def stored(self, sighting: TranscriptStat) -> None:
        self._stored_size[sighting.id] = sighting.size
        since = self._in_flight.pop(sighting.id)
        if since and since.signature != sighting.signature:
            self.offer(since, is_live=True)
        self._readings[sighting.id] += 1
        self._note_progress()

    async def until_stored(self, ids: Iterable[str]) -> None:
        """Wait until these are stored as far as they had been offered, though they may grow on."""
        # One in flight that has changed since it was taken needs its next reading as well.
        goals = {id: self._readings[id] + 1 + bool(self._in_flight.get(id)) for id in ids}
        for id, goal in goals.items():
            while self._holds(id) and self._readings[id] < goal:
                await self._progress.wait()

    def _holds(self, id: str) -> bool:
        return id in self._live or id in self._backfill or id in self._in_flight

    def _note_progress(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()

    async def live(self) -> AsyncIterator[TranscriptStat]:
        """The least unread first, since a copied-in history looks live too."""
        while True:
            while self._live:
                id = min(self._live.values(), key=self._unread).id
                self._in_flight[id] = None
                yield self._live.pop(id)
            await self._live_bell.wait()

    async def backfill(self) -> AsyncIterator[TranscriptStat]:
        while True:
            while self._backfill:
                id, sighting = self._backfill.popitem(last=False)
                self._in_flight[id] = None
                yield sighting
            await self._backfill_bell.wait()

    def _fits_live_lane(self, sighting: TranscriptStat) -> bool:
        is_in_a_crowd = len(self._live) >= CROWD and sighting.id not in self._stored_size
        return self._unread(sighting) <= LIVE_BYTES and not is_in_a_crowd

    def _unread(self, sighting: TranscriptStat) -> int:
        grown = sighting.size - self._stored_size.get(sighting.id, 0)
        return grown if grown >= 0 else sighting.size
