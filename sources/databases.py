"""Lists and rebuilds sessions, for agents that keep them in SQLite."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources import tailer
from sources.recorder import Recorder

# A commit shows a moment after its last write, so a listing made that soon may lack it.
SETTLE_NS = 2_000_000_000

T = TypeVar("T")

Lister = Callable[[Path], list[Transcript]]


def files_of(database: Path) -> tuple[Path, Path]:
    """Return the files that a commit may change: the database and its WAL."""
    return database, database.with_name(database.name + "-wal")


def unreadable_transcript(database: Path, error: Exception) -> Transcript:
    """Return an entry for an unreadable database, so that it is reported and tried again."""
    files = tuple(map(str, files_of(database)))
    return Transcript(str(database), str(database), files, error=error)


class FileCache(Generic[T]):
    """Caches what was read from each database or file until it changes.

    A file that is being written to is read again each time. `read_busy` may do that more cheaply,
    at the risk of missing a change. `read` is used the first time, and once the file has settled.
    """

    def __init__(
        self, read: Callable[[Path], T], read_busy: Callable[[Path], T] | None = None
    ) -> None:
        self._read = read
        self._read_busy = read_busy or read
        self._entries: dict[Path, tuple[object, T]] = {}

    def get(self, path: Path) -> T | None:
        """Return what the file holds, or None if there is no such file."""
        try:
            statuses = [path.stat()]
        except (FileNotFoundError, NotADirectoryError):
            return None
        with suppress(FileNotFoundError):
            statuses.append(files_of(path)[1].stat())
        stamp = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
        if path not in self._entries or self._entries[path][0] != stamp:
            now = time.time_ns()
            is_settled = all(abs(now - status.st_mtime_ns) > SETTLE_NS for status in statuses)
            read = self._read_busy if not is_settled and path in self._entries else self._read
            self._entries[path] = stamp if is_settled else None, read(path)
        return self._entries[path][1]


class Catalog:
    """Lists the sessions in databases, opening only those that have changed."""

    def __init__(self, list_sessions: Lister, list_busy: Lister | None = None) -> None:
        self._listings = FileCache(list_sessions, list_busy)

    def transcripts(self, databases: Iterable[Path]) -> list[Transcript]:
        """Return each session once, from where it was last active.

        Each unreadable database gets an entry too.
        """
        found: dict[str, Transcript] = {}
        for database in databases:
            try:
                transcripts = self._listings.get(database) or []
            except (OSError, sqlite3.Error) as error:
                transcripts = [unreadable_transcript(database, error)]
            for each in transcripts:
                if each.modified_at > found.setdefault(each.native_id, each).modified_at:
                    found[each.native_id] = each
        return list(found.values())


def rebuild(session: Session, out: Recorder, parsing: Iterable[int]) -> Iterator[Batch]:
    """Yield an entire session in batches, none of them final. The sink writes only what differs.

    Each step of `parsing` adds one record's turns to `out`, and gives its size in bytes.
    """
    restart = True
    unbatched = 0
    for size in parsing:
        out.census.records += 1
        unbatched += size
        if unbatched >= tailer.BATCH_BYTES:
            yield out.batch(session, restart)
            restart = False
            unbatched = 0
    if out.changes:
        yield out.batch(session, restart)
