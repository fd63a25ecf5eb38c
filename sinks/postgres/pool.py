"""Connections to PostgreSQL, and what to say when there are none to be had.

psycopg's own pool connects in the background and backs off, so while the database is down each
request waits to be told no more than "timeout", and goes on waiting after it is back. This one
connects in the thread that asks.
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
_NO_BUG_OF_OURS = (
    psycopg.OperationalError,
    errors.IdleInTransactionSessionTimeout,
    errors.InsufficientPrivilege,
    errors.ReadOnlySqlTransaction,
)
_QUOTED = re.compile(r"""["'].*["']""")


class Pool:
    """Safe to share between threads. No message of its own or of libpq's quotes the URL."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._defaults: dict[str, Any] = _defaults_for(url)
        self._idle: deque[Connection] = deque()
        self._places = threading.Semaphore(THREADS)
        self._thread = threading.local()

    @contextmanager
    def transaction(self, opening: str = "BEGIN") -> Iterator[tuple[Connection, Any]]:
        """With the first row of the last statement in `opening`. It commits if the block ends well.

        What is not our bug is raised as StoreError.
        """
        with self._place():
            try:
                db, row = self._begin(opening)
                try:
                    yield db, row
                    if db.info.transaction_status == TransactionStatus.INERROR:
                        raise StoreError("A statement failed, so its transaction was undone.")
                    db.commit()
                finally:
                    self._give_back(db)
            except _NO_BUG_OF_OURS as error:
                raise StoreError(f"PostgreSQL cannot be used: {_reason(error)}.") from None

    def close(self) -> None:
        while db := self._take_idle():
            db.close()

    @contextmanager
    def _place(self) -> Iterator[None]:
        """A thread that has one connection never waits for a second, or all might wait for ever."""
        if getattr(self._thread, "has_place", False):
            yield
            return
        if not self._places.acquire(timeout=BUSY_SECONDS):
            raise StoreError("Every connection to PostgreSQL is busy. Try again in a moment.")
        self._thread.has_place = True
        try:
            yield
        finally:
            self._thread.has_place = False
            self._places.release()

    def _begin(self, opening: str) -> tuple[Connection, Any]:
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
                self._give_back(db)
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

    def _give_back(self, db: Connection) -> None:
        with suppress(psycopg.Error):
            db.rollback()
        if db.info.transaction_status == TransactionStatus.IDLE:
            self._idle.append(db)
        else:
            db.close()


def _defaults_for(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):
        if url.startswith(("postgresql://", "postgres://")):
            given = conninfo_to_dict(url)
            return {name: value for name, value in _DEFAULTS.items() if name not in given}
    raise StoreError(
        "The database URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        " Percent-encode any of @ : / ? % in the password."
    )


def _reason(error: psycopg.Error) -> str:
    """Without what it quotes: in a mistyped URL, part of a password can pass for a host."""
    said = error.diag.message_primary or str(error).partition("\n")[0].rpartition(" failed: ")[2]
    return " ".join(_QUOTED.sub("…", said).removeprefix("FATAL:").split()).rstrip(".")
