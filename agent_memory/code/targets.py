"""What can be attached to code: memories and tasks."""

import re
from collections.abc import Collection
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.memory import tables as memory_store
from agent_memory.memory.service import Memories
from agent_memory.memory.short_names import full_path
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import placeholders
from agent_memory.store.projects import hidden_projects
from agent_memory.work import tables as work_store
from agent_memory.work.model import ID_PREFIX, OPEN
from agent_memory.work.service import Work
from pipeline.refs import ALPHABET


class Target(NamedTuple):
    id: str
    type: str  # a memory's, or `task`
    summary: str
    path: str | None  # of a memory
    remarks: list[str]  # as that it is superseded, or a task's status
    is_past: bool
    author: str | None = None  # a teammate


def names_a_task(name: str) -> bool:
    return bool(re.fullmatch(rf"{ID_PREFIX}_[{ALPHABET}]{{10}}", name.strip()))


def target_id(store: StoreContext, caller: Caller, name: str) -> str:
    memories = Memories(store, caller)
    if (name := name.strip()).startswith(f"{ID_PREFIX}_") and "." not in name:
        return str(Work(store, caller).do("show_task", {"task": name})["task"]["id"])
    return memories.find(full_path(memories, name)).id


def check_movable(store: StoreContext, caller: Caller, ids: Collection[str]) -> None:
    """Only the person takes a pinned memory off its code."""
    memories = Memories(store, caller)
    with store.knowledge.reading() as sql:
        for memory in memories.visible(list(memory_store.by_ids(sql, ids).values())):
            memories.check(memory)


def check_anchors_movable(store: StoreContext, caller: Caller, anchors: Collection[str]) -> None:
    with store.knowledge.reading() as sql:
        attached = {each.target for each in tables.attachments(sql, anchors)}
    check_movable(store, caller, attached)


def targets(store: StoreContext, caller: Caller, ids: Collection[str]) -> dict[str, Target]:
    """Less those that are deleted, or hidden from the caller."""
    memories, found = Memories(store, caller), {}
    with store.knowledge.reading() as sql:
        visible = memories.visible(list(memory_store.by_ids(sql, ids).values()))
        standings, hidden = memories.standings(visible), hidden_projects(sql, store.hidden)
        tasks = work_store.select(sql, f"id IN {placeholders(len(ids))}", *ids)
    for each in visible:
        remarks = ["in conflict"] * each.conflict + standings[each.id].remarks()
        facts = each.path, remarks, bool(standings[each.id].superseded_by), each.teammate
        found[each.id] = Target(each.id, each.type, each.summary, *facts)
    for task in tasks:
        if task.project not in hidden:
            standing = [task.status], task.status not in OPEN
            found[task.id] = Target(task.id, "task", task.title, None, *standing)
    return found
