"""A session and its messages, whichever layout they came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sources.lines import Record

# Where rows and files still change: the reply being written, and a prompt queued behind it.
LATEST_MESSAGES = 2


@dataclass(slots=True)
class Message:
    """One message. `data` is in V2's shape, or with `parts` in V1's if `type` is None."""

    id: str
    type: str | None
    created: int | None
    data: Record
    parts: list[Record]
    size: int


@dataclass(slots=True)
class History:
    """One session's metadata, and its messages in order."""

    directory: Any
    title: Any
    version: Any
    created: int | None
    spawned_by: str | None
    forked_from: str | None
    revert: Record  # an undo that can still be redone; the next prompt deletes its messages
    messages: Iterator[Message]
