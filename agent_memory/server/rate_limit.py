"""Limits how often one IP address or key may try something.

Each server counts in its own memory, so that a flood of requests writes nothing.
"""

from collections import Counter

from starlette.exceptions import HTTPException
from starlette.requests import Request

from pipeline.clock import MINUTE, Clock

MAX_CALLERS = 10_000  # in a minute; any more share one allowance


class RateLimit:
    """Allows each caller a number of attempts in each minute."""

    def __init__(self, per_minute: int, clock: Clock) -> None:
        self._per_minute = per_minute
        self._clock = clock
        self._ends_at = 0
        self._counts: Counter[str] = Counter()

    def count_request(self, request: Request) -> None:
        """Count an attempt by a request's IP address."""
        self.count(request.client.host if request.client else "")

    def count(self, caller: str) -> None:
        """Count an attempt by a caller. Raises a 429 when the minute's allowance is spent."""
        now = self._clock()
        if now >= self._ends_at:
            self._ends_at = now + MINUTE
            self._counts = Counter()
        if caller not in self._counts and len(self._counts) >= MAX_CALLERS:
            caller = ""
        if self._counts[caller] >= self._per_minute:
            wait = {"Retry-After": str((self._ends_at - now) // 1000 + 1)}
            raise HTTPException(429, "Too many attempts. Try again in a minute.", wait)
        self._counts[caller] += 1
