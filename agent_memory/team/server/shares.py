"""The server's record of which member shares which project, and the operations that change it."""

from typing import Annotated

from msgspec import Meta, Struct

from agent_memory.store.ids import new_id
from agent_memory.team.protocol import Json, Scope
from agent_memory.team.server.backend import TEAM_SPACE
from agent_memory.team.server.batches import MAX_NAME_CHARS
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import shared_projects
from pipeline.errors import BadRecordError
from pipeline.records import parse

_REMOVED_AT_ONCE = 50


class _ProjectRequest(Struct):
    """A request about one project. The empty name stands for personal memory."""

    project: Annotated[str, Meta(max_length=MAX_NAME_CHARS, pattern=r"\A[^\x00]*\Z")]


class _ShareRequest(_ProjectRequest):
    sessions: bool | None = None


def visible_shares(call: MemberRequest) -> list[Json]:
    """Return every member's shares with the team, and this member's private ones."""
    select = """SELECT space, project, name, sessions, era FROM shares JOIN members ON id = member
                WHERE space IN (?, ?) ORDER BY project, name"""
    with call.backend.accounts.reading() as sql:
        rows = sql.rows(select, TEAM_SPACE, call.space("private"))
    return [
        {
            "scope": "team" if space == TEAM_SPACE else "private",
            "project": project,
            "member": member,
            "sessions": bool(sessions),
            "era": era,
        }
        for space, project, member, sessions, era in rows
    ]


def visible_projects(call: MemberRequest) -> dict[str, Scope]:
    """Return the scope of each project that the member can reach.

    A project that the member keeps private is private, even if others share it with the team.
    """
    scopes: dict[str, Scope] = {}
    for share in visible_shares(call):
        if share["project"] and scopes.get(share["project"]) != "private":
            scopes[share["project"]] = share["scope"]
    return scopes


def _share(call: MemberRequest) -> Json:
    """Start or change a share. Without `sessions`, the member's sessions in it are removed.

    The reply's `era` is an id that changes with each such removal. It tells the member's other
    machines that what they sent is gone.
    """
    project = _project(call)
    has_sessions = bool(parse(call.request, _ShareRequest).sessions)
    with call.backend.accounts.writing() as sql:
        [(era,)] = sql.rows(
            """INSERT INTO shares VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (space, project, member) DO UPDATE SET sessions = excluded.sessions,
               era = CASE WHEN excluded.sessions = 1 THEN shares.era ELSE excluded.era END
               RETURNING era""",
            call.space(call.scope),
            project,
            call.member.id,
            int(has_sessions),
            new_id("era"),
        )
    if not has_sessions:
        remove_sessions_of(call, project)
    return {"era": era}


def _unshare(call: MemberRequest) -> Json:
    """End a share, and then remove its sessions, so that none can arrive after the removal."""
    project = _project(call)
    with call.backend.accounts.writing() as sql:
        delete = "DELETE FROM shares WHERE space = ? AND project = ? AND member = ?"
        sql.run(delete, call.space(call.scope), project, call.member.id)
    return {"sessions": remove_sessions_of(call, project)}


def _project(call: MemberRequest) -> str:
    """Return the project that a request names. Personal memory can only be private."""
    project = parse(call.request, _ProjectRequest).project
    if not project and call.scope != "private":
        raise BadRecordError("`project` is missing")
    return project


def remove_sessions_of(call: MemberRequest, project: str) -> int:
    """Remove the member's sessions in a project, and return how many there were.

    They go a few at a time, so that other members' uploads need not wait long.
    """
    replica = call.backend.replica(call.space(call.scope))
    author = call.member.name
    names = replica.sessions_of(author, project)
    for start in range(0, len(names), _REMOVED_AT_ONCE):
        replica.remove(author, names[start : start + _REMOVED_AT_ONCE])
        call.changed(call.scope)
    return len(names)


def shared_by_caller(call: MemberRequest, scope: Scope) -> dict[str, bool]:
    """Return each project that the member shares in a scope, and whether its sessions go too."""
    return shared_projects(call.backend.accounts, call.space(scope), call.member)


OPERATIONS: dict[str, Operation] = {"share": _share, "unshare": _unshare}
