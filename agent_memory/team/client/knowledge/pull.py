"""Applies the server's copies of memories and anchors to this machine's store."""

from collections.abc import Mapping

from agent_memory.code import tables as anchor_tables
from agent_memory.memory import archive, tables, waiting
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import gains_remote
from agent_memory.team import anchor_copy, memory_copy
from agent_memory.team.client.knowledge import conflicts, duplicates, kept_versions, removal, state
from agent_memory.team.client.knowledge.push import may_send
from agent_memory.team.client.knowledge.reference_filter import ReferenceFilter
from agent_memory.team.memory_copy import MemoryCopy
from agent_memory.team.protocol import Json, Scope


def without_name(record: Json, member: str) -> Json:
    """Return a record in which the member, as its owner or a version's author, has become None."""
    own = record | {key: None for key in ("owner", "author") if record.get(key) == member}
    if "versions" in record:
        own["versions"] = [without_name(each, member) for each in record["versions"]]
    return own


class Receiver:
    """Applies one space's changes, within one transaction.

    The copies that it is given have been through `without_name`.
    """

    def __init__(self, sql: Sql, scope: Scope, reference_filter: ReferenceFilter) -> None:
        self._sql = sql
        self._scope = scope
        self._filter = reference_filter
        self.has_erased = False  # whether any text was erased, so that the file needs a scrub

    def apply_memory(self, theirs: MemoryCopy) -> None:
        """Store the server's copy of a memory, or make it wait if it is in conflict."""
        sql = self._sql
        id = theirs.memory.id
        project = theirs.memory.project
        entry = state.get(sql, id)
        stored = tables.get(sql, id)
        if entry and entry.removal:
            if entry.removal == "moved":  # the server's copy is about to go, with this edit
                kept_versions.keep(sql, theirs.memory, [theirs.version])
            return
        if archive.is_forgotten(sql, id):
            # A server that was restored from a backup has it again, and must be told again.
            if not (theirs.memory.owner and theirs.version.author):
                state.save(sql, state.CopyState(id, self._scope, project, removal="forgotten"))
            return
        withdrawn = None if entry else conflicts.waiting_copy(sql, id)
        waiting.remove(sql, id)
        if withdrawn and withdrawn.version.stamp != theirs.version.stamp:
            kept_versions.keep(sql, withdrawn.memory, [withdrawn.version])  # no server has it
            stored = tables.get(sql, id)
        if stored:
            if not (entry and gains_remote(stored.project, project)):
                theirs = theirs._replace(memory=theirs.memory._replace(project=stored.project))
            is_ahead = self._update(stored, theirs)
            self._drop_retracted(theirs)
        elif theirs.memory.deleted:
            state.drop(sql, id)
            return
        else:
            is_ahead = False
            self._place(theirs)
        state.confirm(sql, id, self._scope, project, is_ahead)

    def apply_withdrawn(self, copy: MemoryCopy) -> None:
        """Store a memory that left the server while it waited for its path, once that is free."""
        sql = self._sql
        if not (tables.get(sql, copy.memory.id) or memory_copy.blocking_memory(sql, copy.memory)):
            waiting.remove(sql, copy.memory.id)
            memory_copy.save(sql, copy)

    def apply_anchor(self, theirs: anchor_copy.AnchorCopy, was_offered: bool) -> None:
        """Merge the server's copy of an anchor. `was_offered` is true if this call sent ours."""
        sql = self._sql
        id = theirs.anchor.id
        project = theirs.anchor.project
        entry = state.get(sql, id)
        stored = anchor_copy.AnchorCopy.of(sql, id)
        if (entry and entry.removal) or (stored and stored.anchor.project != project and not entry):
            return
        if stored and gains_remote(stored.anchor.project, project):
            anchor_copy.move(sql, id, project)
        pinned = {m.id for m in tables.by_ids(sql, theirs.detached).values() if m.pinned}
        detached = {target: at for target, at in theirs.detached.items() if target not in pinned}
        attached = [each for each in theirs.attached if not archive.is_forgotten(sql, each.target)]
        anchor_copy.merge(sql, theirs._replace(attached=attached, detached=detached))
        if not theirs.anchor.owner:
            anchor_tables.set_owner(sql, id, None)
        was_just_sent = was_offered and entry and not entry.unsent
        is_ahead = (
            stored and not was_just_sent and self._filter.filter_anchor(sql, stored).adds_to(theirs)
        )
        state.confirm(sql, id, self._scope, project, bool(is_ahead))

    def apply_removal(
        self, id: str, how: str, is_by_me: bool, retracted: Mapping[str, str]
    ) -> None:
        """Remove the local copy of something that the server no longer has."""
        entry = state.get(self._sql, id)
        is_copy = entry and entry.scope == self._scope and not entry.removal
        # A machine that had left, or has it from an import, has no record of a copy.
        if is_copy or (not entry and is_by_me and how == "forgotten" and tables.get(self._sql, id)):
            removal.drop(self._sql, id, how, is_by_me)
            removal.drop_teammates_versions(self._sql, id, retracted)
            self.has_erased = True

    def _update(self, stored: Memory, theirs: MemoryCopy) -> bool:
        """Update a stored memory, and return whether it has a change that the server lacks."""
        sql = self._sql
        ours = MemoryCopy.of(sql, stored)
        if ours.version.stamp == theirs.version.stamp:
            if stored.path != theirs.memory.path and not stored.pinned:
                memory_copy.move(sql, stored, theirs.memory.project, theirs.memory.name)
            return False
        is_known = ours.version.stamp in theirs.stamps
        if not is_known and may_send(stored) and theirs.version.stamp in ours.stamps:
            return True
        # Links that never left this machine are not for others to drop.
        withheld = [to for to in ours.version.links if not self._filter.allows(sql, to)]
        links = tuple(dict.fromkeys([*theirs.version.links, *withheld]))
        theirs = theirs._replace(version=theirs.version._replace(links=links))
        if stored.pinned and theirs.has_same_content(ours):
            tables.append(sql, stored, ours.version._replace(stamp=theirs.version.stamp))
        elif stored.pinned or not (is_known or stored.author or theirs.has_same_content(ours)):
            conflicts.add(sql, theirs, stored.id)
            return True
        else:
            self._place(theirs)
        return False

    def _place(self, theirs: MemoryCopy) -> None:
        """Store a copy at its path, or make it wait if a local memory has to stay there."""
        sql = self._sql
        while other := memory_copy.blocking_memory(sql, theirs.memory):
            entry = state.get(sql, other.id)
            is_up_to_date = entry == state.CopyState(
                other.id, self._scope, other.project, confirmed=1, unsent=0
            )
            if is_up_to_date and not other.pinned and not other.name.startswith(other.id):
                # The server has it elsewhere, and a later change will say where.
                memory_copy.vacate_path(sql, other)
            elif not (entry and entry.confirmed) and duplicates.are_duplicates(sql, other, theirs):
                duplicates.hide(sql, other, theirs.memory.id)
            else:
                conflicts.add(sql, theirs, other.id)
                return
        memory_copy.save(sql, theirs)

    def _drop_retracted(self, theirs: MemoryCopy) -> None:
        """Remove retracted versions from the history, but not those one withdrew oneself."""
        memory = tables.get(self._sql, theirs.memory.id)
        if not (theirs.retracted and memory):
            return
        *earlier, last = tables.versions(self._sql, memory.id)
        fates = theirs.retracted
        kept = [
            v
            for v in earlier
            if v.stamp not in fates or (fates[v.stamp] == "withdrawn" and not v.author)
        ]
        if kept != earlier:
            tables.rewrite(self._sql, memory, [*kept, last])
            self.has_erased = True
