"""How often one address or key may try something.

Each server counts alone, so that a flood writes nothing.
"""

from collections import Counter

from starlette.exceptions import HTTPException
from starlette.requests import Request

from pipeline.clock import MINUTE, Clock

MAX_ADDRESSES = 10_000  # in a minute; any more share one allowance


class RateLimit:
    def __init__(self, per_minute: int, clock: Clock) -> None:
        self._per_minute = per_minute
        self._clock = clock
        self._ends_at = 0
        self._counts: Counter[str] = Counter()

    def take(self, request: Request) -> None:
        self.count(request.client.host if request.client else "")

    def count(self, address: str) -> None:
        """Raises a 429 when the minute's allowance is spent."""
        if (now := self._clock()) >= self._ends_at:
            self._ends_at, self._counts = now + MINUTE, Counter()
        if address not in self._counts and len(self._counts) >= MAX_ADDRESSES:
            address = ""
        if self._counts[address] >= self._per_minute:
            wait = {"Retry-After": str((self._ends_at - now) // 1000 + 1)}
            raise HTTPException(429, "Too many attempts. Try again in a minute.", wait)
        self._counts[address] += 1
