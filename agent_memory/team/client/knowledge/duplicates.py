"""Shows only one of two identical memories at a path, as when two members have each run `sync`."""

from agent_memory.memory import tables
from agent_memory.memory.model import STAMP_PREFIX, Memory
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.team import memory_copy, rekey
from agent_memory.team.client.knowledge import state

_ACTION = "merge"


def are_duplicates(sql: Sql, own: Memory, theirs: memory_copy.MemoryCopy) -> bool:
    """Return whether the server's copy can stand in for an identical local memory."""
    is_replaceable = not (own.pinned or own.teammate or tables.is_linked_to(sql, own.id))
    return is_replaceable and theirs.has_same_content(memory_copy.MemoryCopy.of(sql, own))


def hide(sql: Sql, own: Memory, theirs: str) -> None:
    """Delete a local memory for as long as its duplicate from the server stands in for it."""
    _add_version(sql, own._replace(deleted=True), _ACTION)
    rekey.transfer_references(sql, own.id, theirs)
    state.drop(sql, own.id)


def restore_hidden(sql: Sql, leaving: Memory) -> None:
    """Restore the local memory that was hidden behind one that is about to be removed.

    Every path that the leaving memory has had is tried, since it may have been moved.
    """
    paths = {version.path for version in tables.versions(sql, leaving.id)}
    where = """project = ? AND deleted = 1 AND EXISTS (SELECT 1 FROM memory_versions AS last
               WHERE memory = id AND last.version = memories.version AND action = ?)"""
    for own in tables.select(sql, where, leaving.project, _ACTION):
        if own.path in paths and not leaving.deleted:
            memory_copy.vacate_path(sql, leaving)
            _add_version(sql, tables.with_free_name(sql, own._replace(deleted=False)), "restore")
            rekey.transfer_references(sql, leaving.id, own.id)
            return


def _add_version(sql: Sql, memory: Memory, action: str) -> None:
    """Add a version with the same content, to record an action."""
    version = tables.latest(sql, memory)
    tables.append(sql, memory, version._replace(action=action, stamp=new_id(STAMP_PREFIX)))
