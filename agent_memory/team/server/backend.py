"""The interface to a team server's storage, and its SQLite implementation.

A space is a whole store, with its own history, knowledge and indexes. There is one for the team and
one for each member, so no query has to remember to leave out what is private.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from agent_memory.archive.forget.scrub import scrub_knowledge
from agent_memory.archive.sqlite_storage import open_storage
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.knowledge import Database, SqliteDatabase
from agent_memory.store.storage import Storage
from pipeline.clock import Clock, now
from sinks.replication import Replica
from sinks.sqlite.replica import SqliteReplica

if TYPE_CHECKING:
    from agent_memory.team.server.postgres import PostgresBackend

TEAM_SPACE = "team"  # a member's own space is named by their id


class Backend(Protocol):
    """A team server's accounts and spaces. Safe to share between threads.

    A space is created by its first write, and reads as empty until then.
    """

    @property
    def accounts(self) -> Database:
        """The database of members, keys, shares, sign-ins and OAuth grants."""

    def spaces(self) -> list[str]:
        """Return the names of the spaces that have been created."""

    def store(self, space: str) -> Storage:
        """Open a space's knowledge, and its history for reading."""

    def replica(self, space: str) -> Replica:
        """Return the writer of a space's history."""

    def scrub_knowledge(self, space: str) -> None:
        """Clear removed knowledge from a space's files, as far as the database allows."""

    def close(self) -> None: ...


class SqliteBackend:
    """The `Backend` that keeps each space in a folder of SQLite files.

    The history of the server's own machine is not a space, so members never reach it.
    """

    def __init__(self, home: Home, clock: Clock) -> None:
        self.accounts = SqliteDatabase(home.knowledge, clock)
        self._folder = home.spaces
        self._clock = clock

    def spaces(self) -> list[str]:
        return sorted(folder.name for folder in self._folder.glob("*/"))

    def store(self, space: str) -> Storage:
        return open_storage(self.home_of(space), self._clock, is_local=False)

    def replica(self, space: str) -> Replica:
        return SqliteReplica(self.home_of(space).history)

    def scrub_knowledge(self, space: str) -> None:
        path = self.home_of(space).knowledge
        if path.exists():
            scrub_knowledge(path)

    def close(self) -> None:
        self.accounts.close()

    def home_of(self, space: str) -> Home:
        """Return the paths of a space's files."""
        return Home(self._folder / space)


@contextmanager
def open_backend(home: Home, database_url: str | None, clock: Clock = now) -> Iterator[Backend]:
    """Open PostgreSQL if there is a URL, and SQLite otherwise. Only SQLite uses `clock`."""
    backend: Backend = open_postgres(database_url) if database_url else SqliteBackend(home, clock)
    with closing(backend):
        yield backend


def open_postgres(url: str) -> "PostgresBackend":
    """Open the PostgreSQL back end, or raise UserError if its extra is not installed."""
    if not find_spec("psycopg"):
        raise UserError(
            "PostgreSQL needs an extra. In Agent Memory's folder, run"
            " `.venv/bin/pip install --editable '.[postgres]'`."
        )
    from agent_memory.team.server.postgres import PostgresBackend

    return PostgresBackend(url.strip())
