"""Parses and redacts a backlog of transcripts in child processes, which threads could not do.

Workers only save time. Their batches are taken in the order in which one process would have read
them, and the privacy policy and the store stay in the parent. What a worker does not finish, the
parent reads itself.
"""

import os
import pickle
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from pipeline import worker_process
from pipeline.discovery import TranscriptStat
from pipeline.model import Batch
from pipeline.redaction import Redactor

MIN_BACKLOG_BYTES = 64 << 20  # with less, starting a worker costs more than it saves
MAX_WORKERS = 2  # more would only wait for the store
_BUFFER_BYTES = 1 << 20  # of a socket, which macOS would make 8 KB


def worker_count(backlog_bytes: int) -> int:
    """Return how many workers a backlog should have. One core is left for the store."""
    if backlog_bytes < MIN_BACKLOG_BYTES:
        return 0
    if sys.platform == "linux":  # where a process may be held to some of the cores
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores - 1, MAX_WORKERS)


class _Assignment(NamedTuple):
    """The job that a worker has for a transcript."""

    channel: socket.socket
    number: int
    signature: str  # of the transcript, from before the worker read it


class Workers:
    """Reads transcripts as their sources do, taking the batches from a worker if one has them."""

    def __init__(self, assignments: dict[str, _Assignment]) -> None:
        self._assignments = assignments
        self._next_number: Counter[socket.socket] = Counter()

    def read(self, stat: TranscriptStat, state: bytes | None) -> Generator[Batch]:
        """Yield a transcript's batches. Any job that a worker had before this one is dropped."""
        job = self._assignments.get(stat.id)
        is_current = job and state is None and job.signature == stat.signature
        if job and is_current and job.number >= self._next_number[job.channel]:
            self._next_number[job.channel] = job.number + 1
            with closing(_batches_of(job.channel, job.number)) as batches:
                for batch in batches:
                    yield batch
                    if batch.final:
                        return
                    state = batch.state
        yield from stat.source.read(stat.transcript, state)


@contextmanager
def start_workers(
    backlog: Sequence[TranscriptStat], redactor: Redactor, count: int
) -> Iterator[Workers]:
    """Share transcripts among `count` workers, which may be none. They end with the block."""
    assignments = {}
    with ExitStack() as running:
        # A process may not be allowed, and a watcher's discovery may change a source meanwhile.
        with suppress(OSError, RuntimeError):
            channels = [running.enter_context(_child()) for _ in range(count)]
            for first, channel in enumerate(channels):
                share = backlog[first::count]
                assign(channel, share, redactor)
                for number, stat in enumerate(share):
                    assignments[stat.id] = _Assignment(channel, number, stat.signature)
        yield Workers(assignments)


def assign(channel: socket.socket, share: Sequence[TranscriptStat], redactor: Redactor) -> None:
    """Give a worker all its jobs."""
    jobs = [
        worker_process.Job(number, stat.source, stat.transcript)
        for number, stat in enumerate(share)
    ]
    worker_process.send(channel, 0, pickle.dumps((redactor, jobs)))


def _batches_of(channel: socket.socket, number: int) -> Generator[Batch]:
    """Yield a job's batches until the worker gives it up or dies. Closing this ends the job."""
    try:
        while True:
            about, body = worker_process.receive(channel)
            if about < number:  # the rest of a job that was not wanted
                continue
            if not body:
                return
            yield pickle.loads(body)
    except OSError:
        return
    finally:
        with suppress(OSError):
            worker_process.send(channel, number)


@contextmanager
def _child() -> Iterator[socket.socket]:
    """Start a worker, and yield the socket to it."""
    # With -I, neither the current folder nor PYTHONPATH can supply another `pipeline`.
    command = [sys.executable, "-I", "-m", worker_process.__name__]
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            end.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER_BYTES)
    with ours:
        with theirs:  # in a group of its own, since what Ctrl-C means is for the parent to decide
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()
