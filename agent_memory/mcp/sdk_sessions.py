"""Serves the connections of `sdk_process`.

Each is one agent session's server. It gets an SDK server of its own, which sends it back each call
to run. `relay` is the other end, and lists the messages.
"""

import marshal
import math
import socket
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup, UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from agent_memory.mcp.server import sdk_server, serve_lines
from agent_memory.mcp.tool import Reply, ToolCall
from agent_memory.runtime.shared_process import LENGTH_BYTES, PATIENCE_SECONDS, Listener, pack


class _Session:
    """One connection. To the SDK, it is the stream of the client's lines."""

    def __init__(self, stream: UNIXSocketStream) -> None:
        self._stream = stream
        self._incoming = BufferedByteReceiveStream(stream)
        self._sending = anyio.Lock(fast_acquire=True)
        self._asking = anyio.Lock(fast_acquire=True)
        # Unbounded, so that we always read: the other end cannot read while it is sending.
        self._add_line, self._lines = anyio.create_memory_object_stream[str](math.inf)
        self._add_answer, self._answers = anyio.create_memory_object_stream[tuple[str, Any]](1)

    async def serve(self) -> None:
        """Serve until the client's lines end, or the session's server has gone."""
        _, instructions, needs_roots = await self._receive()
        server = sdk_server(instructions, needs_roots, lambda: self._ask("list"), self._call)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._sort_messages)
            await serve_lines(server, self)
            await self._send("end")
            tasks.cancel_scope.cancel()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.receive():
            yield line

    async def write(self, line: str) -> None:
        await self._send("line", line)

    async def flush(self) -> None:
        """Do nothing, as `write` keeps nothing back."""

    async def _sort_messages(self) -> None:
        with self._add_answer:  # closing it ends any wait for an answer
            while True:
                match await self._receive():
                    case ("line", line):
                        self._add_line.send_nowait(line)
                    case ("probe",):
                        await self._send("alive")
                    case answer:
                        self._add_answer.send_nowait(answer)

    async def _call(self, request_id: object, call: ToolCall) -> Reply:
        return Reply(*await self._ask("call", request_id, tuple(call)))

    async def _ask(self, *question: object) -> Any:
        """Return the session's answer. A request can be cancelled only until its turn comes."""
        async with self._asking:
            with anyio.CancelScope(shield=True):
                await self._send(*question)
                kind, value = await self._answers.receive()
        if kind == "failure":
            raise RuntimeError(value)
        return value

    async def _send(self, *message: object) -> None:
        async with self._sending:
            await self._stream.send(pack(message))

    async def _receive(self) -> Any:
        length = int.from_bytes(await self._incoming.receive_exactly(LENGTH_BYTES))
        return marshal.loads(await self._incoming.receive_exactly(length))


async def serve(listener: Listener) -> None:
    """Serve connections until the last has closed. Once outdated, it takes no new ones."""
    clients: set[socket.socket] = set()

    async def accept(tasks: TaskGroup) -> None:
        with closing(listener):
            while True:
                with anyio.move_on_after(None if clients else PATIENCE_SECONDS) as wait:
                    await anyio.wait_readable(listener)
                if wait.cancelled_caught or not (client := listener.accept()):
                    return
                clients.add(client)
                tasks.start_soon(serve_client, client, tasks)

    async def serve_client(client: socket.socket, tasks: TaskGroup) -> None:
        with suppress(Exception):  # no session may end another. Its server sees the socket close
            async with await UNIXSocketStream.from_socket(client) as stream:
                await _Session(stream).serve()
        clients.remove(client)
        if not clients:
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(accept, tasks)
