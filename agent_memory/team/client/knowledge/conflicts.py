"""Records and resolves conflicts: two machines changed one memory, or wrote to one path.

The server keeps the first change to arrive. On the other machine that text waits beside the local
one (see `memory/waiting.py`), which is not sent until someone there has chosen between them.
"""

from collections.abc import Callable

from agent_memory.core.errors import UserError
from agent_memory.memory import tables, waiting
from agent_memory.memory.model import STAMP_PREFIX, Memory, Version
from agent_memory.memory.service import Memories
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.team import memory_copy, rekey
from agent_memory.team.memory_copy import MemoryCopy
from pipeline.redaction import Redactor


def add(sql: Sql, copy: MemoryCopy, rival: str) -> None:
    """Make the server's copy wait beside the local memory that it conflicts with."""
    waiting.add(sql, copy.as_json(), rival)


def waiting_copies(sql: Sql, rival: str | None = None) -> list[MemoryCopy]:
    """Return the server's copies that wait beside one memory, or beside any."""
    return [MemoryCopy.parse(record, Redactor(())) for record in waiting.records(sql, rival)]


def waiting_copy(sql: Sql, id: str) -> MemoryCopy | None:
    """Return the server's copy of a memory, if it is waiting for a conflict to be resolved."""
    record = waiting.record_with_id(sql, id)
    return MemoryCopy.parse(record, Redactor(())) if record else None


def keep_mine(memories: Memories, id: str) -> Memory:
    """Resolve a conflict in favour of this machine. The other text goes into the history."""
    with memories.db.writing() as sql:
        memory = _find_in_conflict(memories, id)
        mine = tables.latest(sql, memory)
        for theirs in waiting_copies(sql, id):
            # Stored as deleted, it needs no free path.
            deleted = theirs._replace(memory=theirs.memory._replace(deleted=True))
            other = memory_copy.save(sql, deleted)
            if other.id == id:
                action = "delete" if memory.deleted else "resolve"
                version = _reissue(sql, memories, mine, action)
                tables.append(sql, memory._replace(version=other.version), version)
            else:
                tables.append(sql, other, _reissue(sql, memories, theirs.version, "delete"))
                rekey.transfer_references(sql, other.id, id)
            waiting.remove(sql, other.id)
        waiting.update_conflict_flags(sql)
        return memories.find(id, deleted=True)


def take_theirs(memories: Memories, id: str) -> Memory:
    """Resolve a conflict in favour of the server.

    The local text goes into the history, and its pin does not pass to the other.
    """
    with memories.db.writing() as sql:
        memory = _find_in_conflict(memories, id)
        theirs = min(waiting_copies(sql, id), key=lambda copy: copy.memory.id != id)
        if theirs.memory.id != id and not memory.deleted:
            memories.delete(id)
            rekey.transfer_references(sql, id, theirs.memory.id)
        if blocker := memory_copy.blocking_memory(sql, theirs.memory):
            problem = f"{blocker.path} is in the way of {theirs.memory.path}. Rename it first."
            raise UserError(problem, "exists")
        waiting.remove(sql, theirs.memory.id)
        memory = memory_copy.save(sql, theirs)
        waiting.update_conflict_flags(sql)
        return memories.find(memory.id, deleted=True)


def merge(memories: Memories, id: str, write: Callable[[], Memory]) -> Memory:
    """Resolve a conflict with a merged text, which `write` saves at the memory's path."""
    with memories.db.writing() as sql:
        memory = _find_in_conflict(memories, id)
        is_same_memory = any(copy.memory.id == id for copy in waiting_copies(sql, id))
        if memory.deleted or not (memory.pinned or is_same_memory):
            take_theirs(memories, id)  # the id that other machines know is the one to keep
            return write()
        write()
        return keep_mine(memories, id)


def _find_in_conflict(memories: Memories, id: str) -> Memory:
    """Return a memory, or raise unless it is in conflict and the caller may change it."""
    memory = memories.find(id, deleted=True)
    memories.check(memory)
    if not memory.conflict:
        raise UserError(f"{memory.path} is not in conflict.", "not_found")
    return memory


def _reissue(sql: Sql, memories: Memories, version: Version, action: str) -> Version:
    """Return a new version by the caller, with the content of an existing one."""
    return version._replace(
        action=action,
        agent=memories.caller.agent,
        session=memories.caller.session,
        at=sql.now(),
        author=None,
        stamp=new_id(STAMP_PREFIX),
    )
