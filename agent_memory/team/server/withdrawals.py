"""The operations that remove a member's memories and anchors from a project on the server.

Both take the machine's cursor, and refuse if anything that would be removed has changed since, so
that the machine has every edit first.
"""

from msgspec import Struct

from agent_memory.core.errors import UserError
from agent_memory.memory import records, tables
from agent_memory.memory.model import Memory, Version
from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import STALE_CURSOR, Json
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.cursors import Cursor
from agent_memory.team.server.permissions import writing_without_share
from agent_memory.team.server.removals import Remover
from pipeline.records import parse

PAGE_MEMORIES = 200
PAGE_CHARS = 1 << 20  # of versions' texts; the memory that passes it is the last

_HAS_WRITTEN = """(owner = ?2 OR EXISTS (
    SELECT 1 FROM memory_versions AS written
    WHERE written.memory = memories.id AND written.author = ?2))"""


class _WithdrawRequest(Struct):
    """Names the project to withdraw from."""

    project: str


class _VersionsRequest(_WithdrawRequest):
    """Asks for the page of memories that follows an id."""

    after_id: str | None = None


def _versions_to_withdraw(call: MemberRequest) -> Json:
    """Return a page of the versions that a withdrawal would remove, in order of their memories."""
    request = parse(call.request, _VersionsRequest)
    project = request.project
    member = call.member.name
    where = f"project = ?1 AND {_HAS_WRITTEN} AND id > ?3 ORDER BY id"
    after_id = request.after_id or ""
    page: list[Json] = []
    room = PAGE_CHARS
    with call.store(call.scope) as store, store.knowledge.reading() as sql:
        _check_cursor(sql, call, project)
        for memory in tables.select(sql, where, project, member, after_id):
            if len(page) == PAGE_MEMORIES or room < 0:
                return {"memories": page, "more": True}
            versions = _versions_to_remove(sql, memory, member)
            page.append(records.to_record(memory, versions))
            room -= sum(len(each.text) for each in versions)
    return {"memories": page, "more": False}


def _withdraw(call: MemberRequest) -> Json:
    """Remove all that the caller has in a project, whether or not they still share it."""
    project = parse(call.request, _WithdrawRequest).project
    member = call.member.name
    with call.store(call.scope) as store:
        if not store.knowledge.exists():
            return {"memories": 0, "anchors": 0}
        with writing_without_share(store.knowledge) as sql:
            _check_cursor(sql, call, project)
            Authorship(call.backend.accounts, member).record_versions(
                (memory.id, version)
                for memory in tables.select(sql, "project = ? AND owner = ?", project, member)
                for version in tables.versions(sql, memory.id)
            )
            memories, anchors = Remover(sql, member).withdraw(project)
    call.backend.scrub_knowledge(call.space(call.scope))
    return {"memories": memories, "anchors": anchors}


def _versions_to_remove(sql: Sql, memory: Memory, member: str) -> list[Version]:
    """Return every version of the member's own memory, and only theirs of a teammate's."""
    return [
        each for each in tables.versions(sql, memory.id) if member in (memory.owner, each.author)
    ]


def _check_cursor(sql: Sql, call: MemberRequest, project: str) -> None:
    """Raise if anything that would be removed has changed since the request's cursor."""
    # Anyone's anchor counts, since the member's memories lose their attachments to it.
    changed = f"""SELECT 1 FROM knowledge_changes WHERE seq > ?3 AND id IN (
                      SELECT id FROM memories WHERE project = ?1 AND {_HAS_WRITTEN}
                      UNION SELECT id FROM anchors WHERE project = ?1) LIMIT 1"""
    cursor = Cursor.parse(call.request)
    if not cursor.is_valid_in(sql) or sql.rows(changed, project, call.member.name, cursor.seq):
        raise UserError(
            "The project has changes that this machine has not fetched, so nothing was removed.",
            STALE_CURSOR,
        )


OPERATIONS: dict[str, Operation] = {
    "versions_to_withdraw": _versions_to_withdraw,
    "withdraw_knowledge": _withdraw,
}
