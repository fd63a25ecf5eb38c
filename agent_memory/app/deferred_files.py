"""The agents' files that could not be read, and that capture will try again later."""

import sqlite3
from contextlib import closing

from agent_memory.core.home import Home
from agent_memory.core.times import rfc3339
from agent_memory.store.context import StoreContext
from sinks.sqlite import counts
from sinks.sqlite.database import connect
from sinks.sqlite.history import connection_of


def deferred_files(store: StoreContext) -> list[counts.Failure]:
    """List the deferred files, except those of projects that the caller may not see."""
    with store.reading() as history:
        db = connection_of(history)
        hidden = hidden_transcripts(store, db)
        return [failure for failure in counts.failures(db) if failure.path not in hidden]


def reset_deferred(home: Home) -> None:
    """Make every deferred file due, so that the next pass reads it."""
    with closing(connect(home.history)) as db:
        counts.retry_failures(db)


def failure_json(failure: counts.Failure) -> dict[str, object]:
    return failure._asdict() | {"retry_at": rfc3339(failure.retry_at)}


def hidden_transcripts(store: StoreContext, db: sqlite3.Connection) -> set[str]:
    """Return the files whose paths would name a project that the caller may not see."""
    is_hidden = store.hidden
    if not is_hidden:
        return set()
    return {
        path
        for path, project, cwd, id in db.execute("SELECT path, project, cwd, id FROM cursors")
        if is_hidden(project, cwd, None if cwd else id)
    }
