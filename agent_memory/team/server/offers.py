"""Validates the memories and anchors that a machine offers, and stores those that it may change."""

from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from agent_memory.code import tables as anchor_tables
from agent_memory.code.model import is_id
from agent_memory.memory import archive, tables
from agent_memory.memory.model import ID, Memory
from agent_memory.store.knowledge import Database, Sql
from agent_memory.team import anchor_copy, memory_copy, tombstones
from agent_memory.team.protocol import MAX_KNOWLEDGE_ITEMS, Json
from agent_memory.team.server.authorship import Authorship
from agent_memory.team.server.cursors import has_changed
from agent_memory.team.server.permissions import writing_without_share
from agent_memory.team.server.removals import Remover
from pipeline.clock import DAY, now
from pipeline.errors import BadRecordError
from pipeline.records import parse
from pipeline.redaction import Redactor

MAX_ROWS = 4000  # every other writer waits while they are stored
_BATCH_LIMIT = Meta(max_length=MAX_KNOWLEDGE_ITEMS)


class OfferedRemoval(Struct):
    """A memory or an anchor that the machine has forgotten, or moved to another project."""

    id: str
    how: Literal["moved", "forgotten"]


class OfferedRetraction(Struct):
    """A version of a memory that redaction has replaced on the machine."""

    id: str
    stamp: str | None = None


class _OfferFields(Struct):
    """The lists in a request. Each memory and anchor is then parsed as a copy."""

    memories: Annotated[list[Json], _BATCH_LIMIT] | None = None
    anchors: Annotated[list[Json], _BATCH_LIMIT] | None = None
    removals: Annotated[list[OfferedRemoval], _BATCH_LIMIT] | None = None
    retractions: Annotated[list[OfferedRetraction], _BATCH_LIMIT] | None = None


class _NewFlag(Struct):
    """The field that says the machine has never seen an offered thing on this server."""

    new: bool | None = None


class Offer(NamedTuple):
    """The changes that a machine sends in one call. Each copy comes with its `new` flag."""

    memories: list[tuple[memory_copy.MemoryCopy, bool]]
    anchors: list[tuple[anchor_copy.AnchorCopy, bool]]
    removals: list[OfferedRemoval]
    retractions: list[OfferedRetraction]

    @classmethod
    def parse(cls, request: Json, redactor: Redactor) -> "Offer":
        """Validate and redact a request's offer. Raises BadRecordError."""
        fields = parse(request, _OfferFields)
        offer = cls(
            memories=[
                (memory_copy.MemoryCopy.parse(record, redactor), _is_new(record))
                for record in fields.memories or ()
            ],
            anchors=[
                (anchor_copy.AnchorCopy.parse(record, redactor), _is_new(record))
                for record in fields.anchors or ()
            ],
            removals=fields.removals or [],
            retractions=fields.retractions or [],
        )
        ids = [each.id for each in offer.removals] + [each.id for each in offer.retractions]
        if not all(ID.fullmatch(id) or is_id(id) for id in ids):
            raise BadRecordError("`id` is not that of a memory or an anchor")
        if any(len(copy.stamps) > memory_copy.MAX_STAMPS for copy, _ in offer.memories):
            raise BadRecordError(f"a memory comes with at most {memory_copy.MAX_STAMPS} stamps")
        rows = sum(len(copy.stamps) + len(copy.version.links) for copy, _ in offer.memories)
        rows += sum(len(copy.times) + len(copy.anchor.locations) for copy, _ in offer.anchors)
        if rows > MAX_ROWS:
            raise BadRecordError(f"a batch has at most {MAX_ROWS:,} versions, links and places")
        # Nobody could undo it, since the later of an attachment and a detachment wins.
        if any(at > now() + DAY for copy, _ in offer.anchors for at in copy.times.values()):
            raise BadRecordError("an attachment is dated in the future")
        memory_copy.validate_labels(*(copy.anchor.project for copy, _ in offer.anchors))
        if len({copy.memory.id for copy, _ in offer.memories}) < len(offer.memories):
            raise BadRecordError("a memory is given twice")
        return offer

    @property
    def is_empty(self) -> bool:
        return not (self.memories or self.anchors or self.removals or self.retractions)

    def stale_moves(self, sql: Sql, seq: int) -> list[str]:
        """Return the memories that a machine moves away without having fetched their last edit."""
        moved = [removal.id for removal in self.removals if removal.how == "moved"]
        return [id for id in moved if tables.get(sql, id) and has_changed(sql, id, seq)]

    def without_removals(self, ids: Collection[str]) -> "Offer":
        return self._replace(removals=[each for each in self.removals if each.id not in ids])


class OfferWriter:
    """Stores an offer as the sender's work, unless `Authorship` knows of another author."""

    def __init__(
        self, db: Database, sql: Sql, member: str, shared: Collection[str], authorship: Authorship
    ) -> None:
        self._db = db
        self._sql = sql
        self._member = member
        self._shared = shared
        self._authorship = authorship

    def write(self, offer: Offer) -> dict[str, str]:
        """Store an offer. Return the ids of the memories in conflict, each with its rival's."""
        remover = Remover(self._sql, self._member)
        with writing_without_share(self._db):
            for removal in offer.removals:
                remover.remove(removal.id, removal.how)
        conflicts = self._write_memories(offer)
        for copy, is_new in offer.anchors:
            self._write_anchor(copy, is_new)
        with writing_without_share(self._db):
            for retraction in offer.retractions:
                # A stamp of None would mean every version.
                remover.retract(retraction.id, "forgotten", retraction.stamp or "")
        return conflicts

    def _write_memories(self, offer: Offer) -> dict[str, str]:
        """Store each memory that follows from the stored one, and return the conflicts."""
        sql = self._sql
        conflicts = {}
        accepted = []
        for copy, is_new in offer.memories:
            id = copy.memory.id
            stored = tables.get(sql, id)
            if not self._may_write(copy.memory, stored, is_new):
                continue
            if copy.version.stamp in tables.stamps(sql, id):  # it is here, or was retracted
                continue
            if not stored or tables.latest(sql, stored).stamp in copy.stamps:
                accepted.append(copy)
            else:
                conflicts[id] = id
        return conflicts | self._place(accepted)

    def _place(self, accepted: list[memory_copy.MemoryCopy]) -> dict[str, str]:
        """Store memories at their paths, and return those that another memory blocks.

        All leave their old paths before any takes a new one, so that names can be swapped.
        """
        sql = self._sql
        conflicts = {}
        before = {copy.memory.id: tables.get(sql, copy.memory.id) for copy in accepted}
        for stored in filter(None, before.values()):
            memory_copy.vacate_path(sql, stored)
        for copy in sorted(
            accepted, key=lambda each: not _keeps_path(each, before[each.memory.id])
        ):
            if other := memory_copy.blocking_memory(sql, copy.memory):
                conflicts[copy.memory.id] = other.id
            else:
                self._store(copy)
        for stored in filter(None, map(before.get, conflicts)):
            memory_copy.move(sql, stored, stored.project, stored.name)
        return conflicts

    def _store(self, copy: memory_copy.MemoryCopy) -> None:
        sql = self._sql
        id = copy.memory.id
        author = self._authorship.author_of(id, copy.version)
        version = copy.version._replace(author=author, at=min(copy.version.at, sql.now()))
        memory_copy.save(
            sql, copy._replace(memory=copy.memory._replace(owner=self._member), version=version)
        )
        for stamp in set(copy.stamps).difference(tables.stamps(sql, id)):
            tables.add_stamp(sql, id, stamp, "earlier")
        tombstones.clear(sql, id)

    def _write_anchor(self, copy: anchor_copy.AnchorCopy, is_new: bool) -> None:
        sql = self._sql
        anchor = copy.anchor
        stored = next(iter(anchor_tables.by_ids(sql, [anchor.id])), None)
        if anchor.project not in self._shared or (not stored and anchor.owner):
            return
        if stored:
            may_write = stored.project == anchor.project
        else:
            may_write = is_new or not self._removed_by(anchor.id)
        if may_write:
            attached = [each for each in copy.attached if not self._removed_by(each.target)]
            anchor = anchor._replace(owner=self._member)
            anchor_copy.merge(sql, copy._replace(anchor=anchor, attached=attached))
            tombstones.clear(sql, anchor.id)

    def _may_write(self, memory: Memory, stored: Memory | None, is_new: bool) -> bool:
        """Return whether the member may store this memory here."""
        if memory.project not in self._shared or archive.is_forgotten(self._sql, memory.id):
            return False
        if stored:
            return stored.project == memory.project
        # Only its owner brings back one that was withdrawn, and not from a stale copy.
        allowed = (None, self._member) if is_new else (None,)
        return not memory.owner and self._removed_by(memory.id) in allowed

    def _removed_by(self, id: str) -> str | None:
        """Return the member who removed a thing, if it was removed."""
        tombstone = tombstones.get(self._sql, id)
        return tombstone.member if tombstone else None


def _keeps_path(copy: memory_copy.MemoryCopy, stored: Memory | None) -> bool:
    return bool(stored and not stored.deleted and stored.path == copy.memory.path)


def _is_new(record: Json) -> bool:
    return bool(parse(record, _NewFlag).new)
