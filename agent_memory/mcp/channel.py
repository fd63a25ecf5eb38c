"""The lines that the MCP server and its client exchange, for the handshake and then the SDK."""

import json
import os
import select
from collections import deque
from typing import Any, BinaryIO

_READ_BYTES = 1 << 16
_REPLAYED_ID = "agent-memory:replayed"


class Channel:
    """A text stream of JSON lines, whose next line can be looked at before it is read."""

    def __init__(self, source: int, sink: BinaryIO) -> None:
        """`source` is the descriptor that the client writes to."""
        self._source = source
        self._sink = sink
        self._unread = bytearray()
        self._is_closed = False
        self._replayed: deque[str] = deque()
        self._is_reply_unwanted = False

    @property
    def has_ended(self) -> bool:
        """Whether the client has closed its end, and all that it sent has been read."""
        return self._is_closed and not self._unread

    def peek(self, timeout: float | None = None) -> bytes:
        """Return the client's next line, or nothing if it closes or is silent for `timeout` s."""
        while not (self._is_closed or b"\n" in self._unread):
            if not select.select([self._source], [], [], timeout)[0]:
                return b""
            received = os.read(self._source, _READ_BYTES)
            self._is_closed = not received
            self._unread += received
        return bytes(self._unread[: self._unread.find(b"\n") + 1 or None])

    def skip(self) -> None:
        """Drop the client's next line."""
        del self._unread[: len(self.peek())]

    def replay(self, message: dict[str, Any]) -> None:
        """Have `readline` give a message that is already dealt with, and drop the reply to it."""
        if "id" in message:
            message = message | {"id": _REPLAYED_ID}
            self._is_reply_unwanted = True
        self._replayed.append(_line(message))

    def put_back(self, message: dict[str, Any], is_dealt_with: bool) -> None:
        """Have `readline` give a message again, before any other."""
        if is_dealt_with:
            self.replay(message)
        else:
            self._replayed.append(_line(message))
        self._replayed.rotate()

    def fileno(self) -> int:
        return self._source

    def is_readable(self) -> bool:
        """Return whether `readline` would return at once."""
        return bool(self._replayed or self.peek(0) or self._is_closed)

    def readline(self) -> str:
        """Return the next replayed message, or else the client's next line, or "" at the end."""
        if self._replayed:
            return self._replayed.popleft()
        line = self.peek()
        self.skip()
        return line.decode(errors="replace")

    def write(self, line: str) -> None:
        """Send one whole line to the client."""
        if self._is_reply_unwanted and json.loads(line).get("id") == _REPLAYED_ID:
            self._is_reply_unwanted = False
        else:
            self._sink.write(line.encode())

    def flush(self) -> None:
        self._sink.flush()


def _line(message: dict[str, Any]) -> str:
    return json.dumps(message) + "\n"


def claim_standard_streams() -> Channel:
    """Return a channel on standard input and output, and keep all other code away from them.

    From now on, this process and its children read nothing from descriptor 0, and what they print
    goes to standard error.
    """
    channel = Channel(os.dup(0), os.fdopen(os.dup(1), "wb"))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return channel
