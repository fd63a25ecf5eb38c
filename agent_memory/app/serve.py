"""The use cases of a server's owner: starting it, managing who may use it, and moving its data."""

import fcntl
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from agent_memory.accounts.members import Key, Members
from agent_memory.accounts.oauth_clients import Client, Clients, Connection
from agent_memory.accounts.sign_ins import SignIns
from agent_memory.archive.damage.integrity import damage_in_knowledge
from agent_memory.core import store_files
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.store.knowledge import Database, TemporaryDatabase
from agent_memory.team.client.settings import server_url
from agent_memory.team.server.backend import Backend, SqliteBackend, open_backend, open_postgres
from pipeline.clock import now


class ServerStorage(NamedTuple):
    """What a running server keeps its data in."""

    backend: Backend
    sign_ins: SignIns
    is_damaged: bool  # the knowledge database is, so sign-ins last only while the server runs


class NewKey(NamedTuple):
    """A key that has just been created."""

    key: Key
    secret: str
    url: str | None  # the server's address, if it was given or the server has ever run


@contextmanager
def server_lock(home: Home) -> Iterator[None]:
    """Hold the lock that running servers share, and that a move to PostgreSQL needs alone."""
    home.create()
    with locks.Lock(home.folder / store_files.SERVE_LOCK) as lock:
        if not locks.take(lock.descriptor, fcntl.LOCK_SH):
            raise UserError("This store is being moved to PostgreSQL. Start the server afterwards.")
        yield


@contextmanager
def open_server_storage(home: Home, database_url: str | None) -> Iterator[ServerStorage]:
    """Open a server's databases. Damaged knowledge does not keep the owner from their history."""
    with open_backend(home, database_url) as backend:
        is_in_a_file = not database_url and home.knowledge.exists()
        is_damaged = is_in_a_file and bool(damage_in_knowledge(home.knowledge))
        sign_ins = SignIns(TemporaryDatabase() if is_damaged else backend.accounts)
        yield ServerStorage(backend=backend, sign_ins=sign_ins, is_damaged=is_damaged)


def new_sign_in_link(home: Home, database_url: str | None) -> str:
    """Return a link that signs one browser in as the owner, at the server's last address."""
    with _accounts(home, database_url) as db:
        sign_ins = SignIns(db)
        return sign_ins.new_link(sign_ins.last_address())


def sign_out_all(home: Home, database_url: str | None) -> int:
    """Sign every browser out and cancel unused links. Return how many browsers were signed in."""
    with _accounts(home, database_url) as db:
        return SignIns(db).sign_out_all()


def list_connections(home: Home, database_url: str | None) -> list[Connection]:
    """Return the MCP clients that have access, the most recently approved first."""
    with _accounts(home, database_url) as db:
        return Clients(db).connected()


def revoke_client(home: Home, database_url: str | None, id: str) -> Client:
    """End an MCP client's access, for everyone who approved it."""
    with _accounts(home, database_url) as db:
        return Clients(db).revoke(id)


def create_key(home: Home, database_url: str | None, name: str, url: str | None) -> NewKey:
    """Create a key for a member, who is added if the name is new."""
    url = url and server_url(url)
    with _accounts(home, database_url) as db:
        with suppress(UserError):  # the server has never been started
            url = url or SignIns(db).last_address()
        key, secret = Members(db).create_key(name)
    return NewKey(key=key, secret=secret, url=url)


def list_keys(home: Home, database_url: str | None) -> list[Key]:
    """Return every key, revoked ones included."""
    with _accounts(home, database_url) as db:
        return Members(db).keys()


def revoke_keys(home: Home, database_url: str | None, id_or_name: str) -> list[Key]:
    """Revoke one key or all of a member's, and return those that were still valid."""
    with _accounts(home, database_url) as db:
        return Members(db).revoke(id_or_name)


def move_to_postgres(
    home: Home, database_url: str, progress: Callable[[int, int], None]
) -> Counter[str]:
    """Copy a stopped server's data from SQLite into PostgreSQL, and count what was copied."""
    home.create()
    with locks.Lock(home.folder / store_files.SERVE_LOCK) as lock:
        if not lock.take():
            raise UserError("Stop `agent-memory serve` first, or what it takes meanwhile is lost.")
        with closing(open_postgres(database_url)) as target:
            # This needs the `postgres` extra, which `open_postgres` has checked for.
            from agent_memory.team.server.migrate_to_postgres import move_team

            with closing(SqliteBackend(home, now)) as source:
                return move_team(source, target, progress)


@contextmanager
def _accounts(home: Home, database_url: str | None) -> Iterator[Database]:
    with open_backend(home, database_url) as backend:
        yield backend.accounts
