"""For agents that keep sessions in SQLite: which sessions there are, and rebuilding one."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources import tailer
from sources.recorder import Recorder

# A commit shows a moment after its last write, so a listing made that soon may lack it.
SETTLE_NS = 2_000_000_000

Lister = Callable[[Path], list[Transcript]]


def files_of(database: Path) -> tuple[Path, Path]:
    """Those that a commit may change."""
    return database, database.with_name(database.name + "-wal")


class Catalog:
    """Lists the sessions in databases, opening only those that have changed.

    One that is being written to is listed again and again. `list_busy` may do that more cheaply,
    at the risk of missing a change: `list_sessions` has the first word and the last.
    """

    def __init__(self, list_sessions: Lister, list_busy: Lister | None = None) -> None:
        self._list_sessions = list_sessions
        self._list_busy = list_busy or list_sessions
        self._listings: dict[Path, tuple[object, list[Transcript]]] = {}

    def transcripts(self, databases: Iterable[Path]) -> list[Transcript]:
        """Each session once, from where it was last active, and each unreadable database."""
        found: dict[str, Transcript] = {}
        for database in databases:
            try:
                transcripts = self._list_if_changed(database)
            except (OSError, sqlite3.Error) as error:
                files = tuple(map(str, files_of(database)))
                transcripts = [Transcript(str(database), str(database), files, error=error)]
            for each in transcripts:
                if each.modified_at > found.setdefault(each.native_id, each).modified_at:
                    found[each.native_id] = each
        return list(found.values())

    def _list_if_changed(self, database: Path) -> list[Transcript]:
        try:
            statuses = [database.stat()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        with suppress(FileNotFoundError):
            statuses.append(files_of(database)[1].stat())
        stamp = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
        listed_at, transcripts = self._listings.get(database, (None, []))
        if listed_at != stamp:
            now = time.time_ns()
            is_settled = all(abs(now - status.st_mtime_ns) > SETTLE_NS for status in statuses)
            is_busy = not is_settled and database in self._listings
            transcripts = (self._list_busy if is_busy else self._list_sessions)(database)
            self._listings[database] = stamp if is_settled else None, transcripts
        return transcripts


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
