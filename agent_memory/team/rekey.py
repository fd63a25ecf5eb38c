"""Points references to one memory at another, when replication makes one replace the other."""

from agent_memory.code import tables as code_tables
from agent_memory.memory import tables
from agent_memory.memory.model import ID_PREFIX, Memory
from agent_memory.store import change_log
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.team import tombstones


def transfer_references(sql: Sql, old: str, new: str) -> None:
    """Give a memory's anchors, and its place in the record of synced Markdown, to another."""
    anchors = [anchor.id for anchor in code_tables.anchors_of(sql, old)]
    for attachment in code_tables.attachments(sql, anchors):
        if attachment.target == old:
            at = code_tables.next_time(sql, attachment.anchor, new)
            code_tables.attach(sql, attachment._replace(target=new, at=at))
    update = "UPDATE sync_ledger SET holdings = replace(holdings, ?, ?) WHERE holdings LIKE ?"
    sql.run(update, old, new, f"%{old}%")


def assign_new_id(sql: Sql, memory: Memory, member: str | None) -> Memory:
    """Store a memory under a new id, with its history and the links to it, and return it.

    Other machines learn only that the old id has gone. On a server, `member` is who moved it.
    """
    old = memory.id
    new = new_id(ID_PREFIX)
    versions = tables.versions(sql, old)
    transfer_references(sql, old, new)
    code_tables.erase(sql, old)
    tables.erase(sql, old)
    change_log.record_removal(sql, old, "moved")
    if member:
        tombstones.add(sql, old, member, "moved")
    tables.retarget_links(sql, old, new)
    return tables.rewrite(sql, memory._replace(id=new, conflict=False), versions)
