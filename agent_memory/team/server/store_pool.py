"""The pool of open stores and worker threads that a server's request handlers use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import anyio
from anyio import to_thread

from agent_memory.accounts.members import Member
from agent_memory.archive.sqlite_storage import open_storage
from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import REMOTE_CLIENT, Audience
from agent_memory.team.server.backend import TEAM_SPACE, Backend
from agent_memory.team.server.permissions import WriteGuard
from pipeline.clock import Clock
from sinks.errors import StoreError

THREADS = 4
KEPT_OPEN = 32

Result = TypeVar("Result")


class _IdleStore(NamedTuple):
    space: str | None  # None for this machine's own store
    store: StoreContext


class StorePool:
    """Keeps stores open between requests, and gives each to one thread at a time."""

    def __init__(self, home: Home, backend: Backend, clock: Clock) -> None:
        self._home = home
        self._backend = backend
        self._clock = clock
        self._idle: list[_IdleStore] = []  # the most recently used is last
        self._lock = threading.Lock()
        self._limiter = anyio.CapacityLimiter(THREADS)
        self._committed = backend.store(TEAM_SPACE).knowledge

    async def run_with_store(
        self, work: Callable[[StoreContext], Result], audience: Audience, space: str | None = None
    ) -> Result:
        """Call `work` with a store in a worker thread, and return its result."""

        def run() -> Result:
            with self.of(space, audience) as store:
                return work(store)

        return await self.run_in_thread(run)

    async def run_in_thread(self, work: Callable[[], Result]) -> Result:
        """Call `work` in one of the pool's threads, once one is free."""
        return await to_thread.run_sync(work, limiter=self._limiter)

    @contextmanager
    def of(
        self, space: str | None, audience: Audience, member: Member | None = None
    ) -> Iterator[StoreContext]:
        """Open one of a team's spaces, or this machine's own store if `space` is None.

        In the team's space, only the projects that `member` shares can be changed.
        """
        store = self._take(space)
        try:
            store.serve(_load_config(self._home), audience)
            if space == TEAM_SPACE:
                store.knowledge = WriteGuard(
                    store.storage.knowledge, self._committed, self._backend.accounts, member
                )
            yield store
        finally:
            with self._lock:
                self._idle.append(_IdleStore(space, store))
                if len(self._idle) > KEPT_OPEN:
                    self._idle.pop(0).store.close()

    def close(self) -> None:
        for idle in self._idle:
            idle.store.close()
        self._committed.close()

    def _take(self, space: str | None) -> StoreContext:
        """Return an idle store for a space, or open a new one."""
        with self._lock:
            for index in reversed(range(len(self._idle))):  # the last one used has warm caches
                if self._idle[index].space == space:
                    return self._idle.pop(index).store
        storage = self._backend.store(space) if space else open_storage(self._home, self._clock)
        return StoreContext(self._home, Config(), REMOTE_CLIENT, storage, self._clock)


def _load_config(home: Home) -> Config:
    try:
        return load_config(home.config)
    except UserError as error:  # not the request's fault, and not for a remote client to read
        raise StoreError(str(error)) from None
