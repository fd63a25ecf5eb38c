"""A member takes their own words out of shared tasks. Whatever else they name is passed over."""

import re

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Json
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.permissions import without_a_share
from agent_memory.work import archive, tables
from agent_memory.work.actions import MAX_TEXT
from agent_memory.work.identity import person_of, under
from agent_memory.work.model import Event
from agent_memory.work.snapshot import needed_text
from pipeline.errors import BadRecordError
from pipeline.text import digest
from sources.fields import objects_field

MAX_AT_ONCE = 1000
_MARKER = re.compile(r"\[REDACTED:[a-z0-9-]{1,32}\]")


def forget(call: MemberRequest) -> Json:
    ids = call.request.get("ids")
    if not (isinstance(ids, list) and all(isinstance(id, str) for id in ids)):
        raise BadRecordError("`ids` is not a list of strings")
    _check_count(len(ids))
    with call.store(call.scope) as store, without_a_share(store.knowledge) as sql:
        own = set[str]()
        for task in {id.partition("/")[0] for id in ids}:
            own |= {f"{task}/{each.number}" for each in _events_of(sql, task, call.member.name)}
            own |= {task} if _is_creator(sql, task, call.member.name) else set()
        archive.forget(sql, own.intersection(ids))
    call.backend.scrub_knowledge(call.space(call.scope))
    return {}


def redact(call: MemberRequest) -> Json:
    """Each text is named by its digest, and can only lose parts. No pattern has to be sent."""
    _check_count(len(texts := objects_field(call.request, "texts")))
    member, ids = call.member.name, {needed_text(each, "task") for each in texts}
    redacted = {needed_text(each, "digest"): needed_text(each, "text") for each in texts}

    def change(old: str) -> str:
        new = redacted.get(str(digest(old)), old)
        return new[: max(len(old), MAX_TEXT)] if _is_redaction(old, new) else old

    with call.store(call.scope) as store, without_a_share(store.knowledge) as sql:
        for id in ids:
            events = _events_of(sql, id, member)
            has_planned = any(each.action == "update_plan" for each in events)
            archive.reword(sql, id, events, change, has_planned or _is_creator(sql, id, member))
    call.backend.scrub_knowledge(call.space(call.scope))
    return {}


def _is_redaction(old: str, new: str) -> bool:
    """Whether each marker stands for a part of the old text, and the rest is the same."""
    first, *others = _MARKER.split(new)
    if not (others and old.startswith(first)):
        return False
    at = len(first)
    for piece in others[:-1]:
        if (at := old.find(piece, at + 1)) < 0:
            return False
        at += len(piece)
    return old.endswith(others[-1]) and at < len(old) - len(others[-1])


def _events_of(sql: Sql, id: str, member: str) -> list[Event]:
    return [each for each in tables.events(sql, id) if person_of(each.identity) == under(member)]


def _is_creator(sql: Sql, id: str, member: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM task_changes WHERE task = ? AND member = ?", id, member))


def _check_count(count: int) -> None:
    if count > MAX_AT_ONCE:
        raise UserError(f"At most {MAX_AT_ONCE:,} are taken at once.", "too_large")
