"""Removes a member's memories and anchors from the server. Nobody removes another's."""

from agent_memory.code import tables as anchor_tables
from agent_memory.code.model import Anchor
from agent_memory.memory import archive, tables
from agent_memory.memory.model import Memory
from agent_memory.store import change_log
from agent_memory.store.change_log import Removal
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import drop_if_empty
from agent_memory.team import memory_copy, tombstones


class Remover:
    """Removes what one member wrote, within one transaction."""

    def __init__(self, sql: Sql, member: str) -> None:
        self._sql = sql
        self._member = member

    def withdraw(self, project: str) -> tuple[int, int]:
        """Remove all that the member has in a project. Return how many memories and anchors."""
        sql = self._sql
        member = self._member
        memories = tables.select(sql, "project = ?", project)
        for memory in memories:
            self._remove_memory(memory, "withdrawn")
        anchors = anchor_tables.select(sql, "project = ? AND owner = ?", project, member)
        for anchor in anchors:
            self._remove_anchor(anchor, "withdrawn")
        return sum(each.owner == member and not each.deleted for each in memories), len(anchors)

    def remove(self, id: str, how: Removal) -> None:
        """Remove a memory or an anchor. Of a teammate's, only the member's part is removed."""
        if memory := tables.get(self._sql, id):
            self._remove_memory(memory, how)
        for anchor in anchor_tables.by_ids(self._sql, [id]):
            self._remove_anchor(anchor, how)

    def retract(self, id: str, how: Removal, stamp: str | None = None) -> None:
        """Remove the member's versions of a memory, or only the one with this stamp."""
        sql = self._sql
        versions = tables.versions(sql, id)
        own = {v.stamp for v in versions if v.author == self._member and stamp in (None, v.stamp)}
        memory = tables.get(sql, id)
        if not (own and memory):
            return
        if kept := [each for each in versions if each.stamp not in own]:
            memory_copy.keep_only_versions(sql, memory, kept)
        else:  # its owner's machine sends what it was before
            self._erase(memory, "withdrawn")
        for each in own:
            tables.add_stamp(sql, id, each, "withdrawn" if how == "withdrawn" else "forgotten")

    def _remove_memory(self, memory: Memory, how: Removal) -> None:
        if memory.owner == self._member:
            self._erase(memory, how)
        else:
            self.retract(memory.id, how)

    def _erase(self, memory: Memory, how: Removal) -> None:
        sql = self._sql
        anchor_tables.erase(sql, memory.id)
        tables.erase(sql, memory.id)
        if memory.owner:
            tombstones.add(sql, memory.id, memory.owner, how)
        if how != "withdrawn":
            archive.mark_forgotten(sql, memory.id, text_digest=0)
        drop_if_empty(sql, memory.project)

    def _remove_anchor(self, anchor: Anchor, how: Removal) -> None:
        """Detach the member's memories from an anchor, and erase it if it is theirs.

        An anchor that another member's memory is attached to becomes that member's.
        """
        sql = self._sql
        targets = [each.target for each in anchor_tables.attachments(sql, [anchor.id])]
        owners = {id: memory.owner for id, memory in tables.by_ids(sql, targets).items()}
        for id, owner in owners.items():
            if owner == self._member:
                anchor_tables.detach(sql, [anchor.id], id)
        if anchor.owner != self._member:
            return
        if other_owners := sorted(
            each for each in owners.values() if each and each != self._member
        ):
            anchor_tables.set_owner(sql, anchor.id, other_owners[0])
            change_log.record_change(sql, anchor.id)
        else:
            anchor_tables.erase(sql, anchor.id)
            tombstones.add(sql, anchor.id, self._member, how)
            drop_if_empty(sql, anchor.project)
