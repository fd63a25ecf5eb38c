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
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from msgspec import DecodeError, msgpack

from pipeline import worker_process
from pipeline.discovery import TranscriptStat
from pipeline.model import Batch
from pipeline.packed_stats import PackedStats
from pipeline.redaction import Redactor

MIN_BACKLOG_BYTES = 64 << 20  # with less, starting a worker costs more than it saves
MAX_WORKERS = 2  # more would only wait for the store
JOBS_AHEAD = 64  # so that a worker's memory does not depend on the number of transcripts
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


class Workers:
    """Reads transcripts as their sources do, taking the batches from a worker if one has them.

    A job's number is its transcript's place in the backlog, and the workers take turns.
    """

    def __init__(self, backlog: PackedStats, channels: list[socket.socket]) -> None:
        self._backlog = backlog
        self._channels = channels
        self._numbers = {stat.id: number for number, stat in enumerate(backlog if channels else ())}
        self._first_unread = self._first_unsent = 0

    def read(self, stat: TranscriptStat, state: bytes | None) -> Generator[Batch]:
        """Yield a transcript's batches. Any job that came before this one is dropped."""
        number = self._numbers.pop(stat.id, -1)
        is_wanted = number >= self._first_unread and state is None
        if is_wanted and self._backlog[number].signature == stat.signature:
            self._first_unread = number + 1
            self._send_jobs_from(number)
            with closing(_batches_of(self._channel_of(number), number)) as batches:
                for batch in batches:
                    yield batch
                    if batch.final:
                        return
                    state = batch.state
        yield from stat.source.read(stat.transcript, state)

    def _send_jobs_from(self, first: int) -> None:
        end = min(first + JOBS_AHEAD, len(self._backlog))
        for number in range(max(first, self._first_unsent), end):
            with suppress(OSError):  # the worker has died, which reading from it will show
                assign(self._channel_of(number), number, self._backlog[number])
        self._first_unsent = end

    def _channel_of(self, number: int) -> socket.socket:
        return self._channels[number % len(self._channels)]


@contextmanager
def start_workers(backlog: PackedStats, redactor: Redactor, count: int) -> Iterator[Workers]:
    """Share transcripts among `count` workers, which may be none. They end with the block."""
    ready = []
    with ExitStack() as running:
        # A process may not be allowed, and a watcher's discovery may change a source meanwhile.
        with suppress(OSError, RuntimeError):
            for channel in [running.enter_context(_child()) for _ in range(count)]:
                prepare(channel, backlog, redactor)
                ready.append(channel)
        yield Workers(backlog, ready)


def prepare(channel: socket.socket, backlog: Iterable[TranscriptStat], redactor: Redactor) -> None:
    """Give a worker what all its jobs need."""
    sources = {stat.source.runtime: stat.source for stat in backlog}
    worker_process.send(channel, 0, pickle.dumps((redactor, sources)))


def assign(channel: socket.socket, number: int, stat: TranscriptStat) -> None:
    """Give a worker a job."""
    job = worker_process.Job(number, stat.source.runtime, stat.transcript)
    worker_process.send(channel, number, pickle.dumps(job))


def _batches_of(channel: socket.socket, number: int) -> Generator[Batch]:
    """Yield a job's batches until the worker gives it up or dies. Closing this ends the job."""
    try:
        while True:
            about, body = worker_process.receive(channel)
            if about < number:  # the rest of a job that was not wanted
                continue
            if not body:
                return
            yield msgpack.decode(body, type=Batch)
    except (OSError, DecodeError):  # a source may have put a value of another type in a field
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
