"""Taking a member's memories and anchors off the server. Nobody removes another's."""

from agent_memory.code import tables as anchor_store
from agent_memory.code.model import Anchor
from agent_memory.memory import tables
from agent_memory.memory.model import Memory
from agent_memory.store import change_log
from agent_memory.store.change_log import Removal
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import drop_if_empty
from agent_memory.team import memory_copy


class Remover:
    def __init__(self, sql: Sql, member: str) -> None:
        self._sql, self._member = sql, member

    def withdraw(self, project: str) -> tuple[int, int]:
        """Returns how many memories and anchors went."""
        sql, member = self._sql, self._member
        memories = tables.select(sql, "project = ?", project)
        for memory in memories:
            self._remove_memory(memory, "withdrawn")
        anchors = anchor_store.select(sql, "project = ? AND owner = ?", project, member)
        for anchor in anchors:
            self._remove_anchor(anchor, "withdrawn")
        return sum(each.owner == member and not each.deleted for each in memories), len(anchors)

    def remove(self, id: str, how: Removal) -> None:
        if memory := tables.get(self._sql, id):
            self._remove_memory(memory, how)
        for anchor in anchor_store.by_ids(self._sql, [id]):
            self._remove_anchor(anchor, how)

    def retract(self, id: str, how: Removal, stamp: str | None = None) -> None:
        """The member's own versions of a memory, or one of them."""
        sql, versions = self._sql, tables.versions(self._sql, id)
        own = {v.stamp for v in versions if v.author == self._member and stamp in (None, v.stamp)}
        if not (own and (memory := tables.get(sql, id))):
            return
        if kept := [each for each in versions if each.stamp not in own]:
            memory_copy.keep_only(sql, memory, kept)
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
        anchor_store.erase(sql, memory.id)
        tables.erase(sql, memory.id)
        change_log.note_removal(sql, memory.id, how, memory.owner)
        if how != "withdrawn":
            sql.run("INSERT INTO memory_forgotten VALUES (?, 0) ON CONFLICT DO NOTHING", memory.id)
        drop_if_empty(sql, memory.project)

    def _remove_anchor(self, anchor: Anchor, how: Removal) -> None:
        """One that holds another member's memory becomes theirs."""
        sql = self._sql
        targets = [each.target for each in anchor_store.attachments(sql, [anchor.id])]
        owners = {id: memory.owner for id, memory in tables.by_ids(sql, targets).items()}
        for id in (id for id in owners if owners[id] == self._member):
            anchor_store.detach(sql, [anchor.id], id)
        if anchor.owner != self._member:
            return
        if heirs := sorted(each for each in owners.values() if each and each != self._member):
            anchor_store.set_owner(sql, anchor.id, heirs[0])
            change_log.note(sql, anchor.id)
        else:
            anchor_store.erase(sql, anchor.id)
            change_log.note_removal(sql, anchor.id, how, self._member)
            drop_if_empty(sql, anchor.project)
