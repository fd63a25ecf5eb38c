"""File events under folders that come and go. They are only hints: many are lost."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio
from watchfiles import Change, awatch

from pipeline.tasks import task_group

STEP_MS = 60  # events arrive in one to two steps, and an idle watch wakes once in each
RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)

Listener = Callable[[str, bool], None]  # a path, and whether it was added or deleted


class FileEvents:
    def __init__(
        self, roots: Sequence[Path], listener: Listener, on_gap: Callable[[], None]
    ) -> None:
        """`on_gap` is called whenever changes may have gone unreported."""
        self._roots = roots
        self._listener = listener
        self._on_gap = on_gap
        self._watched: dict[str, tuple[str, int]] = {}
        self._stop = threading.Event()

    def check_roots(self) -> None:
        """A missing root cannot be watched, and one that is made again goes silent."""
        if self._existing_roots() != self._watched:
            self._stop.set()

    def _existing_roots(self) -> dict[str, tuple[str, int]]:
        found = {}
        for root in map(str, self._roots):
            try:
                inode = os.stat(root).st_ino
            except OSError:
                continue
            known = self._watched.get(root)
            found[root] = known if known and known[1] == inode else (os.path.realpath(root), inode)
        return found

    async def run(self) -> None:
        async with task_group() as tasks:
            tasks.start_soon(self._watch_for_good)
            try:
                await anyio.sleep_forever()
            finally:
                self._stop.set()  # the watch is in a thread, which no cancellation reaches

    async def _watch_for_good(self) -> None:
        last_failure = ""
        while True:
            self._stop.clear()
            self._watched = self._existing_roots()
            self._on_gap()  # acted on once the watch is in place, as setting it up does not yield
            try:
                await self._watch()
            except Exception as error:  # too many watches, or a file name that is not UTF-8
                if last_failure != (last_failure := repr(error)):
                    log.warning("File events failed, so sweeping more often: %s", last_failure)
                await anyio.sleep(RETRY_SECONDS)

    async def _watch(self) -> None:
        # macOS reports real paths, and sources know the ones that they were given.
        given = {real: root for root, (real, _) in self._watched.items()}
        events = awatch(
            *given,
            watch_filter=None,
            debounce=1,
            step=STEP_MS,
            stop_event=self._stop,
            rust_timeout=0,
            force_polling=False,
            ignore_permission_denied=True,
        )
        async for changes in events:
            for change, path in changes:
                if change == Change.deleted and path in given:
                    self._stop.set()
                real = next((real for real in given if path.startswith(real + os.sep)), "")
                self._listener(given.get(real, "") + path[len(real) :], change != Change.modified)
