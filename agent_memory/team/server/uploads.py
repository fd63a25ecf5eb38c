"""Sessions, as members' machines send them and take them back."""

from agent_memory.core.errors import UserError
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, Json, Scope
from agent_memory.team.server.batches import copies_in
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import not_shared
from agent_memory.team.server.search import located
from agent_memory.team.server.shares import remove_sessions_of, shared_by_caller
from pipeline.errors import BadRecordError
from sinks.history import History
from sinks.rows import SessionRow
from sources.fields import flag_field


def _upload(call: MemberRequest) -> Json:
    scope, copies = call.scope, copies_in(call.request)
    projects = {copy.session.project or "" for copy in copies}
    if unshared := _unshared(call, projects):
        raise not_shared(min(unshared))
    refused = call.backend.replica(call.space(scope)).receive(call.member.name, copies)
    call.changed(scope)
    for project in _unshared(call, projects):  # meanwhile, from another machine
        remove_sessions_of(call, project)
    return {"refused": refused}


def _unshared(call: MemberRequest, projects: set[str]) -> set[str]:
    with_sessions = shared_by_caller(call, call.scope)
    return {project for project in projects if not with_sessions.get(project)}


def _remove_sessions(call: MemberRequest) -> Json:
    """Another member's are left, and count as none."""
    names = call.request.get("sessions")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadRecordError("`sessions` is not a list of ids")
    if len(names) > MAX_BATCH_SESSIONS or any(len(name) > 1000 or "\0" in name for name in names):
        raise BadRecordError(f"`sessions` is not a list of at most {MAX_BATCH_SESSIONS} ids")
    for_good = bool(flag_field(call.request, "for_good"))
    removed = call.backend.replica(call.space(call.scope)).remove(call.member.name, names, for_good)
    call.changed(call.scope)
    return {"removed": removed}


def _forget_session(call: MemberRequest) -> Json:
    """For a machine that lacks it. With `dry_run`, it only says what would go."""
    scope, session = located(call)
    with call.store(scope) as store, store.reading() as history:
        family = forgettable(call, history, session)
        turns = sum(history.turn_count(each, 0, each.last_position) for each in family)
    if not flag_field(call.request, "dry_run"):
        forget(call, scope, family)
    return {"sessions": [each.name for each in family], "turns": turns}


def forgettable(call: MemberRequest, history: History, session: SessionRow) -> list[SessionRow]:
    """It and its sub-agents, if it is the caller's."""
    if session.author != call.member.name:
        said = f"This session is {session.author}'s. Only they can forget it."
        raise UserError(said, "forbidden")
    return [each for each in history.with_subagents([session]) if each.author == session.author]


def forget(call: MemberRequest, scope: Scope, sessions: list[SessionRow]) -> None:
    names = [session.name for session in sessions]
    call.backend.replica(call.space(scope)).remove(call.member.name, names, for_good=True)
    call.changed(scope)


OPERATIONS: dict[str, Operation] = {
    "upload": _upload,
    "remove_sessions": _remove_sessions,
    "forget_session": _forget_session,
}
