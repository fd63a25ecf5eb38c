"""Where a team server keeps things.

A space is a whole store, with its own history, knowledge and indexes. There is one for the team
and one for each member, so no query has to remember to leave out what is private.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from agent_memory.archive.scrub import scrub_knowledge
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

TEAM_SPACE = "team"  # a member's space has their id for a name


class Backend(Protocol):
    """Safe to share between threads. A space is made by its first write, and is empty till then."""

    @property
    def accounts(self) -> Database:
        """Members, keys, shares, sign-ins and OAuth grants."""

    def spaces(self) -> list[str]: ...

    def store(self, space: str) -> Storage: ...

    def replica(self, space: str) -> Replica: ...

    def scrub_knowledge(self, space: str) -> None:
        """After a removal, as far as the database allows."""

    def close(self) -> None: ...


class SqliteBackend:
    """A folder for each space. Members never reach the history of the server's own machine."""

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
        if (path := self.home_of(space).knowledge).exists():
            scrub_knowledge(path)

    def close(self) -> None:
        self.accounts.close()

    def home_of(self, space: str) -> Home:
        return Home(self._folder / space)


@contextmanager
def open_backend(home: Home, database_url: str | None, clock: Clock = now) -> Iterator[Backend]:
    """In PostgreSQL, the clock is the database's."""
    backend: Backend = open_postgres(database_url) if database_url else SqliteBackend(home, clock)
    with closing(backend):
        yield backend


def open_postgres(url: str) -> "PostgresBackend":
    if not find_spec("psycopg"):
        raise UserError(
            "PostgreSQL needs an extra. In Agent Memory's folder, run"
            " `.venv/bin/pip install --editable '.[postgres]'`."
        )
    from agent_memory.team.server.postgres import PostgresBackend

    return PostgresBackend(url.strip())
