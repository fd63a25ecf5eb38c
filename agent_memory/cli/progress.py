"""Shows progress on stderr: as a bar on a terminal, and as a line or two anywhere else."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

from agent_memory.cli.terminal import tell

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBars:
    """Shows one activity at a time, and clears it when its `with` block ends."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._activity = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def of(self, activity: str) -> Callable[[int, int], None]:
        """Return a callback that shows how much of an activity is done, and of what total."""
        return partial(self.update, activity)

    def update(self, activity: str, done: int = 0, total: int = 0) -> None:
        """Show an activity's progress on a terminal. A total of 0 means that it is not known."""
        if activity != self._activity:
            self.clear()
            self._activity = activity
            if sys.stderr.isatty():
                self._progress = _start_bar(activity)
        if self._progress:
            [task] = self._progress.task_ids
            self._progress.update(task, completed=done, total=total or None)

    def announce(self, activity: str) -> None:
        """Show an activity that explains a wait. With no terminal, it is printed once."""
        if activity != self._activity and not sys.stderr.isatty():
            tell(activity + "…")
        self.update(activity)

    def clear(self) -> None:
        """Remove the bar, so that other output can follow."""
        if self._progress:
            self._progress.stop()
        self._progress = None
        self._activity = ""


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
