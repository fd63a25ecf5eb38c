"""What happens here to a thing that the server no longer has. Only `forget` takes one's own."""

from collections.abc import Collection

from agent_memory.code import tables as anchor_store
from agent_memory.memory import archive, tables
from agent_memory.memory.model import STAMP_PREFIX, Memory
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import drop_if_empty
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import conflicts, duplicates, state
from agent_memory.team.client.knowledge import versions as histories
from agent_memory.team.protocol import Scope


def drop(sql: Sql, id: str, how: str = "withdrawn", is_by_me: bool = False) -> None:
    waiting = conflicts.waiting_copy(sql, id)
    # The other side of a conflict in one's own memory is now nowhere else, so it goes on waiting.
    if waiting and (waiting.memory.owner or how != "withdrawn"):
        conflicts.release(sql, id)
    state.drop(sql, id)
    if memory := tables.get(sql, id):
        if memory.owner:
            _drop_teammates(sql, memory, how)
        elif is_by_me and how != "withdrawn" and not memory.pinned:
            _drop_own(sql, memory, how)
    for anchor in anchor_store.by_ids(sql, [id]):
        if anchor.owner and how != "forgotten" and _holds_ones_own(sql, id):
            anchor_store.set_owner(sql, id, None)
        elif anchor.owner or (is_by_me and how == "forgotten" and not _holds_a_pin(sql, id)):
            anchor_store.erase(sql, id)
            drop_if_empty(sql, anchor.project)


def drop_teammates_versions(sql: Sql, id: str, stamps: Collection[str]) -> None:
    """Remove these versions of one's own memory, if teammates wrote them and any other is left."""
    waiting = conflicts.waiting_copy(sql, id)
    if waiting and waiting.version.author and waiting.version.stamp in stamps:
        conflicts.release(sql, id)
    if memory := tables.get(sql, id):
        versions = tables.versions(sql, id)
        kept = [each for each in versions if not (each.author and each.stamp in stamps)]
        if kept and kept != versions:
            memory_copy.keep_only(sql, memory, kept)


def drop_unconfirmed(sql: Sql, scope: Scope) -> None:
    """Teammates' that a restored server lacks, and so could never report gone."""
    where = """scope = ? AND confirmed = 0 AND removal IS NULL
        AND NOT EXISTS (SELECT 1 FROM anchors WHERE id = team_copies.id AND owner IS NULL)
        AND NOT EXISTS (SELECT 1 FROM memories
                        WHERE id = team_copies.id AND (owner IS NULL OR author IS NULL))"""
    for entry in state.entries(sql, where, scope):
        drop(sql, entry.id)


def drop_all(sql: Sql) -> None:
    """Remove all that came from teammates, but for their edits that the server no longer has."""
    for waiting in conflicts.waiting(sql):
        if waiting.memory.owner or _still_on_server(
            sql, waiting.memory.id, [waiting.version.stamp]
        ):
            conflicts.release(sql, waiting.memory.id)
    where = "owner IS NULL AND id IN (SELECT memory FROM memory_versions WHERE author IS NOT NULL)"
    for memory in tables.select(sql, where):
        stamps = [each.stamp for each in tables.versions(sql, memory.id)]
        drop_teammates_versions(sql, memory.id, _still_on_server(sql, memory.id, stamps))
    for table in ("team_copies", "team_cursors", "memory_stamps"):
        sql.run(f"DELETE FROM {table}")
    select = "SELECT id FROM {} WHERE owner IS NOT NULL"
    for (id,) in sql.rows(" UNION ".join(map(select.format, ("memories", "anchors")))):
        drop(sql, id)
    conflicts.mark(sql)


def _still_on_server(sql: Sql, id: str, stamps: Collection[str]) -> set[str]:
    """Return those of a memory's stamps whose versions no unshare has taken off the server."""
    return set(stamps) - histories.kept_stamps(sql, id) if state.entry(sql, id) else set()


def _drop_teammates(sql: Sql, memory: Memory, how: str) -> None:
    """What one wrote in it stays, as a deleted memory of one's own, unless it was forgotten."""
    own = [each for each in tables.versions(sql, memory.id) if not each.author]
    duplicates.bring_back(sql, memory)
    anchor_store.erase(sql, memory.id)
    tables.erase(sql, memory.id)
    sql.run("DELETE FROM sync_ledger WHERE holdings LIKE ?", f"%{memory.id}%")
    if how != "forgotten" and any(each.action not in ("delete", "rename") for each in own):
        histories.keep_as_deleted(sql, memory, own)
    drop_if_empty(sql, memory.project)


def _drop_own(sql: Sql, memory: Memory, how: str) -> None:
    """Another of one's machines has forgotten it, or moved it to another project."""
    if how == "forgotten":
        archive.forget_one(sql, memory.id)
        anchor_store.erase(sql, memory.id)
    elif not memory.deleted:
        last = tables.latest(sql, memory)._replace(action="delete", stamp=new_id(STAMP_PREFIX))
        tables.append(sql, memory._replace(deleted=True), last)


def _holds_ones_own(sql: Sql, anchor: str) -> bool:
    """Return whether a memory or a task of one's own is attached to an anchor."""
    select = """SELECT 1 FROM anchor_attachments WHERE anchor = ? AND target IN (
                    SELECT id FROM memories WHERE owner IS NULL AND deleted = 0
                    UNION SELECT id FROM tasks
                    WHERE id NOT IN (SELECT task FROM task_copies WHERE is_own = 0))"""
    return bool(sql.rows(select, anchor))


def _holds_a_pin(sql: Sql, anchor: str) -> bool:
    targets = [each.target for each in anchor_store.attachments(sql, [anchor])]
    return any(memory.pinned for memory in tables.by_ids(sql, targets).values())
