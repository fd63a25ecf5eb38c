"""Which task a brief is about, and which lessons bear on it. The same state gives the same ones."""

from collections.abc import Iterator, Sequence

from agent_memory.knowledge.database import Sql, marks
from agent_memory.work import store
from agent_memory.work.model import Holder, Task


def candidates(sql: Sql, projects: Sequence[str], reader: Holder) -> Iterator[tuple[str, Task]]:
    """Open tasks, the best first, each with the reason for choosing it. One may come twice."""
    now, latest = sql.now(), "ORDER BY updated_at DESC, id"
    begun, free = "status = 'in_progress'", f"NOT {store.IS_WAITING} {store.IN_ORDER}"
    held = [task for task in store.held_by(sql, reader) if task.project in projects]
    yield from (("held", task) for task in sorted(held, key=lambda task: bool(task.blockers)))
    reasons: list[tuple[str, str, tuple[object, ...]]] = [
        ("interrupted", f"{begun} AND owner = ? AND expires_at <= ? {latest}", (reader[0], now)),
        ("expired", f"{begun} AND expires_at <= ? AND {free}", (now,)),
        ("ready", f"status = 'pending' AND {free}", ()),
        ("held_elsewhere", f"{begun} {store.IN_ORDER}", ()),
        ("blocked", f"status = 'blocked' {store.IN_ORDER}", ()),
    ]
    for reason, where, parameters in reasons:
        where = f"project IN {marks(len(projects))} AND {where} LIMIT 5"
        yield from ((reason, task) for task in store.select(sql, where, *projects, *parameters))
