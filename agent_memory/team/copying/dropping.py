"""What happens here to a thing that the server no longer has. Only `forget` takes one's own."""

from agent_memory.code import store as anchor_store
from agent_memory.knowledge.database import Sql
from agent_memory.knowledge.ids import new_id
from agent_memory.knowledge.projects import drop_if_empty
from agent_memory.memory import conflicts, copies, keeping, store
from agent_memory.memory.model import ID_PREFIX, STAMP_PREFIX, Memory
from agent_memory.team.copying import ledger, twins
from agent_memory.team.protocol import Scope


def drop(sql: Sql, id: str, how: str = "withdrawn", is_by_me: bool = False) -> None:
    conflicts.release(sql, id)
    ledger.drop(sql, id)
    if memory := store.get(sql, id):
        if memory.owner:
            _drop_teammates(sql, memory, how)
        elif is_by_me and how != "withdrawn" and not memory.pinned:
            _drop_own(sql, memory, how)
    for anchor in anchor_store.by_ids(sql, [id]):
        if anchor.owner or (is_by_me and how == "forgotten" and not _holds_a_pin(sql, id)):
            anchor_store.erase(sql, id)
            drop_if_empty(sql, anchor.project)


def drop_unconfirmed(sql: Sql, scope: Scope) -> None:
    """Teammates' that a restored server lacks, and so could never report gone."""
    where = """scope = ? AND confirmed = 0 AND removal IS NULL
        AND NOT EXISTS (SELECT 1 FROM anchors WHERE id = team_copies.id AND owner IS NULL)
        AND NOT EXISTS (SELECT 1 FROM memories
                        WHERE id = team_copies.id AND (owner IS NULL OR author IS NULL))"""
    for entry in ledger.entries(sql, where, scope):
        drop(sql, entry.id)


def drop_all(sql: Sql) -> None:
    """All that came from teammates, with their versions of one's own memories."""
    for table in ("team_copies", "team_cursors", "memory_conflicts", "memory_stamps"):
        sql.run(f"DELETE FROM {table}")
    select = "SELECT id FROM {} WHERE owner IS NOT NULL"
    for (id,) in sql.rows(" UNION ".join(map(select.format, ("memories", "anchors")))):
        drop(sql, id)
    where = "id IN (SELECT memory FROM memory_versions WHERE author IS NOT NULL)"
    for memory in store.select(sql, where):
        # A machine that came late may have no version of its member's own.
        if own := [each for each in store.versions(sql, memory.id) if not each.author]:
            copies.keep_only(sql, memory, own)
    conflicts.mark(sql)


def _drop_teammates(sql: Sql, memory: Memory, how: str) -> None:
    """What one wrote in it stays, as a deleted memory of one's own, unless it was forgotten."""
    own = [each for each in store.versions(sql, memory.id) if not each.author]
    twins.bring_back(sql, memory)
    anchor_store.erase(sql, memory.id)
    store.erase(sql, memory.id)
    sql.run("DELETE FROM sync_ledger WHERE holdings LIKE ?", f"%{memory.id}%")
    if how != "forgotten" and any(each.action not in ("delete", "rename") for each in own):
        kept = memory._replace(id=new_id(ID_PREFIX), owner=None, deleted=True, conflict=False)
        last = own[-1]._replace(action="delete", stamp=new_id(STAMP_PREFIX))
        store.rewrite(sql, kept, [*own, last])
    drop_if_empty(sql, memory.project)


def _drop_own(sql: Sql, memory: Memory, how: str) -> None:
    """Another of one's machines has forgotten it, or moved it to another project."""
    if how == "forgotten":
        keeping.forget_one(sql, memory.id)
        anchor_store.erase(sql, memory.id)
    elif not memory.deleted:
        last = store.latest(sql, memory)._replace(action="delete", stamp=new_id(STAMP_PREFIX))
        store.append(sql, memory._replace(deleted=True), last)


def _holds_a_pin(sql: Sql, anchor: str) -> bool:
    targets = [each.target for each in anchor_store.attachments(sql, [anchor])]
    return any(memory.pinned for memory in store.by_ids(sql, targets).values())
