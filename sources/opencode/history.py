"""A session and its messages, whichever layout they came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sources.lines import Record

# Where rows and files still change: the reply being written, and a prompt queued behind it.
LATEST_MESSAGES = 2


@dataclass(slots=True)
class Message:
    """`data` is in V2's shape, unless `type` is None: then it and `parts` are in V1's."""

    id: str
    type: str | None
    created: int | None
    data: Record
    parts: list[Record]
    size: int


@dataclass(slots=True)
class History:
    directory: Any
    title: Any
    version: Any
    created: int | None
    spawned_by: str | None
    forked_from: str | None
    revert: Record  # an undo that can still be redone; the next prompt deletes its messages
    messages: Iterator[Message]
