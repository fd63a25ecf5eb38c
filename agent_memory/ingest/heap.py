"""Keeps an ingester's memory small. Python, SQLite and glibc all keep what is freed, by default."""

import ctypes
import time
from collections.abc import Callable
from contextlib import suppress

import anyio

from agent_memory.runtime.memory_release import return_memory
from sinks.sqlite.connection import Connection

CHECK_SECONDS = 10.0
WORK_CPU_SECONDS = 0.25
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Have all threads share a heap, so that each can use what another has freed.

    Call it before any thread starts.
    """
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


async def keep_returning_memory(
    db: Connection, cpu_seconds: Callable[[], float] = time.process_time
) -> None:
    """Return memory at the first pause after any work, until cancelled.

    Work is told by CPU time, since merging an index or examining sessions makes hardly a commit.
    """
    returned_at = 0.0
    while True:
        before = cpu_seconds()
        await anyio.sleep(CHECK_SECONDS)
        used = cpu_seconds()
        if used - before < WORK_CPU_SECONDS <= used - returned_at:
            await db.query("PRAGMA shrink_memory")
            return_memory()
            returned_at = cpu_seconds()
