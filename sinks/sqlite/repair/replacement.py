"""Reads a damaged database, and puts a new one in its place, while other processes have it open."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from sinks.sqlite.database import REPLACED, is_damage, migration_lock, open_unchanged
from sinks.sqlite.files import flush, partial_file, remove_side_files
from sinks.sqlite.repair.pages import Pages


@contextmanager
def locked_pages(
    path: Path, mode: Literal["DEFERRED", "IMMEDIATE"]
) -> Iterator[tuple[Pages, sqlite3.Connection]]:
    """Give a database's pages, and a connection whose transaction keeps them from changing.

    If the file is too damaged for a transaction to begin, no other process can begin one either.
    """
    with ExitStack() as closed_last, closing(open_unchanged(path)) as db:
        with suppress(sqlite3.Error, UnicodeDecodeError):
            db.execute("PRAGMA writable_schema = ON")  # which makes SQLite accept a truncated file
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        try:
            db.execute(f"BEGIN {mode}")
            db.execute("PRAGMA user_version")
        except sqlite3.Error as error:
            if not (is_damage(error) or error.sqlite_errorcode == sqlite3.SQLITE_READONLY):
                raise
        yield closed_last.enter_context(closing(Pages(path))), db


class Replacement:
    """A damaged database's pages, and the empty database that is to take its place."""

    def __init__(self, path: Path, pages: Pages, partial: Path, old: sqlite3.Connection) -> None:
        self.pages = pages
        self.partial = partial
        self._path = path
        self._old = old

    def install(self) -> None:
        """Move the new database into the damaged one's place."""
        had_wal = Path(f"{self._path}-wal").exists()
        flush(self.partial)
        remove_side_files(self._path)
        self.partial.replace(self._path)
        # A writer that is waiting for the old file must fail, and not write where nobody reads.
        # SQLite sees to that itself, except in WAL mode.
        if had_wal and self._old.in_transaction:
            with suppress(sqlite3.Error, UnicodeDecodeError):
                self._old.execute(f"PRAGMA user_version = {REPLACED}")
                self._old.commit()


@contextmanager
def replacing(path: Path) -> Iterator[Replacement]:
    """Give a `Replacement` for a database, and keep other writers out until the block ends.

    Nothing changes unless the block calls `install`.
    """
    with (
        migration_lock(path),
        locked_pages(path, "IMMEDIATE") as (pages, old),
        partial_file(path) as partial,
    ):
        yield Replacement(path, pages, partial, old)
