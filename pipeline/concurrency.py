"""Tools for tasks that work together: a wake-up signal, a bounded queue and a task group."""

import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

log = logging.getLogger(__name__)


class Notify:
    """A wake-up signal for one waiting task. Any number of notifications wake it once."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def ring(self) -> None:
        """Wake the waiting task, or make its next `wait` return at once."""
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Wait for a notification, or for at most `seconds`."""
        with anyio.move_on_after(seconds):
            await self._event.wait()
        if self._event.is_set():
            self._event = anyio.Event()


T = TypeVar("T")


class ByteQueue(Generic[T]):
    """A queue from one task to one other, bounded by the bytes waiting in it.

    It takes items until it holds `capacity`, so it may exceed that by one item.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._waiting_bytes = 0
        self._send, self._receive = anyio.create_memory_object_stream[T](math.inf)
        self._emptied = anyio.Event()
        self._filled = anyio.Event()

    def __enter__(self) -> "ByteQueue[T]":
        return self

    def __exit__(self, *_: object) -> None:
        self._send.close()
        self._receive.close()

    async def put(self, item: T, size: int) -> None:
        """Add an item of `size` bytes, first waiting until there is room."""
        while self._waiting_bytes >= self._capacity:
            await self._emptied.wait()
        self._send.send_nowait(item)
        self._waiting_bytes += size
        if self._waiting_bytes >= self._capacity:
            self._filled.set()

    def close(self) -> None:
        """Signal that no more items will come. Those in the queue can still be taken."""
        self._send.close()
        self._filled.set()

    async def groups(self, linger: float = 0) -> AsyncIterator[list[T]]:
        """Yield all the waiting items as one list, whenever there are any.

        After the first item arrives, it waits up to `linger` seconds for more.
        """
        async for first in self._receive:
            if linger:
                with anyio.move_on_after(linger):
                    await self._filled.wait()
            waiting = self._receive.statistics().current_buffer_used
            group = [first, *(self._receive.receive_nowait() for _ in range(waiting))]
            self._waiting_bytes = 0
            self._emptied.set()
            self._emptied, self._filled = anyio.Event(), anyio.Event()
            yield group


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Open a task group that raises its first failure as itself, so callers can catch it.

    Any further failures are logged.
    """
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as failures:
        first, *others = failures.exceptions
        for other in others:
            log.error("Another task failed at the same time: %r", other, exc_info=other)
        raise first from first.__cause__
