"""Which member sends which project, and to which space."""

from agent_memory.store.ids import new_id
from agent_memory.team.protocol import API_VERSION, Json, Scope
from agent_memory.team.server.backend import TEAM_SPACE
from agent_memory.team.server.batches import MAX_NAME_CHARS
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.permissions import shared_projects
from pipeline.errors import BadRecordError
from sources.fields import flag_field, text_field

_REMOVED_AT_ONCE = 50


def _hello(call: MemberRequest) -> Json:
    """Who the key's holder is, and the projects that they can reach."""
    select = """SELECT space, project, name, sessions, era FROM shares JOIN members ON id = member
                WHERE space IN (?, ?) ORDER BY project, name"""
    with call.backend.accounts.reading() as sql:
        rows = sql.rows(select, TEAM_SPACE, call.space("private"))
    shares = [
        {
            "scope": "team" if space == TEAM_SPACE else "private",
            "project": project,
            "member": member,
            "sessions": bool(sessions),
            "era": era,
        }
        for space, project, member, sessions, era in rows
    ]
    return {"version": API_VERSION, "member": call.member.name, "shares": shares}


def _share(call: MemberRequest) -> Json:
    project, has_sessions = _project(call), bool(flag_field(call.request, "sessions"))
    with call.backend.accounts.writing() as sql:
        [(era,)] = sql.rows(
            """INSERT INTO shares VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (space, project, member) DO UPDATE SET sessions = excluded.sessions,
               era = CASE WHEN excluded.sessions = 1 THEN shares.era ELSE excluded.era END
               RETURNING era""",
            *(call.space(call.scope), project, call.member.id, int(has_sessions), new_id("era")),
        )
    if not has_sessions:
        remove_sessions_of(call, project)
    return {"era": era}


def _unshare(call: MemberRequest) -> Json:
    """The share goes first, so that no session can arrive behind the removal."""
    project = _project(call)
    with call.backend.accounts.writing() as sql:
        delete = "DELETE FROM shares WHERE space = ? AND project = ? AND member = ?"
        sql.run(delete, call.space(call.scope), project, call.member.id)
    return {"sessions": remove_sessions_of(call, project)}


def _project(call: MemberRequest) -> str:
    project = text_field(call.request, "project")
    if project is None or not (project or call.scope == "private"):
        raise BadRecordError("`project` is missing")
    if len(project) > MAX_NAME_CHARS or "\0" in project:
        raise BadRecordError(f"`project` is not a name of at most {MAX_NAME_CHARS} characters")
    return project


def remove_sessions_of(call: MemberRequest, project: str) -> int:
    """The caller's, a few at a time so that others' uploads need not wait long."""
    replica, author = call.backend.replica(call.space(call.scope)), call.member.name
    names = replica.sessions_of(author, project)
    for start in range(0, len(names), _REMOVED_AT_ONCE):
        replica.remove(author, names[start : start + _REMOVED_AT_ONCE])
        call.changed(call.scope)
    return len(names)


def shared_by_caller(call: MemberRequest, scope: Scope) -> dict[str, bool]:
    """Each project, and whether its sessions are shared too."""
    return shared_projects(call.backend.accounts, call.space(scope), call.member)


OPERATIONS: dict[str, Operation] = {"hello": _hello, "share": _share, "unshare": _unshare}
