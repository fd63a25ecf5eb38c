"""Finds the sessions that a seal hides, for code that reads every session of a database."""

from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of


def hidden_sessions(history: History, hidden: ProjectTest | None) -> set[str]:
    """Return the ids of the sessions that the caller may not see."""
    if not hidden:
        return set()
    db = connection_of(history)
    visible = SqliteHistory(db, hidden, silent=True).sessions()
    return {session.name for session in all_sessions(db)} - {session.name for session in visible}
