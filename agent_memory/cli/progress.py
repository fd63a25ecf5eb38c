"""Progress bars on a terminal's stderr, and a line or two anywhere else."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agent_memory.cli.terminal import tell
from agent_memory.ingest.single_pass import Observer
from pipeline.capture import IngestStats

if TYPE_CHECKING:
    from rich.progress import Progress


class Bars(Observer):
    """Shows one activity at a time, and clears it when its block ends."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._activity = ""

    def __enter__(self) -> "Bars":
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress:
            self._progress.stop()
        self._progress, self._activity = None, ""

    def waiting(self) -> None:
        self._show("Waiting for the ingester that is already running", is_news=True)

    def captured(self, tally: IngestStats) -> None:
        self._show("Reading sessions", tally.bytes_done, tally.bytes_due)

    def preparing(self, model: str) -> None:
        self._show(f"Fetching and converting {model} (once)", is_news=True)

    def embedded(self, done: int, total: int) -> None:
        self._show("Embedding; keyword search works meanwhile", done, total)

    def of(self, activity: str) -> Callable[[int, int], None]:
        """A way to report any other activity's progress."""
        return partial(self._show, activity)

    def _show(self, activity: str, done: int = 0, total: int = 0, is_news: bool = False) -> None:
        if activity != self._activity:
            self.__exit__()
            self._activity = activity
            if sys.stderr.isatty():
                self._progress = _start_bar(activity)
            elif is_news:
                tell(activity + "…")
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=done, total=total or None)


def _start_bar(activity: str) -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    bar.add_task(activity, total=None)
    bar.start()
    return bar
