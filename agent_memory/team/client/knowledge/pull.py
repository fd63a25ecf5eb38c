"""What the server's copy of a memory or an anchor does to this machine's."""

from collections.abc import Mapping

from agent_memory.memory import archive, tables
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import gains_remote
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import conflicts, duplicates, removal, state, versions
from agent_memory.team.client.knowledge.boundary import Boundary
from agent_memory.team.client.knowledge.push import may_offer
from agent_memory.team.memory_copy import MemoryCopy
from agent_memory.team.protocol import Json, Scope


def without_name(record: Json, member: str) -> Json:
    """Return a record in which the member, as its owner or a version's author, has become None."""
    own = record | {key: None for key in ("owner", "author") if record.get(key) == member}
    if "versions" in record:
        own["versions"] = [without_name(each, member) for each in record["versions"]]
    return own


class Receiver:
    """Within one write. In the copies that it is given, one's own name has become None."""

    def __init__(self, sql: Sql, scope: Scope, boundary: Boundary) -> None:
        self._sql, self._scope, self._boundary = sql, scope, boundary
        self.has_erased = False

    def memory(self, theirs: MemoryCopy) -> None:
        sql, id, project = self._sql, theirs.memory.id, theirs.memory.project
        entry, held = state.entry(sql, id), tables.get(sql, id)
        if entry and entry.removal:
            if entry.removal == "moved":  # the server's copy is about to go, with this edit
                versions.keep(sql, theirs.memory, [theirs.version])
            return
        if archive.is_forgotten(sql, id):
            if not (theirs.memory.owner and theirs.version.author):  # back, on a restored server
                state.save(sql, state.Entry(id, self._scope, project, removal="forgotten"))
            return
        withdrawn = None if entry else conflicts.waiting_copy(sql, id)
        conflicts.release(sql, id)
        if withdrawn and withdrawn.version.stamp != theirs.version.stamp:
            versions.keep(sql, withdrawn.memory, [withdrawn.version])  # no server has it
            held = tables.get(sql, id)
        if held:
            if not (entry and gains_remote(held.project, project)):
                theirs = theirs._replace(memory=theirs.memory._replace(project=held.project))
            is_ahead = self._update(held, theirs)
            self._drop_retracted(theirs)
        elif theirs.memory.deleted:
            state.drop(sql, id)
            return
        else:
            is_ahead = False
            self._place(theirs)
        state.confirm(sql, id, self._scope, project, is_ahead)

    def withdrawn(self, waiting: MemoryCopy) -> None:
        """Store a memory that left the server while it waited for its path, once that is free."""
        sql = self._sql
        if not (tables.get(sql, waiting.memory.id) or memory_copy.obstacle(sql, waiting.memory)):
            conflicts.release(sql, waiting.memory.id)
            memory_copy.take(sql, waiting)

    def anchor(self, theirs: anchor_copies.AnchorCopy, was_offered: bool) -> None:
        sql, id, project = self._sql, theirs.anchor.id, theirs.anchor.project
        entry, held = state.entry(sql, id), anchor_copies.AnchorCopy.of(sql, id)
        if (entry and entry.removal) or (held and held.anchor.project != project and not entry):
            return
        if held and gains_remote(held.anchor.project, project):
            anchor_copies.move(sql, id, project)
        pinned = {m.id for m in tables.by_ids(sql, theirs.detached).values() if m.pinned}
        detached = {target: at for target, at in theirs.detached.items() if target not in pinned}
        attached = [each for each in theirs.attached if not archive.is_forgotten(sql, each.target)]
        anchor_copies.merge(sql, theirs._replace(attached=attached, detached=detached))
        if not theirs.anchor.owner:
            sql.run("UPDATE anchors SET owner = NULL WHERE id = ?", id)
        is_told = was_offered and entry and not entry.unsent
        is_ahead = held and not is_told and self._boundary.anchor(sql, held).adds_to(theirs)
        state.confirm(sql, id, self._scope, project, bool(is_ahead))

    def gone(self, id: str, how: str, is_by_me: bool, retracted: Mapping[str, str]) -> None:
        entry = state.entry(self._sql, id)
        is_copy = entry and entry.scope == self._scope and not entry.removal
        # A machine that had left, or has it from an import, has no record of a copy.
        if is_copy or (not entry and is_by_me and how == "forgotten" and tables.get(self._sql, id)):
            removal.drop(self._sql, id, how, is_by_me)
            removal.drop_teammates_versions(self._sql, id, retracted)
            self.has_erased = True

    def _update(self, held: Memory, theirs: MemoryCopy) -> bool:
        """Returns whether this machine has something that the server lacks."""
        sql, ours = self._sql, MemoryCopy.of(self._sql, held)
        if ours.version.stamp == theirs.version.stamp:
            if held.path != theirs.memory.path and not held.pinned:
                memory_copy.move(sql, held, theirs.memory.project, theirs.memory.name)
            return False
        is_known = ours.version.stamp in theirs.stamps
        if not is_known and may_offer(held) and theirs.version.stamp in ours.stamps:
            return True
        # Links that never left this machine are not for others to drop.
        withheld = [to for to in ours.version.links if not self._boundary.lets_through(sql, to)]
        links = tuple(dict.fromkeys([*theirs.version.links, *withheld]))
        theirs = theirs._replace(version=theirs.version._replace(links=links))
        if held.pinned and theirs.says_the_same(ours):
            tables.append(sql, held, ours.version._replace(stamp=theirs.version.stamp))
        elif held.pinned or not (is_known or held.author or theirs.says_the_same(ours)):
            conflicts.hold(sql, theirs, held.id)
            return True
        else:
            self._place(theirs)
        return False

    def _place(self, theirs: MemoryCopy) -> None:
        sql = self._sql
        while other := memory_copy.obstacle(sql, theirs.memory):
            entry = state.entry(sql, other.id)
            is_in_step = entry == state.Entry(other.id, self._scope, other.project, 1, 0)
            if is_in_step and not other.pinned and not other.name.startswith(other.id):
                memory_copy.set_aside(sql, other)  # the server has it elsewhere, and will say where
            elif not (entry and entry.confirmed) and duplicates.are_twins(sql, other, theirs):
                duplicates.give_way(sql, other, theirs.memory.id)
            else:
                conflicts.hold(sql, theirs, other.id)
                return
        memory_copy.take(sql, theirs)

    def _drop_retracted(self, theirs: MemoryCopy) -> None:
        """From the history. What one has withdrawn oneself stays here."""
        if not (theirs.retracted and (memory := tables.get(self._sql, theirs.memory.id))):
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
