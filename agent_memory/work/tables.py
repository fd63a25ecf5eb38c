"""Work's tables. The rules are in `fence.py` and `changes.py`."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from agent_memory.store.knowledge import Row, Sql, placeholders
from agent_memory.work.model import OPEN, Blocker, Entry, Event, Holder, Iteration, Side, Step, Task

_COLUMNS = Task.__slots__
_ITERATION = ", ".join(Iteration._fields).replace("commit", "commit_id")
_EVENT = ", ".join(Event._fields).replace("commit", "commit_id")

IN_ORDER = "ORDER BY waiting, priority, created_at, id"
AMONG_COPIES = "IN (SELECT task FROM task_copies)"


def select(sql: Sql, where: str, *parameters: object) -> list[Task]:
    rows = sql.rows(f"SELECT {', '.join(_COLUMNS)} FROM tasks WHERE {where}", *parameters)
    return list(map(_task, rows))


def by_id(sql: Sql, id: str) -> Task | None:
    return next(iter(select(sql, "id = ?", id)), None)


def held_by(sql: Sql, side: Side) -> list[Task]:
    """The one that was changed last comes first."""
    where = f"owner = ? AND holder = ? AND {side.where} ORDER BY updated_at DESC, id"
    return select(sql, where, *side.holder)


def copies(sql: Sql, ids: Collection[str]) -> dict[str, tuple[str, str]]:
    """Those that live on a team server, each with its scope and its project there."""
    query = f"SELECT task, scope, shared_as FROM task_copies WHERE task IN {placeholders(len(ids))}"
    return {id: (scope, project) for id, scope, project in sql.rows(query, *ids)}


def counts(sql: Sql, projects: Sequence[str]) -> dict[str, int]:
    where = f"project IN {placeholders(len(projects))}"
    return dict(
        sql.rows(f"SELECT status, count(*) FROM tasks WHERE {where} GROUP BY status", *projects)
    )


def save(sql: Sql, task: Task) -> None:
    values = [getattr(task, name) for name in _COLUMNS]
    row = [json.dumps(value) if isinstance(value, list) else value for value in values]
    changes = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[1:])
    sql.run(
        f"""INSERT INTO tasks ({", ".join(_COLUMNS)}) VALUES {placeholders(len(row))}
            ON CONFLICT (id) DO UPDATE SET {changes}""",
        *row,
    )
    _mark_waiting(sql, task.id)
    _mark_changed(sql, task.id)


def publish(sql: Sql, id: str, member: str) -> None:
    """On a team server: from now on, members' machines hear of each change to it."""
    sql.run(
        """INSERT INTO task_changes VALUES (?, 0, ?, NULL)
           ON CONFLICT (task) DO UPDATE SET member = excluded.member, receipt = NULL""",
        *(id, member),
    )
    _mark_changed(sql, id)


def dependencies(sql: Sql, ids: Collection[str]) -> dict[str, dict[str, bool]]:
    """For each task, those that it needs, and whether each is still open."""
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
    return [needs for needs, is_open in dependencies(sql, [id])[id].items() if is_open]


def set_dependencies(sql: Sql, id: str, needs: Collection[str]) -> None:
    sql.run("DELETE FROM task_dependencies WHERE task = ?", id)
    for other in set(needs):
        sql.run("INSERT INTO task_dependencies VALUES (?, ?)", id, other)
    _mark_waiting(sql, id)


def cycle_through(sql: Sql, id: str) -> list[str]:
    """As in [a, b, a], where each needs the next. Empty if there is none."""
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
    paths, seen = [[id]], set()
    while paths:
        path = paths.pop()
        if id in needs[path[-1]]:
            return [*path, id]
        paths += [[*path, other] for other in needs[path[-1]] if other not in seen]
        seen.update(needs[path[-1]])
    return []


def iterations(sql: Sql, id: str, last: int = 2**31 - 1) -> list[Iteration]:
    """Oldest first."""
    query = f"SELECT {_ITERATION} FROM task_iterations WHERE task = ? ORDER BY number DESC LIMIT ?"
    return [Iteration(*row) for row in reversed(sql.rows(query, id, last))]


def running(sql: Sql, id: str) -> Iteration | None:
    return next((each for each in iterations(sql, id, 1) if each.outcome == "running"), None)


def save_iteration(sql: Sql, id: str, iteration: Iteration) -> None:
    sql.run("DELETE FROM task_iterations WHERE task = ? AND number = ?", id, iteration.number)
    sql.run(
        f"INSERT INTO task_iterations VALUES {placeholders(len(iteration) + 1)}", id, *iteration
    )


def events(sql: Sql, id: str) -> list[Event]:
    rows = sql.rows(f"SELECT {_EVENT} FROM task_events WHERE task = ? ORDER BY number", id)
    return [Event._make([*row[:-1], json.loads(row[-1])]) for row in rows]


def add_event(sql: Sql, id: str, event: Event) -> None:
    """It is given the next number."""
    [(last,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_events WHERE task = ?", id)
    row = (id, last + 1, *event[1:-1], json.dumps(event.details))
    sql.run(f"INSERT INTO task_events VALUES {placeholders(len(row))}", *row)


def entries(sql: Sql, where: str, *parameters: object) -> list[Entry]:
    query = f"SELECT {', '.join(Entry._fields)} FROM task_ledger WHERE {where}"
    return list(map(Entry._make, sql.rows(query, *parameters)))


def known_version(sql: Sql, holder: Holder, id: str) -> int | None:
    """The one that a holder last had of a task."""
    found = entries(sql, "owner = ? AND holder = ? AND task = ?", *holder, id)
    return found[0].version if found else None


def enter_in_ledger(sql: Sql, holder: Holder, task: Task) -> None:
    where = "owner = ? AND holder = ? AND task = ?"
    sql.run(f"DELETE FROM task_ledger WHERE {where}", *holder, task.id)
    if task.is_with(holder):
        add_entry(sql, Entry(*holder, task.id, task.version, task.updated_at))


def add_entry(sql: Sql, entry: Entry) -> None:
    sql.run(f"INSERT INTO task_ledger VALUES {placeholders(len(entry))}", *entry)


def erase(sql: Sql, id: str) -> None:
    """What other tasks say of it stays."""
    sql.run("DELETE FROM tasks WHERE id = ?", id)
    for table in ("dependencies", "iterations", "events"):
        sql.run(f"DELETE FROM task_{table} WHERE task = ?", id)
    _mark_waiting(sql, id)
    _mark_changed(sql, id)


def remove(sql: Sql, id: str) -> None:
    """With all that names it."""
    erase(sql, id)
    sql.run("DELETE FROM task_dependencies WHERE needs = ?", id)
    for table in ("ledger", "requests", "copies", "redactions"):
        sql.run(f"DELETE FROM task_{table} WHERE task = ?", id)


def _mark_changed(sql: Sql, id: str) -> None:
    """Numbers keep up with the clock, so that a restored backup does not give any out again."""
    sql.run(
        """UPDATE task_changes SET number = (
               SELECT CASE WHEN max(number) < ? THEN ? ELSE max(number) + 1 END FROM task_changes)
           WHERE task = ?""",
        *(sql.now(), sql.now(), id),
    )


def _mark_waiting(sql: Sql, id: str) -> None:
    """A task and those that need it. It lets a brief find the next task without a scan."""
    sql.run(
        f"""UPDATE tasks SET waiting = CASE WHEN EXISTS (
                SELECT 1 FROM task_dependencies JOIN tasks AS needed ON needed.id = needs
                WHERE task = tasks.id AND needed.status IN {OPEN}) THEN 1 ELSE 0 END
            WHERE id = ? OR id IN (SELECT task FROM task_dependencies WHERE needs = ?)""",
        *(id, id),
    )


def _task(row: Row) -> Task:
    task = Task(*row[:-2])
    task.steps = [Step(*each) for each in json.loads(row[-2])]
    task.blockers = [Blocker(*each) for each in json.loads(row[-1])]
    return task
