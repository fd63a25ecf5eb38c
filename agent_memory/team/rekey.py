"""When one memory takes another's place, so that what pointed at the first points at the second."""

from agent_memory.code import tables as code_store
from agent_memory.memory import tables
from agent_memory.memory.model import ID_PREFIX, Memory
from agent_memory.store import change_log
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql


def hand_over(sql: Sql, old: str, new: str) -> None:
    """Its code, and its place in the ledger of `sync`."""
    for each in code_store.attachments(sql, [a.id for a in code_store.anchors_of(sql, old)]):
        if each.target == old:
            at = code_store.next_time(sql, each.anchor, new)
            code_store.attach(sql, each._replace(target=new, at=at))
    update = "UPDATE sync_ledger SET holdings = replace(holdings, ?, ?) WHERE holdings LIKE ?"
    sql.run(update, old, new, f"%{old}%")


def with_a_new_id(sql: Sql, memory: Memory, member: str | None) -> Memory:
    """It keeps its history and the links to it. The old id is to go from every other machine."""
    old, new, versions = memory.id, new_id(ID_PREFIX), tables.versions(sql, memory.id)
    hand_over(sql, old, new)
    code_store.erase(sql, old)
    tables.erase(sql, old)
    change_log.note_removal(sql, old, "moved", member)
    sql.run("UPDATE memory_links SET target = ? WHERE target = ?", new, old)
    update = """UPDATE memory_versions SET links = replace(links, ?1, ?2)
                WHERE memory IN (SELECT memory FROM memory_links WHERE target = ?2)"""
    sql.run(update, old, new)
    return tables.rewrite(sql, memory._replace(id=new, conflict=False), versions)
