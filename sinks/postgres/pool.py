"""A pool of connections to PostgreSQL, which connects in the thread that asks for one.

psycopg_pool 3.3 was measured in its place. It connects in the background and backs off, so while
the database was down a request waited out the full 30 s and was told only of a timeout, where this
pool reports "Connection refused" in 3 ms. After an outage of 35 s, the next request waited another
26 s, against 6 ms here. Its threads also block each other when all of them ask for a second
connection. Its `NullConnectionPool` fails at once but reuses no idle connection, which made a
transaction take 6 ms and not 0.1 ms.
"""

import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from sinks.errors import StoreError

Connection = psycopg.Connection[tuple[Any, ...]]

THREADS = 12  # that may use the database at once
BUSY_SECONDS = 30.0  # how long to wait for a connection, or for another writer's lock

_DEFAULTS = {  # which the URL may override
    "application_name": "agent-memory",
    "connect_timeout": 5,
    # A database that vanishes without closing its sockets is given up on in about 20 s.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
_ENVIRONMENT_ERRORS = (
    psycopg.OperationalError,
    errors.IdleInTransactionSessionTimeout,
    errors.InsufficientPrivilege,
    errors.ReadOnlySqlTransaction,
)
_QUOTED = re.compile(r"""["'].*["']""")


class Pool:
    """Connections to one database. Safe to share between threads.

    No error that it raises quotes the URL, which may hold a password.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._defaults: dict[str, Any] = _defaults_for(url)
        self._idle: deque[Connection] = deque()
        self._slots = threading.Semaphore(THREADS)
        self._thread = threading.local()

    @contextmanager
    def transaction(self, opening: str = "BEGIN") -> Iterator[tuple[Connection, Any]]:
        """Run the statements in `opening`, and give the connection and the last one's first row.

        The transaction commits if the block succeeds. An error that is not a bug of ours, such as a
        lost connection, is raised as StoreError.
        """
        with self._slot():
            try:
                db, row = self._begin(opening)
                try:
                    yield db, row
                    if db.info.transaction_status == TransactionStatus.INERROR:
                        raise StoreError("A statement failed, so its transaction was undone.")
                    db.commit()
                finally:
                    self._release(db)
            except _ENVIRONMENT_ERRORS as error:
                raise StoreError(f"PostgreSQL cannot be used: {_reason(error)}.") from None

    def close(self) -> None:
        while db := self._take_idle():
            db.close()

    @contextmanager
    def _slot(self) -> Iterator[None]:
        """Wait until this thread may use the database.

        A thread that has one connection never waits for a second, or all threads could deadlock.
        """
        if getattr(self._thread, "has_place", False):
            yield
            return
        if not self._slots.acquire(timeout=BUSY_SECONDS):
            raise StoreError("Every connection to PostgreSQL is busy. Try again in a moment.")
        self._thread.has_slot = True
        try:
            yield
        finally:
            self._thread.has_slot = False
            self._slots.release()

    def _begin(self, opening: str) -> tuple[Connection, Any]:
        """Run `opening` on an idle or new connection, skipping idle ones that have broken."""
        while True:
            idle = self._take_idle()
            db = idle or self._connect()
            try:
                cursor = db.execute(opening)
                while cursor.nextset():
                    pass
                return db, cursor.fetchone() if cursor.description else None
            except BaseException:
                is_stale = bool(idle) and db.broken  # as after the database restarts
                self._release(db)
                if not is_stale:
                    raise

    def _connect(self) -> Connection:
        # Nothing is prepared or set for longer than a transaction, so PgBouncer can sit in between.
        return psycopg.connect(
            self._url,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="UTF8",
            **self._defaults,
        )

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _release(self, db: Connection) -> None:
        with suppress(psycopg.Error):
            db.rollback()
        if db.info.transaction_status == TransactionStatus.IDLE:
            self._idle.append(db)
        else:
            db.close()


def _defaults_for(url: str) -> dict[str, Any]:
    """Return the default settings that a URL does not override. Raise if it is malformed."""
    with suppress(psycopg.Error, UnicodeError):
        if url.startswith(("postgresql://", "postgres://")):
            given = conninfo_to_dict(url)
            return {name: value for name, value in _DEFAULTS.items() if name not in given}
    raise StoreError(
        "The database URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        " Percent-encode any of @ : / ? % in the password."
    )


def _reason(error: psycopg.Error) -> str:
    """Return an error's cause without anything that it quotes.

    In a mistyped URL, part of a password can be taken for the host.
    """
    message = error.diag.message_primary or str(error).partition("\n")[0].rpartition(" failed: ")[2]
    return " ".join(_QUOTED.sub("…", message).removeprefix("FATAL:").split()).rstrip(".")
