"""Finishes the removals that are recorded in the file of marks.

Every command starts with this, so it loads little and usually costs a few calls of stat.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from agent_memory.home import Home
from agent_memory.hooks.locks import Lock
from agent_memory.knowledge.database import SqliteDatabase
from agent_memory.recall.guarded import GuardedDatabase
from agent_memory.recall.store import catch_up_history
from sinks.sqlite import editing
from sinks.sqlite.database import StoreError, automatic_backups, connect
from sinks.sqlite.marks import Marks


def finish_removals(home: Home) -> None:
    """Complete any removal that was interrupted, or that a restored database has undone."""
    marks = Marks(home.folder)
    if not marks.path.exists() and (home.store.exists() or home.knowledge.exists()):
        from agent_memory.archive.seeding import save_stored_marks  # needed once for each store

        save_stored_marks(home)
    if not marks.size():
        return
    apply_removals(home)
    if marks.scrub_due.exists():
        with Lock(home.removal_lock) as lock:
            if lock.take():  # else the `forget` that holds it is still running
                scrub_if_due(home)


def apply_removals(home: Home) -> None:
    """Make both databases apply the marks. Each does so wholly or not at all."""
    try:
        if home.store.exists():
            with closing(connect(home.store)) as db:
                catch_up_history(db, Marks(home.folder))
    finally:  # damage to one database must not keep text in the other
        with closing(GuardedDatabase(home)) as knowledge:
            knowledge.catch_up()


def scrub_if_due(home: Home) -> None:
    """Clear removed text from the databases' files. The caller holds the removal lock."""
    marks = Marks(home.folder)
    if marks.scrub_due.exists():
        with closing(connect(home.store)) as db:
            editing.demand_scrub(db)
            scrub_files(home, db)
        marks.scrub_due.unlink(missing_ok=True)


def scrub_files(home: Home, db: sqlite3.Connection) -> None:
    """Remove every trace of deleted text. History's mark of unfinished work stands for both."""
    if editing.needs_scrub(db) and home.knowledge.exists():
        scrub_knowledge(home.knowledge)
        shutil.rmtree(home.code_cache, ignore_errors=True)  # it has paths and names
    editing.scrub(db, home.store)


def scrub_knowledge(path: Path) -> None:
    for backup in automatic_backups(path):
        backup.unlink()
    with closing(SqliteDatabase(path)) as knowledge, knowledge.connected() as db:
        db.execute("INSERT INTO memory_words (memory_words) VALUES ('optimize')")
        db.execute("VACUUM")
        if not editing.empty_wal(db):
            raise StoreError(
                "The text can no longer be found, but a reader is keeping old pages of"
                f" {path} alive. Close it, then run `agent-memory forget` to finish."
            )
