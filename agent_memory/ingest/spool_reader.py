"""Reads the spool: the folder where hooks leave messages, and commands ask things of a watcher."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import spool
from pipeline.capture import Capture
from pipeline.text import storable
from sinks.sqlite.writer import SqliteSink


@dataclass(frozen=True)
class SpoolMessage:
    """One file in the spool. Its fields are empty if it cannot be read."""

    path: Path
    fields: dict[str, Any]

    @property
    def requests_pass(self) -> bool:
        return self.fields.get("request") == "pass"

    @property
    def session(self) -> str:
        """The id of the session whose hook left the message."""
        return storable(f"{self.fields.get('runtime')}:{self.fields.get('session')}")

    @property
    def ends_session(self) -> bool:
        event = str(self.fields.get("event")).lower().replace("_", "")
        return event == "sessionend" and "session" in self.fields

    def answer(self, reply: spool.Message) -> None:
        """Leave a reply to a request, unless the process that asked has given up."""
        if self.path.exists():
            spool.write_message(str(self.path.parent.parent), reply, self.path.stem + ".reply")


def waiting_messages(home: Home) -> list[SpoolMessage]:
    """List the messages in the spool, oldest first."""
    folder = home.folder / store_files.SPOOL
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    return [_read(folder / name) for name in names if name.endswith(".note")]


def hook_messages(home: Home) -> list[SpoolMessage]:
    """List the messages that hooks have left, without the requests to a watcher."""
    return [message for message in waiting_messages(home) if "request" not in message.fields]


def _read(path: Path) -> SpoolMessage:
    with suppress(OSError, ValueError):
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict):
            return SpoolMessage(path, fields)
    return SpoolMessage(path, {})


async def learn_directories(messages: list[SpoolMessage], capture: Capture) -> None:
    """Tell capture the directory of each message's session. Call it before they are captured."""
    for message in messages:
        if "cwd" in message.fields and "session" in message.fields:
            await capture.learn_directory(message.session, storable(message.fields["cwd"]))


async def finish_messages(messages: list[SpoolMessage], sink: SqliteSink) -> None:
    """Mark the sessions that have ended, and delete the messages. Call it after capture."""
    ended = {message.session: message.fields["at"] for message in messages if message.ends_session}
    if ended:
        await sink.end_sessions(ended)
    discard(messages)


def discard(messages: list[SpoolMessage]) -> None:
    """Delete messages from the spool."""
    for message in messages:
        message.path.unlink(missing_ok=True)


class Request:
    """A request to the watcher, which is withdrawn when its `with` block ends."""

    def __init__(self, home: Home, fields: spool.Message) -> None:
        self._message = Path(spool.write_message(str(home.folder), fields))
        self._reply = self._message.with_suffix(".reply")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._message.unlink(missing_ok=True)
        self._reply.unlink(missing_ok=True)

    @property
    def is_waiting(self) -> bool:
        """Whether the request, or a reply to it, is still in the spool."""
        return self._message.exists() or self._reply.exists()

    def reply(self) -> dict[str, Any] | None:
        """Return the watcher's reply, or None if there is none yet."""
        return _read(self._reply).fields or None
