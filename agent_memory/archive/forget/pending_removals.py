"""Finishes the removals that are in the removal log, but not yet applied or scrubbed.

Every command starts with this, so it loads little and usually costs a few calls of stat.
"""

from contextlib import closing, suppress

from agent_memory.archive.sqlite_storage import open_knowledge
from agent_memory.core.home import Home
from agent_memory.runtime.locks import Lock
from agent_memory.store.storage import catch_up_history
from sinks.errors import DamagedError
from sinks.sqlite.database import connect, suppress_damage
from sinks.sqlite.removal.removal_log import RemovalLog


def finish_removals(home: Home) -> None:
    """Complete any removal that was interrupted, or that a restored database has undone."""
    removal_log = RemovalLog(home.folder)
    if not removal_log.path.exists() and (home.history.exists() or home.knowledge.exists()):
        # Needed once for each store.
        from agent_memory.archive.forget.stored_marks import save_stored_marks

        save_stored_marks(home)
    if not removal_log.size():
        return
    apply_removals(home)
    if removal_log.scrub_due.exists():
        from agent_memory.archive.forget.scrub import scrub_if_due  # needed only after a removal

        with Lock(home.removal_lock) as lock:
            if lock.take():  # else the `forget` that holds it is still running
                scrub_if_due(home)


def apply_removals(home: Home) -> None:
    """Apply the removal log to both databases. Each applies it wholly or not at all."""
    try:
        if home.history.exists():
            with closing(connect(home.history)) as db:
                catch_up_history(db, RemovalLog(home.folder))
    finally:  # damage to one database must not keep text in the other
        with closing(open_knowledge(home)) as knowledge:
            knowledge.catch_up()


def apply_before_copying(home: Home) -> None:
    """Apply the removal log before the files are read directly. Damage is left to the caller."""
    if RemovalLog(home.folder).size():
        with suppress(DamagedError), suppress_damage():
            apply_removals(home)
