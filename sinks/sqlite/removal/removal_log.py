"""The removal log: a file of what has been forgotten, which outlives a restored database.

The file is only appended to. It has a line of JSON for each removal, with nothing but ids, hashes
and times. A removal is written here before anything is deleted.

Each database records in its header how much of the file it has applied. It falls behind if a
removal is interrupted, or if it is new or an old copy, and one `stat` is enough to notice that.
"""

import fcntl
import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from sinks.rows import ForgetRule
from sinks.sqlite.database import owner_only, writing_first

FILE = "forgotten.jsonl"
SCRUB_DUE = "scrub-due"  # exists while the databases' files may still hold removed text


class MemoryMark(NamedTuple):
    """A forgotten memory, with enough to recognise the calls that wrote it."""

    id: str
    digest: int  # of its first text
    project: int = 0  # a digest; 0 if it applied everywhere
    paths: Sequence[int] = ()  # the digests of its id and of each path that it had
    names: Sequence[int] = ()  # the digests of its paths within its folder
    texts: Sequence[Sequence[int]] = ()  # each version's number of words, and their digest
    since: int = 0  # with `until`, the range of time in which it was written
    until: int = 0


class RemovalRecord(NamedTuple):
    """One removal, which is one line of the log."""

    rules: Sequence[ForgetRule] = ()  # turns to remove, and to leave out from then on
    later: Sequence[ForgetRule] = ()  # turns only to leave out from then on
    knowledge: Sequence[str] = ()  # the ids of memories, tasks, tasks' events and anchors
    conflicts: Sequence[Sequence[str]] = ()  # the id and stamp of texts that wait in a conflict
    memories: Sequence[MemoryMark] = ()
    ends: Sequence[Sequence[int]] = ()  # a range's end by a clock that was ahead, and its true one
    at: int = 0
    boot: str = ""  # with `uptime`, when it was made, whatever the clock said
    uptime: int = 0


class RemovalLog:
    """The removal log in one store's folder."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self.scrub_due = folder / SCRUB_DUE

    def size(self) -> int:
        """Return the file's size in bytes, or 0 if there is no file."""
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def is_ahead_of(self, db: sqlite3.Connection) -> bool:
        """Return whether the log has records that a database has not applied."""
        size = self.size()
        return size > 0 and size != applied_size(db)

    def applying(self) -> AbstractContextManager[None]:
        """Enclose the applying of records, so that a read-only store says why it is unreadable."""
        return writing_first(self.path.parent, "has a `forget` that has to be finished")

    def read(self, offset: int = 0) -> tuple[list[RemovalRecord], int]:
        """Return the records after an offset, and the file's size."""
        data = self._data()
        if offset != len(data) and b"\n" not in data[max(offset - 1, 0) : offset + 1]:
            offset = 0  # the database has followed another file
        records = map(_parse, data[offset:].splitlines())
        return [record for record in records if record], len(data)

    def records_by_end(self) -> dict[int, RemovalRecord]:
        """Return every record in order, by the offset at which it ends."""
        records = {}
        end = 0
        for line in self._data().splitlines(keepends=True):
            end += len(line)
            if record := _parse(line):
                records[end] = record
        return records

    def _data(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return file.read()
        except FileNotFoundError:
            return b""

    def append(self, *records: RemovalRecord) -> None:
        """Append records, creating the file if need be. They are on disk when this returns."""
        lines = [{name: value for name, value in r._asdict().items() if value} for r in records]
        data = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()
        with open(self.path, "a+b", opener=owner_only) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if data and size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                data = b"\n" + data  # a crash cut the last line short, so that removal never began
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def note_scrub_due(self) -> None:
        """Record that the databases' files may still hold removed text."""
        self.scrub_due.touch(0o600)


def applied_size(db: sqlite3.Connection) -> int:
    """Return how many bytes of the file a database has applied. A backup copies this too."""
    return int(db.execute("PRAGMA application_id").fetchone()[0])


def note_applied(db: sqlite3.Connection, size: int) -> None:
    """Record how many bytes a database has applied, in the transaction that applies them."""
    db.execute(f"PRAGMA application_id = {size:d}")


def _parse(line: bytes) -> RemovalRecord | None:
    """Return a line's record, or None if it is damaged. Fields of a later version are ignored."""
    try:
        fields: dict[str, Any] = json.loads(line)
        record = RemovalRecord(
            **{name: fields[name] for name in RemovalRecord._fields if name in fields}
        )
        return record._replace(
            rules=[ForgetRule(*rule) for rule in record.rules],
            later=[ForgetRule(*rule) for rule in record.later],
            memories=[MemoryMark(*memory) for memory in record.memories],
        )
    except (ValueError, TypeError):
        return None
