"""Looks up targets, which are the memories and tasks that can be attached to code."""

import re
from collections.abc import Collection
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.memory import tables as memory_tables
from agent_memory.memory.service import Memories
from agent_memory.memory.short_names import full_path
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import placeholders
from agent_memory.store.projects import hidden_projects
from agent_memory.work import tables as work_tables
from agent_memory.work.model import ID_PREFIX, OPEN
from agent_memory.work.service import Work
from pipeline.refs import ALPHABET


class Target(NamedTuple):
    """A memory or a task, as a report on code shows it."""

    id: str
    type: str  # a memory's, or `task`
    summary: str
    path: str | None  # of a memory
    remarks: list[str]  # such as that a memory is superseded, or a task's status
    is_outdated: bool  # a superseded memory, or a task that is no longer open
    author: str | None = None  # a teammate


def is_task_id(name: str) -> bool:
    return bool(re.fullmatch(rf"{ID_PREFIX}_[{ALPHABET}]{{10}}", name.strip()))


def resolve_target(store: StoreContext, caller: Caller, name: str) -> str:
    """Return the id of the memory or task that the caller means by a path or an id."""
    memories = Memories(store, caller)
    name = name.strip()
    if name.startswith(f"{ID_PREFIX}_") and "." not in name:
        return str(Work(store, caller).do("show_task", {"task": name})["task"]["id"])
    return memories.find(full_path(memories, name)).id


def check_movable(store: StoreContext, caller: Caller, ids: Collection[str]) -> None:
    """Raise UserError if the caller may not detach these targets.

    Only the person may take a pinned memory off its code.
    """
    memories = Memories(store, caller)
    with store.knowledge.reading() as sql:
        for memory in memories.visible(list(memory_tables.by_ids(sql, ids).values())):
            memories.check(memory)


def check_anchors_movable(store: StoreContext, caller: Caller, anchors: Collection[str]) -> None:
    """Raise UserError if the caller may not detach everything from these anchors."""
    with store.knowledge.reading() as sql:
        attached = {each.target for each in tables.attachments(sql, anchors)}
    check_movable(store, caller, attached)


def visible_targets(store: StoreContext, caller: Caller, ids: Collection[str]) -> dict[str, Target]:
    """Return the targets by id, except those that are deleted or hidden from the caller."""
    memories = Memories(store, caller)
    with store.knowledge.reading() as sql:
        visible = memories.visible(list(memory_tables.by_ids(sql, ids).values()))
        statuses = memories.link_statuses(visible)
        hidden = hidden_projects(sql, store.hidden)
        tasks = work_tables.select(sql, f"id IN {placeholders(len(ids))}", *ids)
    found = {}
    for memory in visible:
        status = statuses[memory.id]
        remarks = ["in conflict"] if memory.conflict else []
        found[memory.id] = Target(
            id=memory.id,
            type=memory.type,
            summary=memory.summary,
            path=memory.path,
            remarks=remarks + status.remarks(),
            is_outdated=bool(status.superseded_by),
            author=memory.teammate,
        )
    for task in tasks:
        if task.project not in hidden:
            found[task.id] = Target(
                id=task.id,
                type="task",
                summary=task.title,
                path=None,
                remarks=[task.status],
                is_outdated=task.status not in OPEN,
            )
    return found
