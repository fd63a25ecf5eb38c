"""Which task a brief is about, and which lessons bear on it. The same state gives the same ones."""

import re
from collections.abc import Iterator, Sequence

from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.memory import tables as memories
from agent_memory.store.knowledge import Sql, placeholders
from agent_memory.work import tables
from agent_memory.work.identity import person_of
from agent_memory.work.model import Data, Side, Task

REASONS = ("held", "interrupted", "expired", "ready", "held_elsewhere", "blocked")
MAX_LESSONS = 5
_LESSON_TYPES = ("lesson", "risk", "decision")
_QUERY_CHARS = 2000
_MAX_TERMS = 32


def candidates(sql: Sql, projects: Sequence[str], side: Side) -> Iterator[tuple[str, Task]]:
    """Open tasks, the best first, each with the reason for choosing it. One may come twice."""
    now, latest = sql.now() + side.skew, "ORDER BY updated_at DESC, id"
    begun, free = "status = 'in_progress'", f"waiting = 0 {tables.IN_ORDER}"
    held = [task for task in tables.held_by(sql, side) if task.project in projects]
    yield from (("held", task) for task in sorted(held, key=lambda task: bool(task.blockers)))
    own, whose = _begun_by(side)
    reasons: list[tuple[str, str, tuple[object, ...]]] = [
        ("interrupted", f"{begun} AND {own} AND expires_at <= ? {latest}", (*whose, now)),
        ("expired", f"{begun} AND expires_at <= ? AND {free}", (now,)),
        ("ready", f"status = 'pending' AND {free}", ()),
        ("held_elsewhere", f"{begun} {tables.IN_ORDER}", ()),
        ("blocked", f"status = 'blocked' {tables.IN_ORDER}", ()),
    ]
    for reason, where, parameters in reasons:
        where = f"project IN {placeholders(len(projects))} AND {side.where} AND {where} LIMIT 5"
        yield from ((reason, task) for task in tables.select(sql, where, *projects, *parameters))


def _begun_by(side: Side) -> tuple[str, tuple[object, ...]]:
    """In a team, a label does not make it another person's work."""
    if not side.caller.member:
        return "owner = ?", (side.holder.identity,)
    start = f"{person_of(side.holder.identity)}/"
    return "substr(owner || '/', 1, ?) = ?", (len(start), start)


def lessons(sql: Sql, task: Task) -> list[Data]:
    """Current lessons, risks and decisions that share the task's words, the closest first."""
    applies = f"project IN ('', ?) AND type IN {_LESSON_TYPES}"
    if not sql.rows(f"SELECT 1 FROM memories WHERE {applies} LIMIT 1", task.project):
        return []
    from agent_memory.memory.search import by_words  # a start hook loads nothing for nothing

    pending = [step.title for step in task.steps if step.status == "pending"]
    terms = _terms("\n".join([task.title, *pending[:5], task.goal])[:_QUERY_CHARS])
    current = f"{applies} AND {memories.IS_CURRENT}"
    scores = by_words(sql, terms[:_MAX_TERMS], MAX_LESSONS, current, task.project)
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
