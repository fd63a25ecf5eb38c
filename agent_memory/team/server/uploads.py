"""The operations with which members upload their sessions and remove them."""

from typing import Annotated

from msgspec import Meta, Struct

from agent_memory.core.errors import UserError
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, Json, Scope
from agent_memory.team.server.batches import parse_batch
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import not_shared
from agent_memory.team.server.search import locate_session
from agent_memory.team.server.shares import remove_sessions_of, shared_by_caller
from pipeline.records import parse
from sinks.history import History
from sinks.rows import SessionRow

_SessionName = Annotated[str, Meta(max_length=1000, pattern=r"\A[^\x00]*\Z")]


class _RemoveRequest(Struct):
    sessions: Annotated[list[_SessionName], Meta(max_length=MAX_BATCH_SESSIONS)]
    for_good: bool | None = None  # whether the server refuses them if they are sent again


class _ForgetRequest(Struct):
    dry_run: bool | None = None


def _upload(call: MemberRequest) -> Json:
    """Store a batch of sessions, and return why any of them was refused."""
    scope = call.scope
    copies = parse_batch(call.request)
    projects = {copy.session.project or "" for copy in copies}
    if unshared := _unshared(call, projects):
        raise not_shared(min(unshared))
    refused = call.backend.replica(call.space(scope)).receive(call.member.name, copies)
    call.changed(scope)
    for project in _unshared(call, projects):  # unshared meanwhile, from another machine
        remove_sessions_of(call, project)
    return {"refused": refused}


def _unshared(call: MemberRequest, projects: set[str]) -> set[str]:
    """Return those of `projects` whose sessions the member does not share."""
    with_sessions = shared_by_caller(call, call.scope)
    return {project for project in projects if not with_sessions.get(project)}


def _remove_sessions(call: MemberRequest) -> Json:
    """Remove the member's sessions by name. Another member's are left, and are not counted."""
    request = parse(call.request, _RemoveRequest)
    replica = call.backend.replica(call.space(call.scope))
    removed = replica.remove(call.member.name, request.sessions, bool(request.for_good))
    call.changed(call.scope)
    return {"removed": removed}


def _forget_session(call: MemberRequest) -> Json:
    """Forget a session that the caller's machine lacks. `dry_run` only reports what would go."""
    scope, session = locate_session(call)
    with call.store(scope) as store, store.reading() as history:
        sessions = sessions_to_forget(call, history, session)
        turns = sum(history.turn_count(each, 0, each.last_position) for each in sessions)
    if not parse(call.request, _ForgetRequest).dry_run:
        forget(call, scope, sessions)
    return {"sessions": [each.name for each in sessions], "turns": turns}


def sessions_to_forget(
    call: MemberRequest, history: History, session: SessionRow
) -> list[SessionRow]:
    """Return a session and its sub-agents. Raises UserError if it is another member's."""
    if session.author != call.member.name:
        message = f"This session is {session.author}'s. Only they can forget it."
        raise UserError(message, "forbidden")
    return [each for each in history.with_subagents([session]) if each.author == session.author]


def forget(call: MemberRequest, scope: Scope, sessions: list[SessionRow]) -> None:
    """Remove the member's sessions for good, so that no machine can upload them again."""
    names = [session.name for session in sessions]
    call.backend.replica(call.space(scope)).remove(call.member.name, names, for_good=True)
    call.changed(scope)


OPERATIONS: dict[str, Operation] = {
    "upload": _upload,
    "remove_sessions": _remove_sessions,
    "forget_session": _forget_session,
}
