"""Measures what a command costs, including every process that it starts."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.figures import MB

SAMPLE_SECONDS = 0.02
SAMPLES_PER_LISTING = 10  # listing children reads every process on the machine


class BenchmarkError(Exception):
    """Something failed, or did not happen, so there is no figure to report."""


@dataclass(frozen=True)
class Cost:
    """The time and peak memory that a command used, and its standard output."""

    wall: float  # seconds
    cpu: float  # seconds
    peak_mb: float
    output: str


def measure(command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> Cost:
    """Run a command to its end and return its cost. Raise BenchmarkError if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        sampler = _Sampler(process.pid)
        sampler.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
        finally:
            sampler.finish()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        check_status(command, process.returncode, errors.read())
        # The kernel's count is exact, but leaves out children that nobody waited for.
        cpu = max(usage.ru_utime + usage.ru_stime, sum(sampler.cpu.values()))
        return Cost(wall=wall, cpu=cpu, peak_mb=sampler.peak_bytes / MB, output=output.read())


def check_status(command: Sequence[str | Path], status: int, errors: str) -> None:
    """Raise BenchmarkError, with the end of the command's stderr, unless the status is 0."""
    if status:
        raise BenchmarkError(f"`{' '.join(map(str, command))}` exited {status}: {errors[-1000:]}")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 600) -> None:
    """Poll until the condition is true. The time limit is generous, and only ends a hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.1)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


class _Sampler(threading.Thread):
    """Samples the memory and CPU time of a process and its descendants.

    `ru_maxrss` would not do: it covers one process, and starts from the size of its parent.
    """

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.peak_bytes = 0
        self.cpu: dict[int, float] = {}
        self._root = psutil.Process(pid)
        self._finished = threading.Event()

    def run(self) -> None:
        with suppress(psutil.Error):  # the command has ended
            while True:
                tree = [self._root, *self._root.children(recursive=True)]
                for _ in range(SAMPLES_PER_LISTING):
                    self.peak_bytes = max(self.peak_bytes, sum(map(self._sample, tree)))
                    if self._finished.wait(SAMPLE_SECONDS):
                        return

    def finish(self) -> None:
        self._finished.set()
        self.join()

    def _sample(self, process: psutil.Process) -> int:
        """Record the process's CPU time, and return its resident bytes."""
        try:
            self.cpu[process.pid] = cpu_seconds(process)
            return process.memory_info().rss
        except psutil.Error:
            return 0
