"""Embeds in a child process, so that the model's memory and faults stay out of the ingester."""

import io
import json
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import numpy as np
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from numpy.typing import NDArray

from pipeline.embedding import worker
from pipeline.embedding.model import ModelUnavailableError, is_prepared, model_folder


class _Child:
    """The parent's end of the protocol that `worker` describes."""

    def __init__(self, process: Process, name: str) -> None:
        assert process.stdin
        assert process.stdout
        self._process = process
        self._name = name
        self._requests = process.stdin
        self._replies = BufferedByteReceiveStream(process.stdout)

    async def ask(self, request: bytes) -> bytes:
        try:
            # If the child has died, the missing reply says so.
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
                await self._requests.send(request + b"\n")
            return await self.reply()
        except BaseException:
            await self.end()  # or the next request would be given this one's reply
            raise

    async def reply(self) -> bytes:
        try:
            header = await self._replies.receive_exactly(worker.HEADER.size)
            success, size = worker.HEADER.unpack(header)
            body = await self._replies.receive_exactly(size) if size else b""
        except (anyio.IncompleteRead, anyio.ClosedResourceError):
            cause = f"its process died (exit status {await self._process.wait()})"
            raise ModelUnavailableError.because(self._name, cause) from None
        if not success:
            raise ModelUnavailableError(body.decode())
        return body

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        with anyio.CancelScope(shield=True):
            await self._process.aclose()


class Embedder:
    """A running model. Get one from `embedder`."""

    def __init__(self, child: _Child) -> None:
        self._child = child
        self._lock = anyio.Lock()

    async def encode(
        self, texts: Sequence[str], device: str = "cpu", may_fall_back: bool = False
    ) -> NDArray[np.float32]:
        """Return a unit vector for each passage, in order. Cancelling a call ends the child.

        Raises `ModelUnavailableError` if the child has died, or if the device fails and the work
        may not fall back to the CPU.
        """
        request = worker.Request(list(texts), device, may_fall_back)
        async with self._lock:
            reply = await self._child.ask(json.dumps(request).encode())
        vectors: NDArray[np.float32] = np.load(io.BytesIO(reply))
        return vectors


@asynccontextmanager
async def embedder(models: Path, name: str) -> AsyncIterator[Embedder]:
    """Run the model for the length of the block, first downloading and exporting it if need be.

    Raises `ModelUnavailableError` if it cannot be run.
    """
    folder = model_folder(models, name)
    if not is_prepared(folder):
        # In a process of its own, which takes torch's memory with it.
        async with _ready_child("prepare", folder, name):
            pass
    async with _ready_child("encode", folder, name) as child:
        yield Embedder(child)


@asynccontextmanager
async def _ready_child(job: str, folder: Path, name: str) -> AsyncIterator[_Child]:
    # With -I, neither the current folder nor PYTHONPATH can supply another `pipeline`.
    command = [sys.executable, "-I", "-m", worker.__name__, job, str(folder), name]
    try:
        child = _Child(await anyio.open_process(command, stderr=subprocess.DEVNULL), name)
    except (OSError, ValueError) as error:
        raise ModelUnavailableError.because(name, error) from error
    try:
        await child.reply()
        yield child
    finally:
        await child.end()
