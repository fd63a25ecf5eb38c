"""What a machine offers of its memories and anchors, and what the server takes of it."""

from collections.abc import Collection
from typing import NamedTuple

from agent_memory.code import tables as anchor_store
from agent_memory.code.model import is_id
from agent_memory.memory import archive, tables
from agent_memory.memory.model import ID, Memory
from agent_memory.store.change_log import Removal
from agent_memory.store.knowledge import Database, Sql
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.protocol import MAX_KNOWLEDGE_ITEMS, Json
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.cursors import has_changed
from agent_memory.team.server.permissions import without_a_share
from agent_memory.team.server.removals import Remover
from pipeline.clock import DAY, now
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from sources.fields import choice_field, flag_field, objects_field, text_field

MAX_ROWS = 4000  # every other writer waits while they are stored


class Offer(NamedTuple):
    memories: list[
        tuple[memory_copy.MemoryCopy, bool]
    ]  # and whether the machine takes it to be new here
    anchors: list[tuple[anchor_copies.AnchorCopy, bool]]
    removals: list[tuple[str, Removal]]
    retractions: list[tuple[str, str]]  # a memory's id, and the stamp of a version

    @classmethod
    def parse(cls, request: Json, redactor: Redactor) -> "Offer":
        memories, anchors, removals, retractions = lists = [
            objects_field(request, name) for name in cls._fields
        ]
        if any(len(each) > MAX_KNOWLEDGE_ITEMS for each in lists):
            raise BadRecordError(f"a batch has at most {MAX_KNOWLEDGE_ITEMS} things of a kind")
        offer = cls(
            [(memory_copy.MemoryCopy.parse(each, redactor), _is_new(each)) for each in memories],
            [(anchor_copies.AnchorCopy.parse(each, redactor), _is_new(each)) for each in anchors],
            [(_id(each), choice_field(each, "how", ("moved", "forgotten"))) for each in removals],
            [(_id(each), text_field(each, "stamp") or "") for each in retractions],
        )
        if any(len(copy.stamps) > memory_copy.MAX_STAMPS for copy, _ in offer.memories):
            raise BadRecordError(f"a memory comes with at most {memory_copy.MAX_STAMPS} stamps")
        rows = sum(len(copy.stamps) + len(copy.version.links) for copy, _ in offer.memories)
        rows += sum(len(copy.times) + len(copy.anchor.sightings) for copy, _ in offer.anchors)
        if rows > MAX_ROWS:
            raise BadRecordError(f"a batch has at most {MAX_ROWS:,} versions, links and places")
        # Or nobody could undo it, since the later of an attachment and a detachment stands.
        if any(at > now() + DAY for copy, _ in offer.anchors for at in copy.times.values()):
            raise BadRecordError("an attachment is dated in the future")
        memory_copy.check_labels(*(copy.anchor.project for copy, _ in offer.anchors))
        if len({copy.memory.id for copy, _ in offer.memories}) < len(memories):
            raise BadRecordError("a memory is given twice")
        return offer

    def stale_moves(self, sql: Sql, seq: int) -> list[str]:
        """Return the memories that a machine moves away without having fetched their last edit."""
        moved = (id for id, how in self.removals if how == "moved" and tables.get(sql, id))
        return [id for id in moved if has_changed(sql, id, seq)]

    def without_removals(self, ids: Collection[str]) -> "Offer":
        return self._replace(removals=[each for each in self.removals if each[0] not in ids])


class Intake:
    """Stores an offer, as written by the member who sent it unless `Authorship` knows better."""

    def __init__(
        self, db: Database, sql: Sql, member: str, shared: Collection[str], authorship: Authorship
    ) -> None:
        self._db, self._authorship = db, authorship
        self._sql, self._member, self._shared = sql, member, shared

    def take(self, offer: Offer) -> dict[str, str]:
        """Returns the memories in conflict, each with the id of the one that stands against it."""
        remover = Remover(self._sql, self._member)
        with without_a_share(self._db):
            for id, how in offer.removals:
                remover.remove(id, how)
        conflicts = self._take_memories(offer)
        for copy, is_new in offer.anchors:
            self._take_anchor(copy, is_new)
        with without_a_share(self._db):
            for id, stamp in offer.retractions:
                remover.retract(id, "forgotten", stamp)
        return conflicts

    def _take_memories(self, offer: Offer) -> dict[str, str]:
        sql, conflicts, taken = self._sql, {}, []
        for copy, is_new in offer.memories:
            held = tables.get(sql, id := copy.memory.id)
            if not self._may_write(copy.memory, held, is_new):
                continue
            if copy.version.stamp in tables.stamps(sql, id):  # it is here, or was taken back
                continue
            if not held or tables.latest(sql, held).stamp in copy.stamps:
                taken.append(copy)
            else:
                conflicts[id] = id
        return conflicts | self._place(taken)

    def _place(self, taken: list[memory_copy.MemoryCopy]) -> dict[str, str]:
        """Those that leave a path do so before any comes to it, so names can be swapped."""
        sql, conflicts = self._sql, {}
        before = {copy.memory.id: tables.get(sql, copy.memory.id) for copy in taken}
        for held in filter(None, before.values()):
            memory_copy.set_aside(sql, held)
        for copy in sorted(taken, key=lambda each: not _stays(each, before[each.memory.id])):
            if other := memory_copy.obstacle(sql, copy.memory):
                conflicts[copy.memory.id] = other.id
            else:
                self._store(copy)
        for held in filter(None, map(before.get, conflicts)):
            memory_copy.move(sql, held, held.project, held.name)
        return conflicts

    def _store(self, copy: memory_copy.MemoryCopy) -> None:
        sql, id = self._sql, copy.memory.id
        author = self._authorship.author_of(id, copy.version)
        version = copy.version._replace(author=author, at=min(copy.version.at, sql.now()))
        memory_copy.take(
            sql, copy._replace(memory=copy.memory._replace(owner=self._member), version=version)
        )
        for stamp in set(copy.stamps).difference(tables.stamps(sql, id)):
            tables.add_stamp(sql, id, stamp, "earlier")
        sql.run("DELETE FROM knowledge_removals WHERE id = ?", id)

    def _take_anchor(self, copy: anchor_copies.AnchorCopy, is_new: bool) -> None:
        sql, anchor = self._sql, copy.anchor
        held = next(iter(anchor_store.by_ids(sql, [anchor.id])), None)
        if anchor.project not in self._shared or (not held and anchor.owner):
            return
        if held.project == anchor.project if held else is_new or not self._removed_by(anchor.id):
            attached = [each for each in copy.attached if not self._removed_by(each.target)]
            anchor = anchor._replace(owner=self._member)
            anchor_copies.merge(sql, copy._replace(anchor=anchor, attached=attached))
            sql.run("DELETE FROM knowledge_removals WHERE id = ?", anchor.id)

    def _may_write(self, memory: Memory, held: Memory | None, is_new: bool) -> bool:
        if memory.project not in self._shared or archive.is_forgotten(self._sql, memory.id):
            return False
        if held:
            return held.project == memory.project
        # Only its owner brings back one that was withdrawn, and not from a stale copy.
        allowed = (None, self._member) if is_new else (None,)
        return not memory.owner and self._removed_by(memory.id) in allowed

    def _removed_by(self, id: str) -> str | None:
        found = self._sql.rows("SELECT member FROM knowledge_removals WHERE id = ?", id)
        return str(found[0][0]) if found else None


def _stays(copy: memory_copy.MemoryCopy, held: Memory | None) -> bool:
    return bool(held and not held.deleted and held.path == copy.memory.path)


def _is_new(record: Json) -> bool:
    return bool(flag_field(record, "new"))


def _id(record: Json) -> str:
    if not (ID.fullmatch(id := text_field(record, "id") or "") or is_id(id)):
        raise BadRecordError("`id` is not that of a memory or an anchor")
    return id
