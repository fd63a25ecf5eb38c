"""Two members may have the same text at one path, as when each has run `sync`. It is shown once."""

from agent_memory.memory import rekey, tables
from agent_memory.memory.model import STAMP_PREFIX, Memory
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import state

_ACTION = "merge"


def are_twins(sql: Sql, own: Memory, theirs: memory_copy.MemoryCopy) -> bool:
    is_free = not (own.pinned or own.teammate or tables.is_linked_to(sql, own.id))
    return is_free and theirs.says_the_same(memory_copy.MemoryCopy.of(sql, own))


def give_way(sql: Sql, own: Memory, theirs: str) -> None:
    """It is deleted here, for as long as the other stands in for it."""
    _again(sql, own._replace(deleted=True), _ACTION)
    rekey.hand_over(sql, own.id, theirs)
    state.drop(sql, own.id)


def bring_back(sql: Sql, going: Memory) -> None:
    """The one that gave way to a memory that is about to go, wherever that has been moved to."""
    paths = {version.path for version in tables.versions(sql, going.id)}
    where = """project = ? AND deleted = 1 AND EXISTS (SELECT 1 FROM memory_versions AS last
               WHERE memory = id AND last.version = memories.version AND action = ?)"""
    for own in tables.select(sql, where, going.project, _ACTION):
        if own.path in paths and not going.deleted:
            memory_copy.set_aside(sql, going)
            _again(sql, tables.with_a_free_name(sql, own._replace(deleted=False)), "restore")
            rekey.hand_over(sql, going.id, own.id)
            return


def _again(sql: Sql, memory: Memory, action: str) -> None:
    version = tables.latest(sql, memory)
    tables.append(sql, memory, version._replace(action=action, stamp=new_id(STAMP_PREFIX)))
