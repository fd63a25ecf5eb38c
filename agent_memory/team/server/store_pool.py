"""Handlers read the store in worker threads, each with a `Library` to itself."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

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


class StorePool:
    def __init__(self, home: Home, backend: Backend, clock: Clock) -> None:
        self._home, self._backend, self._clock = home, backend, clock
        self._idle: list[
            tuple[str | None, StoreContext]
        ] = []  # by space, the last one used at the end
        self._lock = threading.Lock()
        self._limiter = anyio.CapacityLimiter(THREADS)
        self._committed = backend.store(TEAM_SPACE).knowledge

    async def lend(
        self, work: Callable[[StoreContext], Result], audience: Audience, space: str | None = None
    ) -> Result:
        def run() -> Result:
            with self.of(space, audience) as store:
                return work(store)

        return await self.in_turn(run)

    async def in_turn(self, work: Callable[[], Result]) -> Result:
        return await to_thread.run_sync(work, limiter=self._limiter)

    @contextmanager
    def of(
        self, space: str | None, audience: Audience, member: Member | None = None
    ) -> Iterator[StoreContext]:
        """Lend one of a team's spaces, or this machine's own store.

        In the team's space, only the projects that `member` shares can be changed.
        """
        store = self._take(space)
        try:
            store.serve(_config(self._home), audience)
            if space == TEAM_SPACE:
                store.knowledge = WriteGuard(
                    store.storage.knowledge, self._committed, self._backend.accounts, member
                )
            yield store
        finally:
            with self._lock:
                self._idle.append((space, store))
                if len(self._idle) > KEPT_OPEN:
                    self._idle.pop(0)[1].close()

    def close(self) -> None:
        for _, store in self._idle:
            store.close()
        self._committed.close()

    def _take(self, space: str | None) -> StoreContext:
        with self._lock:
            for place in reversed(range(len(self._idle))):  # the last one used has warm caches
                if self._idle[place][0] == space:
                    return self._idle.pop(place)[1]
        storage = self._backend.store(space) if space else open_storage(self._home, self._clock)
        return StoreContext(self._home, Config(), REMOTE_CLIENT, storage, self._clock)


def _config(home: Home) -> Config:
    try:
        return load_config(home.config)
    except UserError as error:  # no fault of the request's, and not for a remote client to read
        raise StoreError(str(error)) from None
