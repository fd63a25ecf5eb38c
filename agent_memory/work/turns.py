"""The turns in which an iteration happened. They are found on reading, as capture comes later."""

from agent_memory.work.model import Data, Iteration
from pipeline.refs import format_ref
from sinks.history import History


def turns_of(history: History, iteration: Iteration) -> Data | None:
    """The refs of its first and last turn, if any has been captured."""
    for session in history.sessions("name = ?", iteration.session):
        if refs := history.refs_during(session, iteration.started_at, iteration.ended_at):
            first, last = (format_ref(session.tag, ref) for ref in (refs[0], refs[-1]))
            return {"first": first, "last": last}
    return None
