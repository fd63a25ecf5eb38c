"""Removes a team server's copy of a session, when its author asks for that in the viewer."""

from agent_memory.store.context import StoreContext
from agent_memory.team.protocol import Scope
from agent_memory.team.server import uploads
from agent_memory.team.server.calls import MemberRequest
from sinks.rows import SessionRow


def forget_on_server(
    request: MemberRequest, scope: Scope, store: StoreContext, session: SessionRow, dry_run: bool
) -> list[tuple[SessionRow, str]]:
    """Remove a session and its sub-agents from a space, and return each with its title."""
    with store.reading() as history:
        family = uploads.sessions_to_forget(request, history, session)
        titled = [(each, history.title(each)) for each in family]
    if not dry_run:
        uploads.forget(request, scope, family)
    return titled
