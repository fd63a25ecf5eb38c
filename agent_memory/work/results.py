"""Tasks, iterations and events as plain data."""

from collections.abc import Sequence

from agent_memory.core.times import rfc3339
from agent_memory.store.knowledge import Sql
from agent_memory.work import tables
from agent_memory.work.model import PRIORITIES, Data, Event, Holder, Iteration, Task


def tasks_data(sql: Sql, tasks: Sequence[Task], reader: Holder | None, skew: int = 0) -> list[Data]:
    needs, now = tables.dependencies(sql, [task.id for task in tasks]), sql.now() + skew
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
            "lease": _lease_data(task, reader, now),
            "depends_on": list(needs[task.id]),
            "waiting_for": [id for id, is_open in needs[task.id].items() if is_open],
            "steps": [step._asdict() for step in task.steps],
            "blockers": [blocker._asdict() for blocker in task.blockers],
            "created_at": rfc3339(task.created_at),
            "updated_at": rfc3339(task.updated_at),
        }
        for task in tasks
    ]


def iteration_data(iteration: Iteration) -> Data:
    times = {"started_at": rfc3339(iteration.started_at), "ended_at": rfc3339(iteration.ended_at)}
    return iteration._asdict() | times


def event_data(event: Event) -> Data:
    return event._asdict() | {"at": rfc3339(event.at)}


def _lease_data(task: Task, reader: Holder | None, now: int) -> Data | None:
    if task.owner is None:
        return None
    return {
        "owner": task.owner,
        "session": task.holder or None,
        "epoch": task.epoch,
        "seconds": task.lease_seconds,
        "expires_at": rfc3339(task.expires_at),
        "live": task.is_leased(now),
        "yours": reader is not None and task.is_with(reader),
    }
