"""The program that `workers` runs: `python -m pipeline.worker_process`, whose stdin is a socket.

The parent sends one message, of a redactor and a list of jobs. The worker parses each job's
transcript from its start, and sends each batch with its turns redacted. An empty message says that
it could not finish a job. From the parent, an empty message says that a job is no longer wanted.

A worker writes no file, so it may be killed at any moment.
"""

import gc
import io
import os
import pickle
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from pipeline.model import Batch, Effect, Turn
from pipeline.protocols import Source, Transcript
from pipeline.redaction import Redactor
from pipeline.redaction.batches import redact_turns

_HEADER = struct.Struct("!QQ")  # the job's number, and the length of the body


class Job(NamedTuple):
    """A transcript to read. The numbers of a worker's jobs go up."""

    number: int
    source: Source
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
        self._unwanted = -1

    def run(self) -> None:
        redactor, jobs = pickle.loads(receive(self._channel)[1])
        threading.Thread(target=self._listen, daemon=True).start()
        for job in jobs:
            for body in self._read(job, redactor):
                send(self._channel, job.number, body)

    def _read(self, job: Job, redactor: Redactor) -> Iterator[bytes]:
        try:
            with closing(job.source.read(job.transcript, None)) as batches:
                for batch in batches:
                    if job.number <= self._unwanted:
                        return
                    redact_turns(batch, redactor)
                    yield _pickled(batch)
        except Exception:  # the parent reads on from the last batch, and meets the error itself
            yield b""

    def _listen(self) -> None:
        with suppress(OSError):
            while True:
                self._unwanted, _ = receive(self._channel)
        os._exit(0)


def _as_call(record: type[Turn | Effect]) -> Callable[[Any], tuple[type, tuple[Any, ...]]]:
    """Return a way to pickle a record as a call of its class, which is far quicker than usual."""
    values = attrgetter(*(field.name for field in fields(record)))
    return lambda each: (record, values(each))


_REDUCERS: dict[type, Any] = {record: _as_call(record) for record in (Turn, Effect)}


def _pickled(batch: Batch) -> bytes:
    body = io.BytesIO()
    pickler = pickle.Pickler(body, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(batch)
    return body.getvalue()


if __name__ == "__main__":
    gc.set_threshold(50_000)  # parsing makes hardly a cycle
    with suppress(ConnectionError):  # the parent has gone
        _Worker(socket.socket(fileno=0)).run()
