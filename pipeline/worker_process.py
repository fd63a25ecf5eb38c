"""The program that `workers` runs: `python -m pipeline.worker_process`, whose stdin is a socket.

The parent first sends a redactor and the sources, and then a message for each job. The worker
parses each job's transcript from its start, and sends each batch with its turns redacted. An empty
message says that it could not finish a job. From the parent, it says that a job is not wanted.

A worker writes no file, so it may be killed at any moment.
"""

import gc
import os
import pickle
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import NamedTuple

from msgspec import msgpack

from pipeline.protocols import Source, Transcript
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_turns

_HEADER = struct.Struct("!QQ")  # the job's number, and the length of the body


class Job(NamedTuple):
    """A transcript to read. The numbers of a worker's jobs go up."""

    number: int
    runtime: str
    transcript: Transcript


def send(channel: socket.socket, number: int, body: bytes = b"") -> None:
    """Send a message about a job. It waits while the other end is behind, which bounds memory."""
    channel.sendall(_HEADER.pack(number, len(body)))
    if body:
        channel.sendall(body)


def receive(channel: socket.socket) -> tuple[int, bytes]:
    """Return the next message's job number and body. Raises OSError if the other end has gone."""
    number, size = _HEADER.unpack(_receive_exactly(channel, _HEADER.size))
    return number, _receive_exactly(channel, size)


def _receive_exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:  # a signal may cut the wait short
        if not (more := channel.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionResetError
        data += more
    return data


class _Worker:
    """Does the jobs in order, and exits as soon as its parent has gone."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._unwanted = -1

    def run(self) -> None:
        redactor, sources = pickle.loads(receive(self._channel)[1])
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            job = self._jobs.get()
            for body in self._read(job, sources[job.runtime], redactor):
                send(self._channel, job.number, body)

    def _read(self, job: Job, source: Source, redactor: Redactor) -> Iterator[bytes]:
        try:
            with closing(source.read(job.transcript, None)) as batches:
                for batch in batches:
                    if job.number <= self._unwanted:
                        return
                    redact_turns(batch, redactor)
                    yield msgpack.encode(batch)
        except Exception:  # the parent reads on from the last batch, and meets the error itself
            yield b""

    def _listen(self) -> None:
        try:
            while True:
                number, body = receive(self._channel)
                if body:
                    self._jobs.put(pickle.loads(body))
                else:
                    self._unwanted = number
        finally:  # or the parent would wait for ever for a job that was not taken
            os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # parsing makes hardly a cycle
    with suppress(ConnectionError):  # the parent has gone
        _Worker(socket.socket(fileno=0)).run()
