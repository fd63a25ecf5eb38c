"""Lets a viewer's open page learn that something was forgotten, and stop showing that text.

A page carries a stamp from before it read the store. Its script sends the stamp back, and reloads
the page if the stamp no longer holds.
"""

from agent_memory.store.context import StoreContext
from pipeline.text import digest
from sinks.history import History
from sinks.sqlite.removal.removal_log import RemovalLog


def removal_stamp(store: StoreContext) -> str:
    """Return a stamp that holds until something is removed. What is added does not affect it."""
    if store.storage.is_local:
        return str(RemovalLog(store.home.folder).size())
    # A team's space has no removal log, so the stamp describes the sessions that it has now.
    with store.reading() as history:
        [(newest,)] = history.sql.rows("SELECT coalesce(max(id), 0) FROM sessions")
        return _stamp_of_sessions(history, newest)


def has_removed_since(store: StoreContext, stamp: str) -> bool:
    """Return whether something has been removed since `removal_stamp` gave this stamp."""
    if store.storage.is_local:
        return stamp != removal_stamp(store)
    newest, _, _ = stamp.partition("-")
    if not (newest.isascii() and newest.isdigit() and len(newest) < 10):
        return True
    with store.reading() as history:
        return stamp != _stamp_of_sessions(history, int(newest))


def _stamp_of_sessions(history: History, newest: int) -> str:
    """Describe the sessions up to an id. The last one's name counts, as its id can be reused."""
    [(count,)] = history.sql.rows("SELECT count(*) FROM sessions WHERE id <= ?", newest)
    names = [name for (name,) in history.sql.rows("SELECT name FROM sessions WHERE id = ?", newest)]
    return f"{newest}-{digest(repr((count, names))):x}"
