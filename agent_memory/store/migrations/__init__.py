"""The knowledge schema, as numbered steps. Append only: a released step never changes."""

import sqlite3

from sinks.sqlite.migrations import Step, script

# The modules of this package. Each has `SQL`, and may have statements that follow it in SQLite
# alone, as `SQLITE_ONLY`.
_MODULES = (
    "m001_memory",
    "m002_sync",
    "m003_work",
    "m004_code",
    "m005_server",
    "m006_team",
    "m007_copies",
    "m008_team_work",
    "m009_visitors",
    "m010_eras",
    "m011_withdrawals",
    "m012_task_views",
    "m013_change_log",
)


def _sqlite_step(name: str) -> Step:
    """Return a step that imports its module when it runs, since a hook only counts the steps."""

    def step(db: sqlite3.Connection) -> None:
        from importlib import import_module

        module = import_module(f"{__name__}.{name}")
        script(module.SQL)(db)
        for statement in getattr(module, "SQLITE_ONLY", []):
            db.execute(statement)

    return step


MIGRATIONS: list[Step] = list(map(_sqlite_step, _MODULES))
