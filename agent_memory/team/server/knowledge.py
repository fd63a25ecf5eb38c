"""Memories and anchors, to and from members' machines.

One call offers a machine's changes and returns everyone's, from its cursor on. Offering the same
twice changes nothing.
"""

from functools import lru_cache

from agent_memory.core.errors import UserError
from agent_memory.memory import tables
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.protocol import Json
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.cursors import Cursor, mark_of
from agent_memory.team.server.offers import Intake, Offer
from agent_memory.team.server.shares import shared_by_caller
from pipeline.redaction import Redactor
from sources.fields import text_field

PAGE_ITEMS = 200
PAGE_CHARS = 1 << 20  # of memories' texts; the one that passes it is the last


def _exchange(call: MemberRequest) -> Json:
    cursor, conflicts, stale = Cursor.parse(call.request), dict[str, str](), list[str]()
    # A machine that is run with someone else's key must not send its member's things as theirs.
    is_as_expected = text_field(call.request, "as") in (None, "", call.member.name)
    with call.store(call.scope) as store:
        db, offer = (
            store.knowledge,
            Offer.parse(call.request, _redactor(*store.config.privacy.patterns)),
        )
        with db.writing() if any(offer) else db.reading() as sql:
            # Within the write, so that nothing slips in behind an unshare.
            shared = shared_by_caller(call, call.scope)
            is_followed = cursor.is_of(sql)  # or the store was restored, and nothing is assumed
            if is_followed and any(offer) and is_as_expected:
                authorship = Authorship(call.backend.accounts, call.member.name)
                stale = offer.stale_moves(sql, cursor.seq)
                intake = Intake(db, sql, call.member.name, shared, authorship)
                conflicts = intake.take(offer.without_removals(stale))
            reply = _page(sql, cursor.seq if is_followed else 0)
    reply |= {"restarted": not is_followed, "conflicts": conflicts, "stale": stale}
    if offer.removals or offer.retractions:
        call.backend.scrub_knowledge(call.space(call.scope))
    reply |= {"member": call.member.name, "shared": sorted(shared)}
    if conflicts:
        said = "Some memories were changed or written elsewhere meanwhile. The rest is stored."
        raise UserError(said, "memory_conflict", **reply)
    return reply


@lru_cache(1)
def _redactor(*patterns: str) -> Redactor:
    return Redactor(patterns)


def _page(sql: Sql, seq: int) -> Json:
    """Each thing as it is now, in the order of their last changes."""
    page: Json = {"memories": [], "anchors": [], "gone": [], "more": False}
    room = PAGE_CHARS
    for count, (id, last) in enumerate(_changed(sql, seq)):
        if count == PAGE_ITEMS or room < 0:
            page["more"] = True
            break
        seq = last
        if memory := tables.get(sql, id):
            page["memories"].append((copy := memory_copy.MemoryCopy.of(sql, memory)).as_json())
            room -= len(copy.version.text)
        elif anchor := anchor_copies.AnchorCopy.of(sql, id):
            page["anchors"].append(anchor.as_json())
        else:
            removals = sql.rows("SELECT member, how FROM knowledge_removals WHERE id = ?", id)
            member, how = removals[0] if removals else (None, "withdrawn")
            retracted = memory_copy.retracted(sql, id)
            page["gone"].append({"id": id, "member": member, "how": how, "retracted": retracted})
    return page | {"after": seq, "mark": mark_of(sql, seq)}


def _changed(sql: Sql, seq: int) -> list[tuple[str, int]]:
    select = """SELECT id, seq FROM knowledge_changes AS change WHERE seq > ? AND NOT EXISTS (
                    SELECT 1 FROM knowledge_changes WHERE id = change.id AND seq > change.seq)
                ORDER BY seq LIMIT ?"""
    return sql.rows(select, seq, PAGE_ITEMS + 1)


OPERATIONS: dict[str, Operation] = {"knowledge": _exchange}
