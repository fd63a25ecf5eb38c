"""Forgets and redacts a member's own text in shared tasks. Anything else they name is ignored."""

import re

from msgspec import Struct

from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Sql
from agent_memory.team.protocol import Json
from agent_memory.team.server import task_feed
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.permissions import writing_without_share
from agent_memory.work import archive, tables
from agent_memory.work.actions import MAX_TEXT
from agent_memory.work.identity import member_identity, without_label
from agent_memory.work.model import Event
from agent_memory.work.records import NonEmpty
from pipeline.records import parse
from pipeline.text import digest

MAX_AT_ONCE = 1000
_MARKER = re.compile(r"\[REDACTED:[a-z0-9-]{1,32}\]")


class ForgetRequest(Struct):
    """Tasks to forget by id, and events as TASK/N."""

    ids: list[str]


class RedactedText(Struct):
    """A text after redaction. The old one is named by its digest, so no pattern has to be sent."""

    task: NonEmpty
    digest: NonEmpty
    text: NonEmpty


class RedactRequest(Struct):
    """Texts to replace with their redacted forms."""

    texts: list[RedactedText] | None = None


def forget(call: MemberRequest) -> Json:
    """Forget the named tasks that the member created, and the named events that are theirs."""
    ids = parse(call.request, ForgetRequest).ids
    _check_count(len(ids))
    member = call.member.name
    with call.store(call.scope) as store, writing_without_share(store.knowledge) as sql:
        own: set[str] = set()
        for task in {id.partition("/")[0] for id in ids}:
            own.update(f"{task}/{event.number}" for event in _events_by(sql, task, member))
            if task_feed.creator_of(sql, task) == member:
                own.add(task)
        archive.forget(sql, own.intersection(ids))
    call.backend.scrub_knowledge(call.space(call.scope))
    return {}


def redact(call: MemberRequest) -> Json:
    """Replace texts that the member wrote with their redacted forms, which can only lose parts."""
    texts = parse(call.request, RedactRequest).texts or []
    _check_count(len(texts))
    member = call.member.name
    by_digest = {each.digest: each.text for each in texts}

    def change(old: str) -> str:
        new = by_digest.get(str(digest(old)), old)
        return new[: max(len(old), MAX_TEXT)] if _is_redaction(old, new) else old

    with call.store(call.scope) as store, writing_without_share(store.knowledge) as sql:
        for id in {each.task for each in texts}:
            events = _events_by(sql, id, member)
            is_creator = task_feed.creator_of(sql, id) == member
            has_planned = is_creator or any(each.action == "update_plan" for each in events)
            archive.replace_text(sql, id, events, change, includes_plan=has_planned)
    call.backend.scrub_knowledge(call.space(call.scope))
    return {}


def _is_redaction(old: str, new: str) -> bool:
    """Return whether each marker in `new` stands for a part of `old`, and the rest is the same."""
    pieces = _MARKER.split(new)
    if len(pieces) == 1:
        return False
    first, *middle, last = pieces
    if not old.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        position = old.find(piece, position + 1)
        if position < 0:
            return False
        position += len(piece)
    return old.endswith(last) and position < len(old) - len(last)


def _events_by(sql: Sql, id: str, member: str) -> list[Event]:
    return [
        each
        for each in tables.events(sql, id)
        if without_label(each.identity) == member_identity(member)
    ]


def _check_count(count: int) -> None:
    if count > MAX_AT_ONCE:
        raise UserError(f"At most {MAX_AT_ONCE:,} are taken at once.", "too_large")
