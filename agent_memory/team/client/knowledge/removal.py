"""Removes this machine's copies of what the server no longer has.

One's own memory is erased only if one has forgotten it on another machine.
"""

from collections.abc import Collection

from agent_memory.code import tables as anchor_tables
from agent_memory.memory import archive, tables, waiting
from agent_memory.memory.model import STAMP_PREFIX, Memory
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import drop_if_empty
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import conflicts, duplicates, kept_versions, state
from agent_memory.team.protocol import Scope


def drop(sql: Sql, id: str, how: str = "withdrawn", is_by_me: bool = False) -> None:
    """Remove a memory or an anchor that has left the server. `is_by_me` says who removed it."""
    copy = conflicts.waiting_copy(sql, id)
    # The other side of a conflict in one's own memory is now nowhere else, so it goes on waiting.
    if copy and (copy.memory.owner or how != "withdrawn"):
        waiting.remove(sql, id)
    state.drop(sql, id)
    if memory := tables.get(sql, id):
        if memory.owner:
            _drop_teammates(sql, memory, how)
        elif is_by_me and how != "withdrawn" and not memory.pinned:
            _drop_own(sql, memory, how)
    for anchor in anchor_tables.by_ids(sql, [id]):
        if anchor.owner and how != "forgotten" and _has_own_attachment(sql, id):
            anchor_tables.set_owner(sql, id, None)
        elif anchor.owner or (
            is_by_me and how == "forgotten" and not _has_pinned_attachment(sql, id)
        ):
            anchor_tables.erase(sql, id)
            drop_if_empty(sql, anchor.project)


def drop_teammates_versions(sql: Sql, id: str, stamps: Collection[str]) -> None:
    """Remove these versions of one's own memory, if teammates wrote them and any other is left."""
    copy = conflicts.waiting_copy(sql, id)
    if copy and copy.version.author and copy.version.stamp in stamps:
        waiting.remove(sql, id)
    if memory := tables.get(sql, id):
        versions = tables.versions(sql, id)
        kept = [each for each in versions if not (each.author and each.stamp in stamps)]
        if kept and kept != versions:
            memory_copy.keep_only_versions(sql, memory, kept)


def drop_unconfirmed(sql: Sql, scope: Scope) -> None:
    """Remove teammates' things that a restored server lacks, and so cannot report as gone."""
    where = """scope = ? AND confirmed = 0 AND removal IS NULL
        AND NOT EXISTS (SELECT 1 FROM anchors WHERE id = team_copies.id AND owner IS NULL)
        AND NOT EXISTS (SELECT 1 FROM memories
                        WHERE id = team_copies.id AND (owner IS NULL OR author IS NULL))"""
    for entry in state.select(sql, where, scope):
        drop(sql, entry.id)


def drop_all(sql: Sql) -> None:
    """Remove all that came from teammates, but for their edits that the server no longer has."""
    for copy in conflicts.waiting_copies(sql):
        if copy.memory.owner or _still_on_server(sql, copy.memory.id, [copy.version.stamp]):
            waiting.remove(sql, copy.memory.id)
    where = "owner IS NULL AND id IN (SELECT memory FROM memory_versions WHERE author IS NOT NULL)"
    for memory in tables.select(sql, where):
        stamps = [each.stamp for each in tables.versions(sql, memory.id)]
        drop_teammates_versions(sql, memory.id, _still_on_server(sql, memory.id, stamps))
    for table in ("team_copies", "team_cursors", "memory_stamps"):
        sql.run(f"DELETE FROM {table}")
    teammates = """SELECT id FROM memories WHERE owner IS NOT NULL
                   UNION SELECT id FROM anchors WHERE owner IS NOT NULL"""
    for (id,) in sql.rows(teammates):
        drop(sql, id)
    waiting.update_conflict_flags(sql)


def _still_on_server(sql: Sql, id: str, stamps: Collection[str]) -> set[str]:
    """Return those of a memory's stamps whose versions no unshare has taken off the server."""
    return set(stamps) - kept_versions.kept_stamps(sql, id) if state.get(sql, id) else set()


def _drop_teammates(sql: Sql, memory: Memory, how: str) -> None:
    """Erase a teammate's memory.

    One's own edits of it are kept as a deleted memory, unless it was forgotten.
    """
    own = [each for each in tables.versions(sql, memory.id) if not each.author]
    duplicates.restore_hidden(sql, memory)
    anchor_tables.erase(sql, memory.id)
    tables.erase(sql, memory.id)
    sql.run("DELETE FROM sync_ledger WHERE holdings LIKE ?", f"%{memory.id}%")
    if how != "forgotten" and any(each.action not in ("delete", "rename") for each in own):
        kept_versions.keep_as_deleted(sql, memory, own)
    drop_if_empty(sql, memory.project)


def _drop_own(sql: Sql, memory: Memory, how: str) -> None:
    """Erase or delete a memory that another of one's machines has forgotten or moved away."""
    if how == "forgotten":
        archive.forget_one(sql, memory.id)
        anchor_tables.erase(sql, memory.id)
    elif not memory.deleted:
        last = tables.latest(sql, memory)._replace(action="delete", stamp=new_id(STAMP_PREFIX))
        tables.append(sql, memory._replace(deleted=True), last)


def _has_own_attachment(sql: Sql, anchor: str) -> bool:
    """Return whether a memory or a task of one's own is attached to an anchor."""
    select = """SELECT 1 FROM anchor_attachments WHERE anchor = ? AND target IN (
                    SELECT id FROM memories WHERE owner IS NULL AND deleted = 0
                    UNION SELECT id FROM tasks
                    WHERE id NOT IN (SELECT task FROM task_copies WHERE is_own = 0))"""
    return bool(sql.rows(select, anchor))


def _has_pinned_attachment(sql: Sql, anchor: str) -> bool:
    """Return whether a pinned memory is attached to an anchor."""
    targets = [each.target for each in anchor_tables.attachments(sql, [anchor])]
    return any(memory.pinned for memory in tables.by_ids(sql, targets).values())
