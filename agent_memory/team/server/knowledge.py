"""The server's `knowledge` operation, which replicates memories and anchors.

One call offers a machine's changes, and returns everyone's from its cursor on. Offering the same
changes twice has no further effect.
"""

from functools import lru_cache

from msgspec import Struct, field

from agent_memory.core.errors import UserError
from agent_memory.memory import tables
from agent_memory.store.knowledge import Sql
from agent_memory.team import anchor_copy, memory_copy, tombstones
from agent_memory.team.protocol import Json
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.cursors import Cursor, mark_of
from agent_memory.team.server.offers import Offer, OfferWriter
from agent_memory.team.server.shares import shared_by_caller
from pipeline.records import parse
from pipeline.redaction import Redactor

PAGE_ITEMS = 200
PAGE_CHARS = 1 << 20  # of memories' texts; the one that passes it is the last


class _Sender(Struct):
    """The field of a request that names the member whom the machine joined as."""

    member: str | None = field(default=None, name="as")


def _exchange(call: MemberRequest) -> Json:
    """Store a machine's offer, and return the next page of changes after its cursor."""
    cursor = Cursor.parse(call.request)
    # A machine that is run with someone else's key must not send its member's things as theirs.
    is_own_key = parse(call.request, _Sender).member in (None, "", call.member.name)
    conflicts: dict[str, str] = {}
    stale: list[str] = []
    with call.store(call.scope) as store:
        db = store.knowledge
        offer = Offer.parse(call.request, _redactor(*store.config.privacy.patterns))
        with db.reading() if offer.is_empty else db.writing() as sql:
            # Read within the write, so that nothing slips in behind an unshare.
            shared = shared_by_caller(call, call.scope)
            # If the store was restored, the machine starts again and its offer is not taken.
            is_valid = cursor.is_valid_in(sql)
            if is_valid and is_own_key and not offer.is_empty:
                authorship = Authorship(call.backend.accounts, call.member.name)
                stale = offer.stale_moves(sql, cursor.seq)
                writer = OfferWriter(db, sql, call.member.name, shared, authorship)
                conflicts = writer.write(offer.without_removals(stale))
            reply = _page(sql, cursor.seq if is_valid else 0)
    reply |= {"restarted": not is_valid, "conflicts": conflicts, "stale": stale}
    if offer.removals or offer.retractions:
        call.backend.scrub_knowledge(call.space(call.scope))
    reply |= {"member": call.member.name, "shared": sorted(shared)}
    if conflicts:
        message = "Some memories were changed or written elsewhere meanwhile. The rest is stored."
        raise UserError(message, "memory_conflict", **reply)
    return reply


@lru_cache(1)
def _redactor(*patterns: str) -> Redactor:
    return Redactor(patterns)


def _page(sql: Sql, seq: int) -> Json:
    """Return the current state of the things changed after `seq`, in order of their last change."""
    page: Json = {"memories": [], "anchors": [], "gone": [], "more": False}
    room = PAGE_CHARS
    for count, (id, last) in enumerate(_changed(sql, seq)):
        if count == PAGE_ITEMS or room < 0:
            page["more"] = True
            break
        seq = last
        if memory := tables.get(sql, id):
            copy = memory_copy.MemoryCopy.of(sql, memory)
            page["memories"].append(copy.as_json())
            room -= len(copy.version.text)
        elif anchor := anchor_copy.AnchorCopy.of(sql, id):
            page["anchors"].append(anchor.as_json())
        else:
            member, how = tombstones.get(sql, id) or (None, "withdrawn")
            retracted = memory_copy.retracted(sql, id)
            page["gone"].append({"id": id, "member": member, "how": how, "retracted": retracted})
    return page | {"after": seq, "mark": mark_of(sql, seq)}


def _changed(sql: Sql, seq: int) -> list[tuple[str, int]]:
    """Return the id and the last change of one more thing than a page holds."""
    select = """SELECT id, seq FROM knowledge_changes AS change WHERE seq > ? AND NOT EXISTS (
                    SELECT 1 FROM knowledge_changes WHERE id = change.id AND seq > change.seq)
                ORDER BY seq LIMIT ?"""
    return sql.rows(select, seq, PAGE_ITEMS + 1)


OPERATIONS: dict[str, Operation] = {"knowledge": _exchange}
