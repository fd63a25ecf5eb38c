"""Clears removed text from the unused parts of the databases' files."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from agent_memory.core.home import Home
from agent_memory.store.knowledge import SqliteDatabase
from sinks.errors import StoreError
from sinks.sqlite import edits
from sinks.sqlite.database import automatic_backups, connect
from sinks.sqlite.removal.removal_log import RemovalLog


def scrub_if_due(home: Home) -> None:
    """Scrub the files if a removal has asked for it. The caller holds the removal lock."""
    removal_log = RemovalLog(home.folder)
    if removal_log.scrub_due.exists():
        with closing(connect(home.history)) as db:
            edits.mark_needs_scrub(db)
            scrub_files(home, db)
        removal_log.scrub_due.unlink(missing_ok=True)


def scrub_files(home: Home, db: sqlite3.Connection) -> None:
    """Remove every trace of deleted text from the files of both databases.

    `db` is history, whose flag for an unfinished scrub stands for knowledge too.
    """
    if edits.needs_scrub(db) and home.knowledge.exists():
        scrub_knowledge(home.knowledge)
        shutil.rmtree(home.code_cache, ignore_errors=True)  # it has paths and names
    edits.scrub(db, home.history)


def scrub_knowledge(path: Path) -> None:
    """Rewrite a knowledge database without its free pages, and delete its automatic backups."""
    for backup in automatic_backups(path):
        backup.unlink()
    with closing(SqliteDatabase(path)) as knowledge, knowledge.connected() as db:
        db.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
        db.execute("VACUUM")
        if not edits.empty_wal(db):
            raise StoreError(
                "The text can no longer be found, but a reader is keeping old pages of"
                f" {path} alive. Close it, then run `agent-memory forget` to finish."
            )
