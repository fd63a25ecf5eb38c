"""Memories and anchors, to and from members' machines.

One call offers a machine's changes and returns everyone's, from its cursor on. Offering the same
twice changes nothing.
"""

from functools import lru_cache

from agent_memory.code import copies as anchor_copies
from agent_memory.errors import UserError
from agent_memory.knowledge.database import Sql
from agent_memory.memory import copies, store
from agent_memory.server.team.calls import Call, Operation
from agent_memory.server.team.offers import Intake, Offer
from agent_memory.server.team.permissions import without_a_share
from agent_memory.server.team.removals import Remover
from agent_memory.server.team.shares import shared_by_caller
from agent_memory.team.protocol import Json
from pipeline.redaction import Redactor
from sources.fields import BadRecordError, text_field

PAGE_ITEMS = 200
PAGE_CHARS = 1 << 20  # of memories' texts; the one that passes it is the last


def _exchange(call: Call) -> Json:
    (seq, mark), conflicts = _cursor(call.request), dict[str, str]()
    # A machine that is run with someone else's key must not send its member's things as theirs.
    is_as_expected = text_field(call.request, "as") in (None, "", call.member.name)
    with call.library(call.scope) as library:
        db, offer = (
            library.knowledge,
            Offer.parse(call.request, _redactor(*library.config.privacy.patterns)),
        )
        with db.writing() if any(offer) else db.reading() as sql:
            # Within the write, so that nothing slips in behind an unshare.
            shared = shared_by_caller(call, call.scope)
            if not (is_followed := _mark_of(sql, seq) == mark):
                seq = 0  # the store was restored, or is another: nothing can be assumed of it
            elif any(offer) and is_as_expected:
                conflicts = Intake(db, sql, call.member.name, shared).take(offer)
            reply = _page(sql, seq) | {"restarted": not is_followed, "conflicts": conflicts}
    if offer.removals or offer.retractions:
        call.backend.scrub_knowledge(call.space(call.scope))
    reply |= {"member": call.member.name, "shared": sorted(shared)}
    if conflicts:
        said = "Some memories were changed or written elsewhere meanwhile. The rest is stored."
        raise UserError(said, "memory_conflict", **reply)
    return reply


def withdraw(call: Call) -> Json:
    """All of the caller's in a project, whether or not they still share it."""
    if (project := text_field(call.request, "project")) is None:
        raise BadRecordError("`project` is missing")
    with call.library(call.scope) as library:
        if not library.knowledge.exists():
            return {"memories": 0, "anchors": 0}
        with without_a_share(library.knowledge) as sql:
            memories, anchors = Remover(sql, call.member.name).withdraw(project)
    call.backend.scrub_knowledge(call.space(call.scope))
    return {"memories": memories, "anchors": anchors}


@lru_cache(1)
def _redactor(*patterns: str) -> Redactor:
    return Redactor(patterns)


def _cursor(request: Json) -> tuple[int, str]:
    seq = request.get("after", 0)
    if type(seq) is not int or not 0 <= seq < 2**63:
        raise BadRecordError("`after` is not the number of a change")
    return seq, text_field(request, "mark") or ""


def _mark_of(sql: Sql, seq: int) -> str | None:
    found = sql.rows("SELECT mark FROM knowledge_changes WHERE seq = ?", seq)
    return found[0][0] if found else None if seq else ""


def _page(sql: Sql, seq: int) -> Json:
    """Each thing as it is now, in the order of their last changes."""
    page: Json = {"memories": [], "anchors": [], "gone": [], "more": False}
    room = PAGE_CHARS
    for count, (id, last) in enumerate(_changed(sql, seq)):
        if count == PAGE_ITEMS or room < 0:
            page["more"] = True
            break
        seq = last
        if memory := store.get(sql, id):
            page["memories"].append((copy := copies.Copy.of(sql, memory)).as_json())
            room -= len(copy.version.text)
        elif anchor := anchor_copies.Copy.of(sql, id):
            page["anchors"].append(anchor.as_json())
        else:
            removals = sql.rows("SELECT member, how FROM knowledge_removals WHERE id = ?", id)
            member, how = removals[0] if removals else (None, "withdrawn")
            page["gone"].append({"id": id, "member": member, "how": how})
    return page | {"after": seq, "mark": _mark_of(sql, seq)}


def _changed(sql: Sql, seq: int) -> list[tuple[str, int]]:
    select = """SELECT id, seq FROM knowledge_changes AS change WHERE seq > ? AND NOT EXISTS (
                    SELECT 1 FROM knowledge_changes WHERE id = change.id AND seq > change.seq)
                ORDER BY seq LIMIT ?"""
    return sql.rows(select, seq, PAGE_ITEMS + 1)


OPERATIONS: dict[str, Operation] = {"knowledge": _exchange, "withdraw_knowledge": withdraw}
