"""The schema, as numbered steps. Append only: a released step never changes."""

from agent_memory.knowledge.migrations import (
    m001_memory,
    m002_sync,
    m003_work,
    m004_code,
    m005_server,
    m006_team,
    m007_copies,
    m008_team_work,
)
from sinks.sqlite.migrations import Step, script

MIGRATIONS: list[Step] = [
    script(m001_memory.SQL),
    script(m002_sync.SQL),
    script(m003_work.SQL),
    script(m004_code.SQL),
    script(m005_server.SQL),
    script(m006_team.SQL),
    script(m007_copies.SQL),
    script(m008_team_work.SQL),
]
