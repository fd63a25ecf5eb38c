"""The schema, as numbered steps. Append only: a released step never changes."""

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
]
MIGRATIONS: list[Step] = list(map(script, SCRIPTS))
