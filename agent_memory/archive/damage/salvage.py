"""Fills an empty database from a damaged one's pages, for `repair` and `export`.

Salvaged rows may not fit together. What other rows imply is rebuilt, and the rest is dropped.
"""

import sqlite3
from collections.abc import Iterator

from agent_memory.archive.damage import applied_removals
from agent_memory.archive.damage.integrity import INVALID_KNOWLEDGE
from agent_memory.archive.damage.losses import DataLoss, in_tables
from agent_memory.memory import tables
from agent_memory.memory.model import PROJECTS, ROOT, Memory, Version, folder_of
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql, SqliteSql
from agent_memory.store.migrations import MIGRATIONS as KNOWLEDGE_STEPS
from agent_memory.store.projects import PROJECT_TABLES, known_projects, record_project
from pipeline.clock import now
from sinks.sqlite.database import transaction
from sinks.sqlite.migrations import MIGRATIONS as HISTORY_STEPS
from sinks.sqlite.repair.pages import Pages
from sinks.sqlite.repair.rebuild import HistoryLosses, ReadAgain, rebuild_history
from sinks.sqlite.repair.salvage import Salvage

_SEARCH_INDEX = ("memory_index", "memory_vectors")
_REBUILT_TABLES = (*_SEARCH_INDEX, "memories", "memory_links", "sqlite_sequence")


def salvage_history(pages: Pages, db: sqlite3.Connection, read_again: ReadAgain) -> HistoryLosses:
    """Fill `db` with the readable history, and return what is lost."""
    salvage = Salvage(pages, db, HISTORY_STEPS)
    salvage.run()
    losses = rebuild_history(db, salvage, read_again)
    applied_removals.restore_in_history(pages, db)
    return losses


def salvage_knowledge(pages: Pages, db: sqlite3.Connection) -> list[DataLoss]:
    """Fill `db` with the readable knowledge, and return what is lost."""
    salvage = Salvage(pages, db, KNOWLEDGE_STEPS)
    salvage.run()
    applied_removals.restore_in_knowledge(pages, db)
    with transaction(db):
        return _rebuild_knowledge(SqliteSql(db, now), salvage.lost_rows)


def _rebuild_knowledge(sql: Sql, lost_rows: dict[str, int | None]) -> list[DataLoss]:
    """Make salvaged knowledge consistent, and return what it lacks."""
    for table, is_invalid in INVALID_KNOWLEDGE.items():
        if count := sql.run(f"DELETE FROM {table} WHERE {is_invalid}"):
            lost_rows[table] = (lost_rows.get(table) or 0) + count
    for table in _SEARCH_INDEX:
        sql.run(f"DELETE FROM {table}")
    for table in PROJECT_TABLES:
        for (project,) in sql.rows(f"SELECT DISTINCT project FROM {table} WHERE project != ''"):
            record_project(sql, project)
    losses = [
        *_rebuild_memories(sql, lost_links="memory_links" in lost_rows),
        *_rebuild_tasks(sql),
        *_drop_incomplete_anchors(sql),
    ]
    tables.reindex(sql)
    unexplained = {
        table: count for table, count in lost_rows.items() if table not in _REBUILT_TABLES
    }
    return [*losses, *in_tables(unexplained)]


def _rebuild_memories(sql: Sql, lost_links: bool) -> Iterator[DataLoss]:
    for (id,) in sql.rows("SELECT id FROM memories UNION SELECT memory FROM memory_versions"):
        memory = tables.get(sql, id)
        versions = tables.versions(sql, id)
        if memory is None:
            memory = tables.with_free_name(sql, _memory_from_versions(sql, id, versions))
            tables.rewrite(sql, memory, versions)
            message = f"{memory.path} was rebuilt from its versions, without its origin."
        elif not versions:
            # Not with `erase`, which would tell a team server to drop its good copy.
            sql.run("DELETE FROM memories WHERE id = ?", id)
            sql.run("DELETE FROM memory_links WHERE memory = ?", id)
            change_log.mark_not_replicated(sql, id)
            message = f"{memory.path} is lost. Its summary was: {memory.summary}"
        elif [each.version for each in versions] != list(range(1, memory.version + 1)):
            tables.rewrite(sql, memory, versions)
            latest = "with" if versions[-1].version == memory.version else "without"
            message = f"{memory.path} has {len(versions)} of its versions, {latest} the latest."
        else:
            if lost_links and versions[-1].links:
                tables.rewrite(sql, memory, versions)
            continue
        yield DataLoss("memory", id, message, project=memory.project or None)


def _memory_from_versions(sql: Sql, id: str, versions: list[Version]) -> Memory:
    """Return a memory's row as its versions imply it."""
    last = versions[-1]
    project = ""
    name = last.path.removeprefix(f"{ROOT}/")
    if last.path.startswith(f"{PROJECTS}/"):
        key, _, name = last.path.removeprefix(f"{PROJECTS}/").partition("/")
        known = (each for each in known_projects(sql) if folder_of(each) == f"{PROJECTS}/{key}")
        project = next(known, key)  # its next caller adopts a bare key
        record_project(sql, project)
    # A pin is kept only while nobody but the person has written since.
    pin_changes = [
        version.action
        for version in versions
        if version.action in ("pin", "unpin", "delete") or version.agent
    ]
    return Memory(
        id=id,
        project=project,
        name=name,
        version=last.version,
        type=last.type,
        summary="",
        pinned=pin_changes[-1:] == ["pin"] and not last.author,
        deleted=last.action == "delete",
        origin=None,
        agent=last.agent,
        session=last.session,
        at=last.at,
        owner=versions[0].author,
    )


def _rebuild_tasks(sql: Sql) -> Iterator[DataLoss]:
    is_lost = "NOT IN (SELECT id FROM tasks)"
    for (id,) in sql.rows(f"SELECT DISTINCT task FROM task_events WHERE task {is_lost}"):
        yield DataLoss("task", id, f"The task {id} is lost.")
    for table in ("dependencies", "iterations", "events", "ledger", "requests", "copies"):
        sql.run(f"DELETE FROM task_{table} WHERE task {is_lost}")
    # `forget` and `import` know a task by the event that created it.
    lacks_first = "id NOT IN (SELECT task FROM task_events WHERE number = 1)"
    for id, project in sql.rows(f"SELECT id, project FROM tasks WHERE {lacks_first}"):
        yield DataLoss("task", id, f"The task {id} lost events.", project=project)
    sql.run(
        f"""INSERT INTO task_events (task, number, at, action, identity, version, epoch, details)
            SELECT id, 1, created_at, 'create_task', 'unknown', 1, 0, '{{}}' FROM tasks
            WHERE {lacks_first}"""
    )


def _drop_incomplete_anchors(sql: Sql) -> Iterator[DataLoss]:
    complete = "SELECT id FROM anchors INTERSECT SELECT anchor FROM anchor_sightings"
    named = """SELECT id FROM anchors UNION SELECT anchor FROM anchor_sightings
               UNION SELECT anchor FROM anchor_attachments"""
    for (id,) in sql.rows(f"SELECT id FROM ({named}) WHERE id NOT IN ({complete})"):
        sql.run("DELETE FROM anchors WHERE id = ?", id)
        sql.run("DELETE FROM anchor_sightings WHERE anchor = ?", id)
        sql.run("DELETE FROM anchor_attachments WHERE anchor = ?", id)
        change_log.mark_not_replicated(sql, id)
        yield DataLoss("anchor", id, f"The anchor {id} is lost.")
