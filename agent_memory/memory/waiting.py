"""Texts that were written elsewhere, and wait beside a stored memory that they conflict with.

They are memories' text like any other, so showing, redacting and forgetting them belong here.
Whoever stores one decides when it stops waiting. The stored memory in its way is its *rival*: an
older state of itself, or another memory at its path.
"""

import json
from typing import Any, NamedTuple

from agent_memory.memory.model import Memory, Version
from agent_memory.memory.records import parse_memory, to_record
from agent_memory.store.knowledge import Sql
from pipeline.redaction import Redactor

RIVAL_IDS = "SELECT rival FROM memory_conflicts"  # a subquery


class WaitingText(NamedTuple):
    """The other side of a conflict."""

    memory: Memory
    version: Version


def add(sql: Sql, record: dict[str, Any], rival: str) -> None:
    """Store the record of a memory with one version, in place of any with the same id."""
    remove(sql, record["id"])
    insert = "INSERT INTO memory_conflicts VALUES (?, ?, ?)"
    sql.run(insert, record["id"], rival, json.dumps(record))


def remove(sql: Sql, id: str) -> None:
    """Delete the waiting text that has this id."""
    sql.run("DELETE FROM memory_conflicts WHERE id = ?", id)


def update_conflict_flags(sql: Sql) -> None:
    """Set `conflict` on exactly the rivals. Call it after any `add` or `remove`."""
    sql.run(f"UPDATE memories SET conflict = 0 WHERE conflict = 1 AND id NOT IN ({RIVAL_IDS})")
    sql.run(f"UPDATE memories SET conflict = 1 WHERE conflict = 0 AND id IN ({RIVAL_IDS})")


def exists(sql: Sql) -> bool:
    """Return whether any text is waiting."""
    return bool(sql.rows("SELECT 1 FROM memory_conflicts LIMIT 1"))


def record_with_id(sql: Sql, id: str) -> dict[str, Any] | None:
    """Return the waiting record that has this id, as it was given to `add`."""
    rows = sql.rows("SELECT copy FROM memory_conflicts WHERE id = ?", id)
    return next((json.loads(record) for (record,) in rows), None)


def records(sql: Sql, rival: str | None = None) -> list[dict[str, Any]]:
    """Return the records that wait beside one memory, or beside any."""
    select = "SELECT copy FROM memory_conflicts WHERE rival = coalesce(?, rival) ORDER BY id"
    return [json.loads(record) for (record,) in sql.rows(select, rival)]


def texts(sql: Sql, rival: str | None = None) -> list[WaitingText]:
    """Return the texts that wait beside one memory, or beside any."""
    parsed = (parse_memory(record, Redactor(())) for record in records(sql, rival))
    return [WaitingText(memory, version) for memory, [version] in parsed]


def redact(sql: Sql, redactor: Redactor) -> int:
    """Redact every waiting text again, and return how many changed."""
    changed = 0
    for record in records(sql):
        redacted = record | to_record(*parse_memory(record, redactor))
        if redacted != record:
            update = "UPDATE memory_conflicts SET copy = ? WHERE id = ?"
            changed += sql.run(update, json.dumps(redacted), record["id"])
    return changed
