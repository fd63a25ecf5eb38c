"""The clock, which is passed as an argument so that tests of day-long waits never sleep."""

import time
from collections.abc import Callable

Clock = Callable[[], int]

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def now() -> int:
    """Return the time in Unix milliseconds."""
    return time.time_ns() // 1_000_000
