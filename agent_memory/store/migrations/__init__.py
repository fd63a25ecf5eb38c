"""The knowledge schema, as numbered steps. Append only: a released step never changes."""

import sqlite3

from agent_memory.store.migrations import (
    m001_memory,
    m002_sync,
    m003_work,
    m004_code,
    m005_server,
    m006_team,
    m007_copies,
    m008_team_work,
    m009_visitors,
    m010_eras,
    m011_withdrawals,
    m012_task_views,
    m013_change_log,
)
from sinks.sqlite.migrations import Step, script

SCRIPTS = [
    m001_memory.SQL,
    m002_sync.SQL,
    m003_work.SQL,
    m004_code.SQL,
    m005_server.SQL,
    m006_team.SQL,
    m007_copies.SQL,
    m008_team_work.SQL,
    m009_visitors.SQL,
    m010_eras.SQL,
    m011_withdrawals.SQL,
    m012_task_views.SQL,
    m013_change_log.SQL,
]
# Statements that follow a script in SQLite, and that PostgreSQL does not need.
_SQLITE_ONLY = {
    m012_task_views.SQL: m012_task_views.SQLITE_ONLY,
    m013_change_log.SQL: m013_change_log.SQLITE_ONLY,
}


def _sqlite_step(statements: str) -> Step:
    def step(db: sqlite3.Connection) -> None:
        script(statements)(db)
        for statement in _SQLITE_ONLY.get(statements, []):
            db.execute(statement)

    return step


MIGRATIONS: list[Step] = list(map(_sqlite_step, SCRIPTS))
