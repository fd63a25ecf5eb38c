"""Two members may have the same text at one path, as when each has run `sync`. It is shown once."""

from agent_memory.knowledge.database import Sql
from agent_memory.knowledge.ids import new_id
from agent_memory.memory import copies, store, succession
from agent_memory.memory.model import STAMP_PREFIX, Memory
from agent_memory.team.copying import ledger

_ACTION = "merge"


def are_twins(sql: Sql, own: Memory, theirs: copies.Copy) -> bool:
    is_free = not (own.pinned or own.teammate or store.is_linked_to(sql, own.id))
    return is_free and theirs.says_the_same(copies.Copy.of(sql, own))


def give_way(sql: Sql, own: Memory, theirs: str) -> None:
    """It is deleted here, for as long as the other stands in for it."""
    _again(sql, own._replace(deleted=True), _ACTION)
    succession.hand_over(sql, own.id, theirs)
    ledger.drop(sql, own.id)


def bring_back(sql: Sql, going: Memory) -> None:
    """The one that gave way to a memory that is about to go, wherever that has been moved to."""
    paths = {version.path for version in store.versions(sql, going.id)}
    where = """project = ? AND deleted = 1 AND EXISTS (SELECT 1 FROM memory_versions AS last
               WHERE memory = id AND last.version = memories.version AND action = ?)"""
    for own in store.select(sql, where, going.project, _ACTION):
        if own.path in paths and not going.deleted:
            copies.set_aside(sql, going)
            _again(sql, store.with_a_free_name(sql, own._replace(deleted=False)), "restore")
            succession.hand_over(sql, going.id, own.id)
            return


def _again(sql: Sql, memory: Memory, action: str) -> None:
    version = store.latest(sql, memory)
    store.append(sql, memory, version._replace(action=action, stamp=new_id(STAMP_PREFIX)))
