"""Converts tasks, iterations and events to the JSON that actions return."""

from collections.abc import Sequence

from agent_memory.core.times import rfc3339
from agent_memory.store.knowledge import Sql
from agent_memory.work import tables
from agent_memory.work.model import PRIORITIES, Data, Event, Holder, Iteration, Task
from pipeline.refs import format_ref
from sinks.history import History


def tasks_to_json(
    sql: Sql, tasks: Sequence[Task], reader: Holder | None, clock_offset: int = 0
) -> list[Data]:
    """Return tasks as JSON. A lease is marked as `yours` if `reader` holds it."""
    needs = tables.dependencies(sql, [task.id for task in tasks])
    now = sql.now() + clock_offset
    return [
        {
            "id": task.id,
            "project": task.project,
            "title": task.title,
            "goal": task.goal,
            "priority": PRIORITIES[task.priority],
            "status": task.status,
            "version": task.version,
            "epoch": task.epoch,
            "lease": _lease_to_json(sql, task, reader, now),
            "depends_on": list(needs[task.id]),
            "waiting_for": [id for id, is_open in needs[task.id].items() if is_open],
            "steps": [step._asdict() for step in task.steps],
            "blockers": [blocker._asdict() for blocker in task.blockers],
            "created_at": rfc3339(task.created_at),
            "updated_at": rfc3339(task.updated_at),
        }
        for task in tasks
    ]


def iteration_to_json(iteration: Iteration) -> Data:
    times = {"started_at": rfc3339(iteration.started_at), "ended_at": rfc3339(iteration.ended_at)}
    return iteration._asdict() | times


def event_to_json(event: Event) -> Data:
    return event._asdict() | {"at": rfc3339(event.at)}


def turn_range(history: History, iteration: Iteration) -> Data | None:
    """Return the refs of an iteration's first and last turn, or None if none is captured yet.

    They are looked up at each reading, because turns are captured after the iteration is saved.
    """
    for session in history.sessions("name = ?", iteration.session):
        if refs := history.refs_during(session, iteration.started_at, iteration.ended_at):
            return {
                "first": format_ref(session.tag, refs[0]),
                "last": format_ref(session.tag, refs[-1]),
            }
    return None


def _lease_to_json(sql: Sql, task: Task, reader: Holder | None, now: int) -> Data | None:
    if task.owner is None:
        return None
    return {
        "owner": task.owner,
        "session": task.holder or None,
        "epoch": task.epoch,
        "seconds": task.lease_seconds,
        "expires_at": rfc3339(task.expires_at),
        "live": task.is_leased(now),
        "provisional": tables.is_provisional(sql, task.id, task.holder),
        "yours": reader is not None and task.is_held_by(reader),
    }
