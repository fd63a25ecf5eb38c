"""The ingester's end of the spool. Besides hooks' notes, it carries requests to a watcher."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_memory.core.home import Home
from agent_memory.runtime import spool
from pipeline.capture import Capture
from pipeline.text import storable
from sinks.sqlite.writer import SqliteSink


@dataclass(frozen=True)
class SpoolMessage:
    path: Path
    says: dict[str, Any]

    @property
    def wants_pass(self) -> bool:
        return self.says.get("request") == "pass"

    @property
    def session(self) -> str:
        return storable(f"{self.says.get('runtime')}:{self.says.get('session')}")

    @property
    def tells_of_an_end(self) -> bool:
        event = str(self.says.get("event")).lower().replace("_", "")
        return event == "sessionend" and "session" in self.says

    def answer(self, reply: spool.Note) -> None:
        if self.path.exists():  # else whoever asked has given up
            spool.leave(str(self.path.parent.parent), reply, self.path.stem + ".reply")


def waiting_notes(home: Home) -> list[SpoolMessage]:
    try:
        names = sorted(os.listdir(home.folder / spool.SPOOL))
    except FileNotFoundError:
        return []
    return [_read(home.folder / spool.SPOOL / name) for name in names if name.endswith(".note")]


def hook_notes(home: Home) -> list[SpoolMessage]:
    return [note for note in waiting_notes(home) if "request" not in note.says]


def _read(path: Path) -> SpoolMessage:
    with suppress(OSError, ValueError):
        if isinstance(says := json.loads(path.read_bytes()), dict):
            return SpoolMessage(path, says)
    return SpoolMessage(path, {})


async def prepare(notes: list[SpoolMessage], capture: Capture) -> None:
    """Act on notes whose transcripts are about to be captured."""
    for note in notes:
        if "cwd" in note.says and "session" in note.says:
            await capture.learn_directory(note.session, storable(note.says["cwd"]))


async def settle(notes: list[SpoolMessage], sink: SqliteSink) -> None:
    """Act on notes whose transcripts have been captured, and remove them."""
    if ended := {note.session: note.says["at"] for note in notes if note.tells_of_an_end}:
        await sink.end_sessions(ended)
    discard(notes)


def discard(notes: list[SpoolMessage]) -> None:
    for note in notes:
        note.path.unlink(missing_ok=True)


class Request:
    """A note of our own, withdrawn when the block ends."""

    def __init__(self, home: Home, says: spool.Note) -> None:
        self._note = Path(spool.leave(str(home.folder), says))
        self._reply = self._note.with_suffix(".reply")

    def __enter__(self) -> "Request":
        return self

    def __exit__(self, *_: object) -> None:
        self._note.unlink(missing_ok=True)
        self._reply.unlink(missing_ok=True)

    @property
    def is_waiting(self) -> bool:
        return self._note.exists() or self._reply.exists()

    def reply(self) -> dict[str, Any] | None:
        return _read(self._reply).says or None
