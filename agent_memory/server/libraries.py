"""Handlers read the store in worker threads, each with a `Library` to itself."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import TypeVar

import anyio
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.config import Config, load_config
from agent_memory.errors import UserError
from agent_memory.home import Home
from agent_memory.recall.library import Library
from pipeline.clock import Clock
from sinks.sqlite.database import StoreError

LIBRARIES = 4

Result = TypeVar("Result")


class Libraries:
    def __init__(self, home: Home, clock: Clock) -> None:
        self._opened = ExitStack()
        self._idle = [
            self._opened.enter_context(Library(home, Config(), clock)) for _ in range(LIBRARIES)
        ]
        self._limiter = anyio.CapacityLimiter(LIBRARIES)

    async def lend(self, work: Callable[[Library], Result]) -> Result:
        """The library has the config as it is now, and hides nothing."""
        return await to_thread.run_sync(self._run, work, limiter=self._limiter)

    def close(self) -> None:
        self._opened.close()

    def _run(self, work: Callable[[Library], Result]) -> Result:
        library = self._idle.pop()  # the last one used, whose caches are warm
        try:
            library.config, library.hidden = _config(library.home), None
            return work(library)
        finally:
            self._idle.append(library)


def _config(home: Home) -> Config:
    try:
        return load_config(home.config)
    except UserError as error:  # no fault of the request's, and not for a remote client to read
        raise StoreError(str(error)) from None


async def borrow(request: Request, work: Callable[[Library], Result]) -> Result:
    libraries: Libraries = request.app.state.libraries
    return await libraries.lend(work)


def with_library(
    handler: Callable[[Request, Library], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """Makes an endpoint of a plain function. A posted form is in `request.state.form`."""

    @wraps(handler)
    async def endpoint(request: Request) -> Response:
        return await borrow(request, partial(handler, request))

    return endpoint
