"""Opening the store: creating it, migrating it, and saying what to do when it fails."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from sinks.sqlite.migrations import MIGRATIONS, Step

BUSY_SECONDS = 30.0
PAGE_BYTES = 16384
SETTINGS = (
    "PRAGMA synchronous = NORMAL",  # a power cut may lose the last commits, which are read again
    "PRAGMA secure_delete = ON",
    "PRAGMA journal_size_limit = 33554432",
)


class StoreError(Exception):
    """The store cannot be used. The message says what to do next."""


def connect(path: Path, steps: Sequence[Step] = MIGRATIONS) -> sqlite3.Connection:
    """Open the store in autocommit mode, creating or migrating it if need be."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):  # SQLite gives its side files the same mode
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        _migrate(db, path, steps)
        for setting in SETTINGS:
            db.execute(setting)
    except BaseException:
        db.close()
        raise
    return db


def connect_empty(steps: Sequence[Step] = MIGRATIONS) -> sqlite3.Connection:
    """What a reader sees before anything has been captured."""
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
    db.execute(f"BEGIN {mode}")
    with db:
        yield


@contextmanager
def appearing_whole(target: Path) -> Iterator[Path]:
    """An owner-only file to write, which becomes `target` if the block succeeds."""
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    os.close(owner_only(str(partial), os.O_CREAT | os.O_TRUNC | os.O_WRONLY))
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def copy_to(db: sqlite3.Connection, target: Path) -> None:
    """A consistent copy of a live store."""
    with appearing_whole(target) as partial, closing(sqlite3.connect(partial)) as copy:
        db.backup(copy)


def automatic_backups(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.name}.v*.backup*"))


def _migrate(db: sqlite3.Connection, path: Path, steps: Sequence[Step]) -> None:
    if _version(db, path, steps) == len(steps):
        return
    # Two processes may find the same old store, and SQLite does not wait to change journal mode.
    with open(path.with_name("migrate.lock"), "w", opener=owner_only) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        version = _version(db, path, steps)
        if version == 0:
            db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
        elif version < len(steps):
            copy_to(db, path.with_name(f"{path.name}.v{version}.backup"))
        with transaction(db):
            for step in steps[version:]:
                step(db)
            db.execute(f"PRAGMA user_version = {len(steps)}")


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def _version(db: sqlite3.Connection, path: Path, steps: Sequence[Step]) -> int:
    return check_version(db.execute("PRAGMA user_version").fetchone()[0], path, steps)


def check_version(version: int, path: Path, steps: Sequence[Step] = MIGRATIONS) -> int:
    if version > len(steps):
        raise StoreError(
            f"{path} was written by a newer agent-memory (store format {version}; this version"
            f" reads up to {len(steps)}). Upgrade agent-memory. The store was not changed."
        )
    return version


def explain(error: sqlite3.Error, path: Path) -> str:
    """What went wrong with the store, and the next step."""
    code = (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        advice = (
            "The disk may be full. Free some space and run this again: it carries on from where it"
            " stopped, and the store is sound."
        )
    elif code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        advice = (
            "The store is damaged. Move it aside, with its -wal and -shm files. Then put a backup"
            " in its place if you have one, and run `agent-memory ingest`."
        )
    elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        advice = "Another process is using it. Try again in a moment."
    elif code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
        advice = "Check that you own it and its folder, or set AGENT_MEMORY_HOME."
    else:
        advice = "If this persists, run `agent-memory reindex`."
    return f"{path}: {error}. {advice}"
