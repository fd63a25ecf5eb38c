"""Two machines changed one memory, or wrote to one path, and neither had heard of the other.

The server keeps the first to arrive. On the other machine that text waits beside the local one,
which is not sent until someone there has chosen.
"""

import json
from collections.abc import Callable

from agent_memory.core.errors import UserError
from agent_memory.memory import rekey, tables
from agent_memory.memory.model import STAMP_PREFIX, Memory, Version
from agent_memory.memory.service import Memories
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.team import memory_copy
from agent_memory.team.memory_copy import MemoryCopy
from pipeline.redaction import Redactor


def hold(sql: Sql, copy: MemoryCopy, rival: str) -> None:
    release(sql, copy.memory.id)
    row = copy.memory.id, rival, json.dumps(copy.as_json())
    sql.run("INSERT INTO memory_conflicts VALUES (?, ?, ?)", *row)


def release(sql: Sql, id: str) -> None:
    sql.run("DELETE FROM memory_conflicts WHERE id = ?", id)


def mark(sql: Sql) -> None:
    """After any `hold` or `release`."""
    rivals = "SELECT rival FROM memory_conflicts"
    sql.run(f"UPDATE memories SET conflict = 0 WHERE conflict = 1 AND id NOT IN ({rivals})")
    sql.run(f"UPDATE memories SET conflict = 1 WHERE conflict = 0 AND id IN ({rivals})")


def waiting(sql: Sql, rival: str | None = None) -> list[MemoryCopy]:
    """The other side of a memory's conflicts, or of all."""
    select = "SELECT copy FROM memory_conflicts WHERE rival = coalesce(?, rival) ORDER BY id"
    return [MemoryCopy.parse(json.loads(copy), Redactor(())) for (copy,) in sql.rows(select, rival)]


def waiting_copy(sql: Sql, id: str) -> MemoryCopy | None:
    """Return the server's copy of a memory, if it is waiting for a conflict to be resolved."""
    found = sql.rows("SELECT copy FROM memory_conflicts WHERE id = ?", id)
    return MemoryCopy.parse(json.loads(found[0][0]), Redactor(())) if found else None


def in_conflict(memories: Memories) -> list[Memory]:
    with memories.db.reading() as sql:
        return memories.visible(tables.select(sql, "conflict = 1 ORDER BY project, name"))


def other_side(memories: Memories, memory: Memory) -> list[MemoryCopy]:
    with memories.db.reading() as sql:
        return waiting(sql, memory.id) if memory.conflict else []


def described(memory: Memory, theirs: MemoryCopy) -> str:
    """What the other side did."""
    who = theirs.version.author or "another machine of yours"
    if theirs.memory.id != memory.id:
        return f"{who} wrote another memory at {theirs.memory.path}"
    moved = f", and calls it {theirs.memory.name}" * (theirs.memory.name != memory.name)
    return f"{who} deleted it" if theirs.memory.deleted else f"{who} changed it{moved}"


def keep_mine(memories: Memories, id: str) -> Memory:
    """As it is here, over whatever waits. The other text goes into the history."""
    with memories.db.writing() as sql:
        memory = _disputed(memories, id)
        mine = tables.latest(sql, memory)
        for theirs in waiting(sql, id):
            other = memory_copy.take(
                sql, theirs._replace(memory=theirs.memory._replace(deleted=True))
            )
            if other.id == id:
                again = _anew(sql, memories, mine, "delete" if memory.deleted else "resolve")
                tables.append(sql, memory._replace(version=other.version), again)
            else:
                tables.append(sql, other, _anew(sql, memories, theirs.version, "delete"))
                rekey.hand_over(sql, other.id, id)
            release(sql, other.id)
        mark(sql)
        return memories.find(id, deleted=True)


def take_theirs(memories: Memories, id: str) -> Memory:
    """The text that was here goes into the history, and its pin does not pass to the other."""
    with memories.db.writing() as sql:
        memory = _disputed(memories, id)
        theirs = min(waiting(sql, id), key=lambda each: each.memory.id != id)
        if theirs.memory.id != id and not memory.deleted:
            memories.delete(id)
            rekey.hand_over(sql, id, theirs.memory.id)
        if taken := memory_copy.obstacle(sql, theirs.memory):
            problem = f"{taken.path} is in the way of {theirs.memory.path}. Rename it first."
            raise UserError(problem, "exists")
        release(sql, theirs.memory.id)
        memory = memory_copy.take(sql, theirs)
        mark(sql)
        return memories.find(memory.id, deleted=True)


def merge(memories: Memories, id: str, write: Callable[[], Memory]) -> Memory:
    """`write` saves the text that is to stand for both, at the memory's path."""
    with memories.db.writing() as sql:
        memory = _disputed(memories, id)
        if memory.deleted or not (memory.pinned or id in [c.memory.id for c in waiting(sql, id)]):
            take_theirs(memories, id)  # the one that other machines know carries on
            return write()
        write()
        return keep_mine(memories, id)


def _disputed(memories: Memories, id: str) -> Memory:
    memories.check(memory := memories.find(id, deleted=True))
    if not memory.conflict:
        raise UserError(f"{memory.path} is not in conflict.", "not_found")
    return memory


def _anew(sql: Sql, memories: Memories, version: Version, action: str) -> Version:
    by, stamp = memories.caller, new_id(STAMP_PREFIX)
    version = version._replace(agent=by.agent, session=by.session, author=None)
    return version._replace(action=action, at=sql.now(), stamp=stamp)
