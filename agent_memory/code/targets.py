"""What can be attached to code: memories and tasks."""

from collections.abc import Collection
from typing import NamedTuple

from agent_memory.knowledge.caller import Caller
from agent_memory.memory import store as memory_store
from agent_memory.memory.memories import Memories
from agent_memory.recall.shelf import Shelf


class Target(NamedTuple):
    id: str
    type: str  # a memory's, or `task`
    summary: str
    path: str | None  # of a memory
    remarks: list[str]  # as that it is superseded, or done
    is_past: bool


def target_id(shelf: Shelf, caller: Caller, name: str) -> str:
    return Memories(shelf, caller).find(name.strip()).id


def targets(shelf: Shelf, caller: Caller, ids: Collection[str]) -> dict[str, Target]:
    """Less those that are deleted, or hidden from the caller."""
    memories = Memories(shelf, caller)
    with shelf.knowledge.reading() as sql:
        found = memories.visible(list(memory_store.by_ids(sql, ids).values()))
        standings = memories.standings(found)
    return {
        each.id: Target(
            *(each.id, each.type, each.summary, each.path),
            remarks=standings[each.id].remarks(),
            is_past=bool(standings[each.id].superseded_by),
        )
        for each in found
    }
