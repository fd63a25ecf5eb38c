"""What an agent tells a hook, on stdin."""

import json
import os
import select
import time

MAX_PAYLOAD_BYTES = 16 << 20
PATIENCE_SECONDS = 1.0  # for an agent that never closes our stdin

_SESSION_KEYS = ("conversation_id", "conversationId", "session_id", "sessionId")


class PayloadError(Exception):
    pass


def read_payload() -> dict[str, object]:
    try:
        payload = json.loads(_read_stdin())
    except (OSError, ValueError, RecursionError):
        raise PayloadError("its payload was not JSON") from None
    if not isinstance(payload, dict):
        raise PayloadError("its payload was not a JSON object")
    return payload


def session_of(payload: dict[str, object]) -> str | None:
    return next(filter(None, (text(payload.get(key), 200) for key in _SESSION_KEYS)), None)


def text(value: object, longest: int = 4096) -> str | None:
    """An id or a path. Anything longer is something else."""
    return value if isinstance(value, str) and 0 < len(value) <= longest else None


def _read_stdin() -> bytes:
    """Reads past the limit without keeping it, since the agent's write would otherwise fail."""
    pieces, size = [], 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (left := deadline - time.monotonic()) > 0 and select.select([0], [], [], left)[0]:
        if not (piece := os.read(0, 1 << 20)):
            break
        if (size := size + len(piece)) <= MAX_PAYLOAD_BYTES:
            pieces.append(piece)
    if size > MAX_PAYLOAD_BYTES:
        raise PayloadError(f"its payload was over {MAX_PAYLOAD_BYTES >> 20} MB")
    return b"".join(pieces)
