"""The interface to a store's two databases, and its implementation on SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from agent_memory.core.home import Home
from agent_memory.store.forget_guard import ApplyMarks, ForgetGuard
from agent_memory.store.knowledge import Database
from pipeline.clock import Clock
from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.sqlite.database import connect, connect_empty, is_outdated, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.removal.removal_log import RemovalLog

MAPPED_BYTES = 2 << 30  # a search reads all over the history


class Storage(Protocol):
    """A history database and a knowledge database, used by one thread at a time."""

    is_local: bool  # False on a team server, where stored paths belong to other machines

    @property
    def knowledge(self) -> Database: ...

    @property
    def generation(self) -> int:
        """A number that changes when a reading finds that the history has been replaced."""

    def reading(self, hidden: ProjectTest | None) -> AbstractContextManager[History]:
        """Open a consistent view of the history, without the projects that `hidden` matches."""

    def close(self) -> None:
        """Close the databases. They open again when they are next used."""


class SqliteStorage:
    """The two SQLite files in a folder. Each applies every removal before it is read."""

    def __init__(self, home: Home, clock: Clock, apply_marks: ApplyMarks, is_local: bool) -> None:
        self.is_local = is_local
        self.knowledge = ForgetGuard(home, apply_marks, clock)
        self.generation = 0
        self.mapped_bytes = MAPPED_BYTES  # of the history, from when it is next opened
        self._path = home.history
        self._removals = RemovalLog(home.folder)
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    @contextmanager
    def reading(self, hidden: ProjectTest | None) -> Iterator[History]:
        inode = self._path.stat().st_ino if self._path.exists() else 0
        # The inode changes when the file is first created, or is restored from a backup.
        if self._db is None or inode != self._inode or is_outdated(self._db, self._path):
            self._close_history()
            self._db = connect(self._path) if inode else connect_empty()
            self._inode = inode
            self._db.execute(f"PRAGMA mmap_size = {self.mapped_bytes}")
            self.generation += 1
        if inode:
            catch_up_history(self._db, self._removals)
        with transaction(self._db, "DEFERRED"):
            yield SqliteHistory(self._db, hidden)

    def close(self) -> None:
        self._close_history()
        self.knowledge.close()

    def _close_history(self) -> None:
        if self._db:
            self._db.close()
            self._db = None


def catch_up_history(db: sqlite3.Connection, removals: RemovalLog) -> None:
    """Apply any removals that history has not yet applied. With none, this costs a stat."""
    if removals.is_ahead_of(db):
        from sinks.sqlite.removal.apply_log import catch_up  # which hooks rarely need

        with removals.applying(), transaction(db):
            catch_up(db, removals)
