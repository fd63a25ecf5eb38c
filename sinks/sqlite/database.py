"""Opens, creates and migrates a SQLite database, and explains its errors."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sinks.errors import REPAIR_ADVICE, StoreError
from sinks.sqlite.migrations import MIGRATIONS, Step

BUSY_SECONDS = 30.0
OLDEST_SQLITE = (3, 40)
PAGE_BYTES = 16384
REPLACED = -1  # the version that `repair` leaves in a file that others may still have open
SETTINGS = (
    "PRAGMA synchronous = NORMAL",  # a power cut may lose the last commits, which are read again
    "PRAGMA checkpoint_fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
    "PRAGMA secure_delete = ON",
    "PRAGMA journal_size_limit = 33554432",
)
_OPTIONS: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
_WRITE_REFUSED = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)


def connect(path: Path, steps: Sequence[Step] = MIGRATIONS) -> sqlite3.Connection:
    """Open the store in autocommit mode, creating or migrating it if need be.

    A store that may only be read, as in an agent's sandbox, opens too. A caller that keeps the
    connection should ask `is_outdated` before each use.
    """
    _check_sqlite()
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # SQLite gives its side files the same mode
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        return _prepare(sqlite3.connect(path, timeout=BUSY_SECONDS, **_OPTIONS), path, steps)
    except sqlite3.OperationalError as error:
        return _prepare(_open_at_rest(path, error), path, steps)


def open_unchanged(path: Path) -> sqlite3.Connection:
    """Open a database without migrating it, even if it is damaged or may only be read."""
    db: sqlite3.Connection = sqlite3.connect(path, timeout=BUSY_SECONDS, **_OPTIONS)
    try:
        with suppress_damage():
            db.execute("PRAGMA user_version")  # the first read makes the side files
    except sqlite3.OperationalError as error:
        db.close()
        return _open_at_rest(path, error)
    return db


def _open_at_rest(path: Path, error: sqlite3.OperationalError) -> sqlite3.Connection:
    """Open a database whose side files could not be made, or else raise that error."""
    state = _state_at_rest(path)
    if _code(error) not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY) or not state:
        raise error
    uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    db = sqlite3.connect(uri, uri=True, factory=_AtRest, **_OPTIONS)
    db.state = state
    return db


class _AtRest(sqlite3.Connection):
    """A read-only connection to a database that nobody had open, and that has no side files.

    SQLite needs those to follow a writer, and we may not create them. So it sees no later change.
    """

    state: tuple[int, int] | None


def _state_at_rest(path: Path) -> tuple[int, int] | None:
    """Return a database's size and time, or None if it has a WAL, which may hold later commits."""
    return None if os.path.exists(f"{path}-wal") else _size_and_time(path)


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def is_at_rest(db: sqlite3.Connection) -> bool:
    """Return whether a connection is to a database that nobody had open, and may only be read."""
    return isinstance(db, _AtRest)


def is_outdated(db: sqlite3.Connection, path: Path) -> bool:
    """Return whether a connection has to be opened again to see what others have written."""
    return isinstance(db, _AtRest) and db.state != _state_at_rest(path)


@contextmanager
def reading_unchanged(db: sqlite3.Connection, path: Path) -> Iterator[None]:
    """Enclose a long read, and raise if a writer that it could not hold off has changed the file.

    What was read then may be incomplete, or look damaged.
    """
    try:
        yield
    finally:
        if isinstance(db, _AtRest) and db.state != _size_and_time(path):
            raise StoreError(
                f"{path} changed while it was being read, and a process that may not write there,"
                " as in an agent's sandbox, cannot follow that. Try again."
            )


def sync_every_commit(db: sqlite3.Connection) -> None:
    """Make each commit of a connection survive a power cut, on macOS too."""
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")


def _check_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and agent-memory needs"
            f" {'.'.join(map(str, OLDEST_SQLITE))} or later. Install it with a Python that brings"
            " its own, such as one from uv, conda or Homebrew."
        )


def _prepare(db: sqlite3.Connection, path: Path, steps: Sequence[Step]) -> sqlite3.Connection:
    """Migrate a new connection and apply the settings. Closes it if that fails."""
    try:
        _migrate(db, path, steps)
        for setting in SETTINGS:
            db.execute(setting)
    except BaseException:
        db.close()
        raise
    return db


def connect_empty(steps: Sequence[Step] = MIGRATIONS) -> sqlite3.Connection:
    """Open an empty database in memory, for reading a store that has not been created yet."""
    _check_sqlite()
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    db.deserialize(_empty_image(tuple(steps)))
    return db


@cache  # a team server looks into many spaces that are empty
def _empty_image(steps: tuple[Step, ...]) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        for step in steps:
            step(db)
        return db.serialize()


@contextmanager
def transaction(db: sqlite3.Connection, mode: str = "IMMEDIATE") -> Iterator[None]:
    """Run a block in a transaction: IMMEDIATE to write, or DEFERRED to read."""
    db.execute(f"BEGIN {mode}")
    with db:
        if mode == "IMMEDIATE":
            _check_not_replaced(db.execute("PRAGMA user_version").fetchone()[0])
        yield


def copy_to(db: sqlite3.Connection, target: Path) -> None:
    """Write a consistent copy of a live database into an empty file."""
    with closing(sqlite3.connect(target)) as copy:
        db.backup(copy)


def automatic_backups(path: Path) -> list[Path]:
    """List the copies that migrations made of a database, and any that a killed repair left."""
    patterns = (f"{path.name}.v*.backup*", f"{path.name}.*.partial*")
    return sorted({file for pattern in patterns for file in path.parent.glob(pattern)})


def _migrate(db: sqlite3.Connection, path: Path, steps: Sequence[Step]) -> None:
    """Run the steps that are due in one transaction, after backing up an existing database."""
    if _version(db, path, steps) == len(steps):
        return
    # Two processes may find the same old store, and SQLite does not wait to change journal mode.
    with writing_first(path, "has to be upgraded to this version"), migration_lock(path):
        version = _version(db, path, steps)
        if version == 0:
            is_new = db.execute("PRAGMA page_count").fetchone() == (0,)
            set_file_format(db)
            db.execute("PRAGMA journal_mode = WAL")
            if is_new:
                _copy_new_database(db, steps)
                return
        elif version < len(steps):
            from sinks.sqlite.files import atomic_path  # hooks seldom migrate

            with atomic_path(path.with_name(f"{path.name}.v{version}.backup")) as partial:
                copy_to(db, partial)
        with transaction(db):
            for step in steps[version:]:
                step(db)
            db.execute(f"PRAGMA user_version = {len(steps)}")


def _copy_new_database(db: sqlite3.Connection, steps: Sequence[Step]) -> None:
    """Give an empty file the result of all the steps, in one transaction.

    The steps run once in a process, however many files it creates, as a team server does.
    """
    with closing(sqlite3.connect(":memory:")) as template:
        template.deserialize(_new_file_image(tuple(steps)))
        template.backup(db)


@cache
def _new_file_image(steps: tuple[Step, ...]) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        set_file_format(db)
        with transaction(db):
            for step in steps:
                step(db)
            db.execute(f"PRAGMA user_version = {len(steps)}")
        return db.serialize()


@contextmanager
def migration_lock(path: Path) -> Iterator[None]:
    """Wait until no other process is migrating or repairing a database in the same folder."""
    with open(path.with_name("migrate.lock"), "w", opener=owner_only) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def writing_first(path: Path, reason: str) -> Iterator[None]:
    """Run a write that must precede any read, and explain the cause if the store is read-only."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if isinstance(error, OSError):
            is_refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        else:
            is_refused = _code(error) in _WRITE_REFUSED
        if not is_refused:
            raise
        raise StoreError(
            f"{path} {reason} before it can be read, but this process may not write there, as in"
            " an agent's sandbox. Run `agent-memory status` once where the store can be written,"
            " such as in your own terminal, and then try again."
        ) from error


def set_file_format(db: sqlite3.Connection) -> None:
    """Set the page size and vacuum mode, which can only be done while a database is empty."""
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")


def owner_only(path: str, flags: int) -> int:
    """Open a file, creating it for its owner alone. Pass this to `open` as its `opener`."""
    return os.open(path, flags, 0o600)


def _version(db: sqlite3.Connection, path: Path, steps: Sequence[Step]) -> int:
    return check_version(db.execute("PRAGMA user_version").fetchone()[0], path, steps)


def check_version(version: int, path: Path, steps: Sequence[Step] = MIGRATIONS) -> int:
    """Return the version, or raise StoreError if the file is too new or has been replaced."""
    _check_not_replaced(version)
    if version > len(steps):
        raise StoreError(
            f"{path} was written by a newer agent-memory (store format {version}; this version"
            f" reads up to {len(steps)}). Upgrade agent-memory. The store was not changed."
        )
    return version


def _check_not_replaced(version: int) -> None:
    if version == REPLACED:
        raise StoreError("The store was repaired meanwhile, and nothing was written. Try again.")


def is_damage(error: BaseException) -> bool:
    """Return whether an error from SQLite means that the file is damaged."""
    if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes a damaged schema
        return True
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith(
        ("Could not decode to UTF-8", "unsupported file format", "vtable constructor failed")
    )


@contextmanager
def suppress_damage() -> Iterator[None]:
    """Ignore the errors that a damaged file causes, and raise any other."""
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if not is_damage(error):
            raise


def _code(error: BaseException) -> int:
    """Return an error's primary result code, or 0."""
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def explain(error: sqlite3.Error, path: Path) -> str:
    """Return a message that says what went wrong with the store and what to do next."""
    if is_damage(error):  # without the error's own words, which may quote any stored text
        return f"{path}: The store is damaged. {REPAIR_ADVICE}"
    code = _code(error)
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        advice = (
            "The disk may be full. Free some space and run this again: it carries on from where it"
            " stopped, and nothing that was stored is lost."
        )
    elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        advice = "Another process is using it. Try again in a moment."
    elif code in _WRITE_REFUSED:
        advice = (
            "Check that you own it and its folder, and that no sandbox keeps you from writing"
            " there, or set AGENT_MEMORY_HOME."
        )
    else:
        advice = "If this persists, the store may be damaged. Run `agent-memory repair`."
    return f"{path}: {error}. {advice}"
