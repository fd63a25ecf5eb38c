"""Finds the session that `last` names."""

from functools import cache

from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext, projects_at
from pipeline.projects import checkout_of
from sinks.rows import SessionRow

LAST = "last"

_CANDIDATE = "name != ? AND coalesce(relation, '') != 'subagent'"


def latest_session(store: StoreContext) -> SessionRow:
    """Return the latest session in the caller's checkout, or else its project, or else anywhere.

    It is never a sub-agent, or the session that is asking.
    """
    audience = store.privacy.audience
    own = audience.session or ""
    with store.reading() as history:
        if audience.directory:
            project, root = projects_at(audience.directory, history)
            found = list(
                history.sessions(f"{_CANDIDATE} AND project IN (?, ?)", own, project, root)
            )
            checkout = cache(checkout_of)
            here = checkout(audience.directory)
            in_checkout = (each for each in found if each.cwd and checkout(each.cwd) == here)
            if found:
                return next(in_checkout, found[0])
        if latest := next(history.sessions(_CANDIDATE, own), None):
            return latest
    raise UserError(
        "There is no earlier session. `agent-memory ingest` captures them.", "not_found"
    )
