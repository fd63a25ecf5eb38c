"""The stored history and knowledge. Hooks use this, so it loads none of search."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

from agent_memory.config import Config
from agent_memory.home import Home
from agent_memory.knowledge.caller import Caller
from agent_memory.knowledge.database import SqliteDatabase
from agent_memory.knowledge.projects import adopt
from pipeline.clock import MINUTE, Clock, now
from pipeline.projects import Projects, ProjectTest, find_repository
from pipeline.text import storable
from sinks.sqlite.database import connect, connect_empty, transaction
from sinks.sqlite.history import History
from sinks.sqlite.rows import SessionRow

MAPPED_BYTES = 2 << 30


class Shelf:
    """Long-lived: it sees the store as it is at each reading."""

    def __init__(self, home: Home, config: Config, clock: Clock = now) -> None:
        self.home = home
        self.config = config
        self.clock = clock
        self.hidden: ProjectTest | None = None
        self.knowledge = SqliteDatabase(home.knowledge, clock)
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self.knowledge.close()

    @contextmanager
    def reading(self) -> Iterator[History]:
        """One consistent view, whatever is written meanwhile."""
        inode = self.home.store.stat().st_ino if self.home.store.exists() else 0
        if self._db is None or inode != self._inode:  # first created, or restored from a backup
            self.close()
            self._db, self._inode = connect(self.home.store) if inode else connect_empty(), inode
            self._db.execute(f"PRAGMA mmap_size = {MAPPED_BYTES}")  # a search reads all over it
        with transaction(self._db, "DEFERRED"):
            yield History(self._db, self.hidden)

    def caller(self, directory: str, agent: str | None, session: str | None) -> Caller:
        """Someone who works in that directory."""
        with self.reading() as history:
            project, root = projects_at(directory, history)
        adopt(self.knowledge, project, root)
        return Caller(agent, session and storable(session), storable(directory), project)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def state(self, session: SessionRow) -> Literal["active", "ended"]:
        """Says nothing about whether its work succeeded."""
        quiet_for = self.clock() - (session.updated_at or 0)
        is_quiet = quiet_for > self.config.capture.quiet_minutes * MINUTE
        return "ended" if session.ended or is_quiet else "active"


def projects_at(directory: str, history: History) -> tuple[str, str]:
    """The project, and what it was called before it had a remote."""
    project, _ = Projects(history.aliases()).resolve(directory := storable(directory))
    repository = find_repository(directory)
    return project, repository.root if repository else project
