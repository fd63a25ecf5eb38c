"""Keeps on this machine the versions of a memory that are about to leave the server."""

from collections.abc import Sequence

from agent_memory.memory import archive, tables
from agent_memory.memory.model import ID_PREFIX, STAMP_PREFIX, Memory, Version
from agent_memory.store.ids import derived_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from agent_memory.team.client.knowledge import conflicts


def keep(sql: Sql, memory: Memory, versions: Sequence[Version]) -> None:
    """Store those of the server's versions that this machine lacks. No current text changes."""
    if archive.is_forgotten(sql, memory.id):
        return
    _record_kept(sql, memory.id, versions)
    # In the history, the other side of a conflict would count as already overruled.
    waiting = conflicts.waiting_copy(sql, memory.id)
    others = [each for each in versions if not (waiting and each.stamp == waiting.version.stamp)]
    if stored := tables.get(sql, memory.id):
        _add_to_history(sql, stored, others)
    elif missing := [each for each in others if not _is_in_any_history(sql, each)]:
        keep_as_deleted(sql, memory, missing)


def keep_as_deleted(sql: Sql, memory: Memory, versions: Sequence[Version]) -> None:
    """Store versions as a deleted memory of one's own, which `memory restore` brings back."""
    key = f"{memory.id} {versions[-1].stamp}"
    id = derived_id(ID_PREFIX, key)
    if tables.get(sql, id) or archive.is_forgotten(sql, id):
        return
    if memory.project:
        record_project(sql, memory.project)
    kept = memory._replace(id=id, owner=None, deleted=True, pinned=False, conflict=False)
    last = versions[-1]._replace(action="delete", stamp=derived_id(STAMP_PREFIX, key))
    tables.rewrite(sql, kept, [*versions, last])
    _record_kept(sql, id, versions)


def kept_stamps(sql: Sql, id: str) -> set[str]:
    """Return the stamps of teammates' versions of which this machine may have the only copy."""
    select = "SELECT stamp FROM memory_kept_versions WHERE memory = ?"
    return {stamp for (stamp,) in sql.rows(select, id)}


def _record_kept(sql: Sql, id: str, versions: Sequence[Version]) -> None:
    """Record the teammates' versions among these as ones that only this machine may have."""
    insert = "INSERT INTO memory_kept_versions VALUES (?, ?) ON CONFLICT DO NOTHING"
    for version in versions:
        if version.author:
            sql.run(insert, id, version.stamp)


def _add_to_history(sql: Sql, memory: Memory, versions: Sequence[Version]) -> None:
    """Put each missing version before the one that follows it, or else before the current one."""
    history = tables.versions(sql, memory.id)
    known = set(tables.stamps(sql, memory.id))
    if known.issuperset(each.stamp for each in versions):
        return
    following = history[-1].stamp
    for version in reversed(versions):
        stamps = [each.stamp for each in history]
        if version.stamp not in known:
            history.insert(stamps.index(following), version)
        if version.stamp in stamps or version.stamp not in known:
            following = version.stamp
    tables.rewrite(sql, memory, history)


def _is_in_any_history(sql: Sql, version: Version) -> bool:
    """Return whether any memory has a version, as a moved one does under its new id."""
    return bool(sql.rows("SELECT 1 FROM memory_versions WHERE stamp = ? LIMIT 1", version.stamp))
