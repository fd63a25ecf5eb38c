"""Reads and writes the tables of tasks. The rules are in `leases.py` and `transitions.py`."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from agent_memory.store.knowledge import Row, Sql, placeholders
from agent_memory.work import notices
from agent_memory.work.model import (
    OPEN,
    STATUSES,
    Blocker,
    Event,
    Holder,
    Iteration,
    KnownVersion,
    Partition,
    Step,
    Task,
)

_COLUMNS = Task.__slots__
_ITERATION = ", ".join(Iteration._fields).replace("commit", "commit_id")
_EVENT = ", ".join(Event._fields).replace("commit", "commit_id")

IN_ORDER = "ORDER BY waiting, priority, created_at, id"
LATEST_FIRST = "ORDER BY updated_at DESC, id"


def select(sql: Sql, where: str, *parameters: object) -> list[Task]:
    """Return the tasks that meet a condition, which may end in ORDER BY or LIMIT."""
    rows = sql.rows(f"SELECT {', '.join(_COLUMNS)} FROM tasks WHERE {where}", *parameters)
    return list(map(_task_from_row, rows))


def by_id(sql: Sql, id: str) -> Task | None:
    return next(iter(select(sql, "id = ?", id)), None)


def ids_where(sql: Sql, ids: Collection[str], where: str) -> set[str]:
    """Return the ids, among those given, of the tasks that meet a condition."""
    rows = sql.rows(f"SELECT id FROM tasks WHERE id IN {placeholders(len(ids))} AND {where}", *ids)
    return {id for (id,) in rows}


def held_by(sql: Sql, partition: Partition) -> list[Task]:
    """Return the tasks in a partition that its caller holds, the last changed first."""
    where = f"owner = ? AND holder = ? AND {partition.where} {LATEST_FIRST}"
    return select(sql, where, *partition.holder)


def page(sql: Sql, projects: Sequence[str], status: str, limit: int, offset: int) -> list[Task]:
    """Return a page of the tasks with one status, in the order of the board."""
    order = IN_ORDER if status in OPEN else LATEST_FIRST
    where = f"project IN {placeholders(len(projects))} AND status = ? {order} LIMIT ? OFFSET ?"
    return select(sql, where, *projects, status, limit, offset)


def count_by_status(sql: Sql, projects: Sequence[str]) -> dict[str, int]:
    """Return how many of the projects' tasks have each status, zeros included."""
    where = f"project IN {placeholders(len(projects))}"
    rows = sql.rows(f"SELECT status, count(*) FROM tasks WHERE {where} GROUP BY status", *projects)
    return dict.fromkeys(STATUSES, 0) | dict(rows)


def save(sql: Sql, task: Task) -> None:
    """Insert or update a task's own row."""
    values = [getattr(task, name) for name in _COLUMNS]
    row = [json.dumps(value) if isinstance(value, list) else value for value in values]
    changes = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS if name != "id")
    sql.run(
        f"""INSERT INTO tasks ({", ".join(_COLUMNS)}) VALUES {placeholders(len(row))}
            ON CONFLICT (id) DO UPDATE SET {changes}""",
        *row,
    )
    _update_waiting(sql, task.id)
    notices.changed(sql, task.id)


def dependencies(sql: Sql, ids: Collection[str]) -> dict[str, dict[str, bool]]:
    """Return, for each task, the ids of those that it needs and whether each is still open."""
    rows = sql.rows(
        f"""SELECT task, needs, status FROM task_dependencies LEFT JOIN tasks ON id = needs
            WHERE task IN {placeholders(len(ids))} ORDER BY needs""",
        *ids,
    )
    found: dict[str, dict[str, bool]] = defaultdict(dict)
    for task, needs, status in rows:
        found[task][needs] = status in OPEN
    return found


def waiting_for(sql: Sql, id: str) -> list[str]:
    """Return the ids of the open tasks that a task needs."""
    return [needs for needs, is_open in dependencies(sql, [id])[id].items() if is_open]


def set_dependencies(sql: Sql, id: str, needs: Collection[str]) -> None:
    sql.run("DELETE FROM task_dependencies WHERE task = ?", id)
    for other in set(needs):
        sql.run("INSERT INTO task_dependencies VALUES (?, ?)", id, other)
    _update_waiting(sql, id)


def cycle_through(sql: Sql, id: str) -> list[str]:
    """Return a cycle such as [a, b, a], in which each task needs the next, or an empty list."""
    links = sql.rows(
        """WITH RECURSIVE reached (id) AS (
               SELECT task FROM task_dependencies WHERE task = ? UNION
               SELECT needs FROM task_dependencies, reached WHERE task = reached.id)
           SELECT task, needs FROM task_dependencies, reached WHERE task = reached.id""",
        id,
    )
    needs = defaultdict(list)
    for task, other in sorted(links):
        needs[task].append(other)
    paths = [[id]]
    seen = set()
    while paths:
        path = paths.pop()
        if id in needs[path[-1]]:
            return [*path, id]
        paths += [[*path, other] for other in needs[path[-1]] if other not in seen]
        seen.update(needs[path[-1]])
    return []


def iterations(sql: Sql, id: str, last: int = 2**31 - 1) -> list[Iteration]:
    """Return a task's iterations, or only the `last` few, oldest first."""
    query = f"SELECT {_ITERATION} FROM task_iterations WHERE task = ? ORDER BY number DESC LIMIT ?"
    return [Iteration(*row) for row in reversed(sql.rows(query, id, last))]


def running_iteration(sql: Sql, id: str) -> Iteration | None:
    return next((each for each in iterations(sql, id, 1) if each.outcome == "running"), None)


def save_iteration(sql: Sql, id: str, iteration: Iteration) -> None:
    sql.run("DELETE FROM task_iterations WHERE task = ? AND number = ?", id, iteration.number)
    sql.run(
        f"INSERT INTO task_iterations VALUES {placeholders(len(iteration) + 1)}", id, *iteration
    )


def events(sql: Sql, id: str) -> list[Event]:
    """Return a task's audit trail, oldest first."""
    rows = sql.rows(f"SELECT {_EVENT} FROM task_events WHERE task = ? ORDER BY number", id)
    return [Event._make([*columns, json.loads(details)]) for *columns, details in rows]


def add_event(sql: Sql, id: str, event: Event) -> None:
    """Append an event to a task's audit trail, under the next number."""
    [(last,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_events WHERE task = ?", id)
    row = event._asdict() | {"number": last + 1, "details": json.dumps(event.details)}
    sql.run(f"INSERT INTO task_events VALUES {placeholders(len(row) + 1)}", id, *row.values())


def first_event_at(sql: Sql, id: str, session: str | None, since: int) -> int | None:
    """Return the time of a session's first event on a task at or after a time."""
    query = "SELECT min(at) FROM task_events WHERE task = ? AND session = ? AND at >= ?"
    [(at,)] = sql.rows(query, id, session, since)
    return None if at is None else int(at)


def is_provisional(sql: Sql, id: str, session: str | None) -> bool:
    """Return whether a session took a task over at its start, and has not acted on it since."""
    last = """SELECT details FROM task_events WHERE task = ? AND session = ?
              AND action != 'end_session' ORDER BY number DESC LIMIT 1"""
    rows = sql.rows(last, id, session) if session else []
    return any("provisional" in json.loads(details) for (details,) in rows)


def just_created(sql: Sql, partition: Partition) -> list[Task]:
    """Return the unclaimed tasks that the caller has created since it last did work.

    A caller is known by its session or, if its client names none, by its connection.
    """
    caller = partition.caller
    is_callers, value = "session = ?", caller.session
    if caller.connection and not caller.session:
        is_callers = "session IS NULL AND details LIKE ?"
        value = f'%"connection": {json.dumps(caller.connection)}%'
    where = f"""owner IS NULL AND status = 'pending' AND {partition.where} AND id IN (
        SELECT task FROM task_events WHERE {is_callers} AND action = 'create_task' AND at > (
            SELECT coalesce(max(at), 0) FROM task_events WHERE {is_callers} AND action NOT IN (
                'create_task', 'update_plan', 'end_session', 'revive_lease')))"""
    return select(sql, f"{where} {LATEST_FIRST}", value, value)


def last_saved_at(sql: Sql, session: str | None) -> int | None:
    """Return when a session last reported on a task or wrote a memory."""
    [(reported_at,)] = sql.rows(
        """SELECT max(at) FROM task_events WHERE session = ? AND action IN (
               'checkpoint_iteration', 'abandon_iteration', 'complete_task', 'block_task')""",
        session,
    )
    [(remembered_at,)] = sql.rows("SELECT max(at) FROM memories WHERE session = ?", session)
    return max(reported_at or 0, remembered_at or 0) or None


def known_versions(sql: Sql, where: str, *parameters: object) -> list[KnownVersion]:
    """Return the rows of `task_ledger` that meet a condition."""
    query = f"SELECT {', '.join(KnownVersion._fields)} FROM task_ledger WHERE {where}"
    return list(map(KnownVersion._make, sql.rows(query, *parameters)))


def known_version(sql: Sql, holder: Holder, id: str) -> int | None:
    """Return the version of a task that a holder was last told, if it has claimed the task."""
    found = known_versions(sql, "owner = ? AND holder = ? AND task = ?", *holder, id)
    return found[0].version if found else None


def update_known_version(sql: Sql, holder: Holder, task: Task) -> None:
    """Record that a holder knows the task's current version, or that it holds it no longer."""
    where = "owner = ? AND holder = ? AND task = ?"
    sql.run(f"DELETE FROM task_ledger WHERE {where}", *holder, task.id)
    if task.is_held_by(holder):
        known = KnownVersion(
            owner=holder.identity,
            holder=holder.name,
            task=task.id,
            version=task.version,
            at=task.updated_at,
        )
        _add_known_version(sql, known)


def set_known_versions(sql: Sql, id: str, versions: Sequence[KnownVersion]) -> None:
    """Replace all of a task's known versions. Of two for one holder, the later one is kept."""
    sql.run("DELETE FROM task_ledger WHERE task = ?", id)
    for known in {(each.owner, each.holder): each for each in versions}.values():
        _add_known_version(sql, known)


def clear(sql: Sql, id: str) -> None:
    """Delete a task and its history, ready to save it anew. What refers to it stays."""
    sql.run("DELETE FROM tasks WHERE id = ?", id)
    for table in ("task_dependencies", "task_iterations", "task_events"):
        sql.run(f"DELETE FROM {table} WHERE task = ?", id)
    _update_waiting(sql, id)
    notices.changed(sql, id)


def remove(sql: Sql, id: str) -> None:
    """Delete a task, with everything that refers to it."""
    clear(sql, id)
    sql.run("DELETE FROM task_dependencies WHERE needs = ?", id)
    for table in ("task_ledger", "task_requests"):
        sql.run(f"DELETE FROM {table} WHERE task = ?", id)
    notices.removed(sql, id)


def _add_known_version(sql: Sql, known: KnownVersion) -> None:
    sql.run(f"INSERT INTO task_ledger VALUES {placeholders(len(known))}", *known)


def _update_waiting(sql: Sql, id: str) -> None:
    """Recompute `waiting` for a task and those that need it, so that a brief needs no scan."""
    sql.run(
        f"""UPDATE tasks SET waiting = CASE WHEN EXISTS (
                SELECT 1 FROM task_dependencies JOIN tasks AS needed ON needed.id = needs
                WHERE task = tasks.id AND needed.status IN {OPEN}) THEN 1 ELSE 0 END
            WHERE id = ? OR id IN (SELECT task FROM task_dependencies WHERE needs = ?)""",
        id,
        id,
    )


def _task_from_row(row: Row) -> Task:
    *columns, steps, blockers = row
    task = Task(*columns)
    task.steps = [Step(*each) for each in json.loads(steps)]
    task.blockers = [Blocker(*each) for each in json.loads(blockers)]
    return task
