"""Reads the JSON payload that an agent sends to a hook on stdin."""

import json
import os
import select
import time

MAX_PAYLOAD_BYTES = 16 << 20
READ_TIMEOUT_SECONDS = 1.0  # for an agent that never closes our stdin

_SESSION_KEYS = ("conversation_id", "conversationId", "session_id", "sessionId")


class PayloadError(Exception):
    """The payload is too large, or is not a JSON object."""


def read_payload() -> dict[str, object]:
    """Return the JSON object on stdin, or raise PayloadError."""
    try:
        payload = json.loads(_read_stdin())
    except (OSError, ValueError, RecursionError):
        raise PayloadError("its payload was not JSON") from None
    if not isinstance(payload, dict):
        raise PayloadError("its payload was not a JSON object")
    return payload


def session_of(payload: dict[str, object]) -> str | None:
    """Return the agent's own id for the session, under whichever key the agent uses."""
    return next(filter(None, (short_string(payload.get(key), 200) for key in _SESSION_KEYS)), None)


def short_string(value: object, max_length: int = 4096) -> str | None:
    """Return the value if it is a non-empty string short enough to be an id or a path."""
    return value if isinstance(value, str) and 0 < len(value) <= max_length else None


def _read_stdin() -> bytes:
    """Read stdin until it ends or time runs out.

    What is over the size limit is read and dropped, since the agent's write would otherwise fail.
    """
    pieces = []
    size = 0
    deadline = time.monotonic() + READ_TIMEOUT_SECONDS
    while True:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            break
        readable, _, _ = select.select([0], [], [], seconds_left)
        piece = os.read(0, 1 << 20) if readable else b""
        if not piece:
            break
        size += len(piece)
        if size <= MAX_PAYLOAD_BYTES:
            pieces.append(piece)
    if size > MAX_PAYLOAD_BYTES:
        raise PayloadError(f"its payload was over {MAX_PAYLOAD_BYTES >> 20} MB")
    return b"".join(pieces)
