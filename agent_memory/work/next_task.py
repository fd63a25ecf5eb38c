"""Chooses the task that a brief is about, and its lessons. The same state gives the same ones."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.work import tables
from agent_memory.work.identity import without_label
from agent_memory.work.model import Data, Partition, Task

REASONS = ("held", "interrupted", "expired", "ready", "held_elsewhere", "blocked")
MAX_LESSONS = 5
_LESSON_TYPES = ("lesson", "risk", "decision")
_QUERY_CHARS = 2000
_MAX_TERMS = 32


class Candidate(NamedTuple):
    """A task that a brief could be about, with the reason for choosing it."""

    reason: str
    task: Task


def candidates(sql: Sql, projects: Sequence[str], partition: Partition) -> Iterator[Candidate]:
    """Yield a partition's open tasks in the order of REASONS. A task may come twice."""

    def select(reason: str, condition: str, *parameters: object) -> list[Candidate]:
        in_projects = f"project IN {placeholders(len(projects))}"
        where = f"{in_projects} AND {partition.where} AND {condition} LIMIT 5"
        tasks = tables.select(sql, where, *projects, *parameters)
        return [Candidate(reason, task) for task in tasks]

    held = [task for task in tables.held_by(sql, partition) if task.project in projects]
    for task in sorted(held, key=lambda task: bool(task.blockers)):
        yield Candidate("held", task)
    now = sql.now() + partition.clock_offset
    expired = "status = 'in_progress' AND expires_at <= ?"
    can_start = f"waiting = 0 {tables.IN_ORDER}"
    is_own, owner = _same_person(partition)
    yield from select("interrupted", f"{expired} AND {is_own} {tables.LATEST_FIRST}", now, *owner)
    leased = f"status = 'in_progress' AND {is_own} {tables.LATEST_FIRST}"
    for candidate in select("interrupted", leased, *owner):
        if tables.is_provisional(sql, candidate.task.id, candidate.task.holder):
            yield candidate
    yield from select("expired", f"{expired} AND {can_start}", now)
    yield from select("ready", f"status = 'pending' AND {can_start}")
    yield from select("held_elsewhere", f"status = 'in_progress' {tables.IN_ORDER}")
    yield from select("blocked", f"status = 'blocked' {tables.IN_ORDER}")


def _same_person(partition: Partition) -> tuple[str, tuple[object, ...]]:
    """Return a condition, with its parameters, for the tasks that the caller's identity began.

    A member's label does not make a task another person's work.
    """
    if not partition.caller.member:
        return "owner = ?", (partition.holder.identity,)
    prefix = f"{without_label(partition.holder.identity)}/"
    return "substr(owner || '/', 1, ?) = ?", (len(prefix), prefix)


def lessons(sql: Sql, task: Task) -> list[Data]:
    """Return the current lessons, risks and decisions that share the task's words, best first."""
    applies = f"project IN ('', ?) AND type IN {_LESSON_TYPES}"
    if not sql.rows(f"SELECT 1 FROM memories WHERE {applies} LIMIT 1", task.project):
        return []
    # These are slow for a start hook to load.
    from agent_memory.memory import tables as memories
    from agent_memory.memory.search import find_by_keywords

    pending = [step.title for step in task.steps if step.status == "pending"]
    terms = _terms("\n".join([task.title, *pending[:5], task.goal])[:_QUERY_CHARS])
    current = f"{applies} AND {memories.IS_CURRENT}"
    scores = find_by_keywords(sql, terms[:_MAX_TERMS], MAX_LESSONS, current, task.project)
    found = sorted(memories.by_ids(sql, scores).values(), key=lambda m: (-scores[m.id], m.id))
    return [
        {"id": memory.id, "path": memory.path, "type": memory.type, "summary": memory.summary}
        | ({"author": memory.teammate} if memory.teammate else {})
        for memory in found
    ]


def _terms(text: str) -> list[str]:
    if not text.isascii():  # search's parser knows every script, but is slow to load
        from agent_memory.core.query import parse_query

        return list(parse_query(text.replace('"', " "), now=0).terms)
    words = re.findall("[a-z0-9]+", text.lower())
    return [word for word in dict.fromkeys(words) if word not in STOP_WORDS]
