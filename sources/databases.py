"""For agents that keep sessions in SQLite: which sessions there are, and rebuilding one."""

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
    """Those that a commit may change."""
    return database, database.with_name(database.name + "-wal")


def failure(database: Path, error: Exception) -> Transcript:
    """Stands for a database that could not be read, so that it is reported and tried again."""
    files = tuple(map(str, files_of(database)))
    return Transcript(str(database), str(database), files, error=error)


class Readings(Generic[T]):
    """What was read from each database or file, kept until it changes.

    One that is being written to is read again and again. `read_busy` may do that more cheaply,
    at the risk of missing a change: `read` has the first word and the last.
    """

    def __init__(
        self, read: Callable[[Path], T], read_busy: Callable[[Path], T] | None = None
    ) -> None:
        self._read = read
        self._read_busy = read_busy or read
        self._kept: dict[Path, tuple[object, T]] = {}

    def of(self, path: Path) -> T | None:
        """None if there is no such file."""
        try:
            statuses = [path.stat()]
        except (FileNotFoundError, NotADirectoryError):
            return None
        with suppress(FileNotFoundError):
            statuses.append(files_of(path)[1].stat())
        stamp = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
        if path not in self._kept or self._kept[path][0] != stamp:
            now = time.time_ns()
            is_settled = all(abs(now - status.st_mtime_ns) > SETTLE_NS for status in statuses)
            read = self._read_busy if not is_settled and path in self._kept else self._read
            self._kept[path] = stamp if is_settled else None, read(path)
        return self._kept[path][1]


class Catalog:
    """Lists the sessions in databases, opening only those that have changed."""

    def __init__(self, list_sessions: Lister, list_busy: Lister | None = None) -> None:
        self._listings = Readings(list_sessions, list_busy)

    def transcripts(self, databases: Iterable[Path]) -> list[Transcript]:
        """Each session once, from where it was last active, and each unreadable database."""
        found: dict[str, Transcript] = {}
        for database in databases:
            try:
                transcripts = self._listings.of(database) or []
            except (OSError, sqlite3.Error) as error:
                transcripts = [failure(database, error)]
            for each in transcripts:
                if each.modified_at > found.setdefault(each.native_id, each).modified_at:
                    found[each.native_id] = each
        return list(found.values())


def rebuild(session: Session, out: Recorder, parsing: Iterable[int]) -> Iterator[Batch]:
    """A whole session in batches, none of them final. The sink then writes only what differs.

    Each step of `parsing` adds one record's turns to `out`, and gives its size in bytes.
    """
    restart, unbatched = True, 0
    for size in parsing:
        out.census.records += 1
        unbatched += size
        if unbatched >= tailer.BATCH_BYTES:
            yield out.batch(session, restart)
            restart, unbatched = False, 0
    if out.changes:
        yield out.batch(session, restart)
