"""Reports file events under folders that may come and go. Events are hints: many are lost."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import anyio
from anyio import from_thread, to_thread
from watchfiles import Change, watch

from pipeline.concurrency import task_group
from pipeline.discovery import file_signature

# watchfiles gathers events and must be asked for them. Asking is most of what idling costs, so
# the pause grows with the time since the last activity.
SHORTEST_PAUSE = 0.02
LONGEST_PAUSE = 0.2
RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)

Listener = Callable[[str, bool], None]  # a path, and whether it was added or deleted


class _Pause:
    """A stop event for watchfiles, which makes it pause just before it looks for events.

    Its own pause is of a fixed length, and taking both would wake the thread twice as often.
    """

    def __init__(self, stop: threading.Event) -> None:
        self.next_seconds = 0.0
        self._stop = stop

    def is_set(self) -> bool:
        seconds, self.next_seconds = self.next_seconds, 0  # it looks again if it finds any
        return self._stop.wait(seconds)


class FileEvents:
    """Watches root folders, and calls a listener for each file that changes in them."""

    def __init__(
        self, roots: Sequence[Path], listener: Listener, on_gap: Callable[[], None]
    ) -> None:
        """`on_gap` is called whenever changes may have gone unreported."""
        self.active_at = time.monotonic()
        self._roots = list(map(str, roots))
        self._listener = listener
        self._on_gap = on_gap
        self._watched: dict[str, int] = {}
        self._stop = threading.Event()

    def check_roots(self) -> None:
        """Restart the watch if a root has appeared, gone or been replaced.

        A missing root cannot be watched, and one that is created again reports nothing.
        """
        if self._existing_roots() != self._watched:
            self._stop.set()

    def _existing_roots(self) -> dict[str, int]:
        return {root: stamp[0] for root in self._roots if (stamp := file_signature(root))}

    async def run(self) -> None:
        """Report events until cancelled."""
        async with task_group() as tasks:
            tasks.start_soon(self._watch_forever)
            try:
                await anyio.sleep_forever()
            finally:
                self._stop.set()  # the watch is in a thread, which no cancellation reaches

    async def _watch_forever(self) -> None:
        last_failure = ""
        while True:
            await anyio.lowlevel.checkpoint()
            self._stop.clear()
            self._watched = self._existing_roots()
            try:
                await to_thread.run_sync(self._watch)
            except Exception as error:  # too many watches, or a file name that is not UTF-8
                if repr(error) != last_failure:
                    last_failure = repr(error)
                    log.warning("File events failed, so sweeping more often: %s", last_failure)
                self._on_gap()
                await anyio.sleep(RETRY_SECONDS)

    def _watch(self) -> None:
        # macOS reports real paths, and sources know the ones that they were given.
        given = {os.path.realpath(root): root for root in self._watched}
        pause = _Pause(self._stop)
        gathered = watch(
            *given,
            watch_filter=None,
            debounce=0,
            step=0,
            stop_event=pause,
            rust_timeout=1,
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=True,
        )
        with closing(gathered):
            for number, changes in enumerate(gathered):
                if not number:
                    from_thread.run_sync(self._on_gap)  # only now is the watch in place
                if changes:
                    self.active_at = time.monotonic()
                    from_thread.run_sync(self._report, changes, given)
                quiet = time.monotonic() - self.active_at
                pause.next_seconds = min(max(SHORTEST_PAUSE, quiet / 50), LONGEST_PAUSE)

    def _report(self, changes: set[tuple[Change, str]], given: dict[str, str]) -> None:
        for change, path in changes:
            if change == Change.deleted and path in given:
                self._stop.set()
            real = next((real for real in given if path.startswith(real + os.sep)), "")
            self._listener(given.get(real, "") + path[len(real) :], change != Change.modified)
