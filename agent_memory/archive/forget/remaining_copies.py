"""Finds the backups and exports that still hold what a removal takes."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agent_memory.archive.backup_log import CopyKind, logged_copies
from agent_memory.core.home import Home
from pipeline.text import digest
from sinks.rows import ForgetRules, SessionRow, TurnRow
from sinks.sqlite.removal import forget
from sinks.sqlite.removal.removal_log import RemovalRecord
from sources.files import records_in
from sources.values import from_rfc3339


def backups_holding(home: Home, removal: RemovalRecord) -> list[str]:
    """Return the paths of the logged copies that hold any of a removal, or cannot be checked."""
    holding = []
    for path, kind in logged_copies(home).items():
        try:
            if Path(path).is_file() and _CHECKS[kind](Path(path), removal):
                holding.append(path)
        except (OSError, sqlite3.Error):
            holding.append(path)
    return holding


def _open(path: Path) -> closing[sqlite3.Connection]:
    """Open a copy without changing it, or making files beside it."""
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True))


def _history_holds(path: Path, removal: RemovalRecord) -> bool:
    if not removal.rules:
        return False
    with _open(path) as db:
        return any(forget.plan(db, list(removal.rules)).turns.values())


def _knowledge_holds(path: Path, removal: RemovalRecord) -> bool:
    if not removal.knowledge:
        return False
    sql = """SELECT id FROM memories UNION ALL SELECT id FROM tasks UNION ALL SELECT id FROM anchors
             UNION ALL SELECT task || '/' || number FROM task_events
             WHERE json_extract(details, '$.forgotten') IS NULL"""
    removed = set(removal.knowledge)
    with _open(path) as db:
        return any(id in removed for (id,) in db.execute(sql))


def _export_holds(path: Path, removal: RemovalRecord) -> bool:
    rules = ForgetRules(removal.rules)
    removed = set(removal.knowledge)
    session = _session_row("", None)
    for record in records_in(path):
        with suppress(LookupError, TypeError, ValueError):  # a line that `export` did not write
            if record["type"] == "session":
                session = _session_row(record["id"], record["project"])
            elif record["type"] == "turn":
                if rules.cover(session, _turn_row(record)):
                    return True
            elif not removed.isdisjoint(_knowledge_ids(record)):
                return True
    return False


def _session_row(name: str, project: str | None) -> SessionRow:
    """Return as much of an exported session as a rule looks at."""
    return SessionRow(id=0, name=name, agent="", native_id="", tag="", project=project)


def _turn_row(record: dict[str, Any]) -> TurnRow:
    """Return as much of an exported turn as a rule looks at."""
    return TurnRow(
        key=int(record["key"], 16),
        kind=record["kind"],
        at=from_rfc3339(record["at"]) or 0,
        digest=digest(record["text"]),
        id=0, session=0, position=0, ref=0, flags=0, block=0, start=0, size=0, call=0, seq=0,
    )  # fmt: skip


def _knowledge_ids(record: dict[str, Any]) -> Iterator[str]:
    """Yield the id of an exported item and, for a task, those of its events that have text."""
    yield record["id"]
    for event in record.get("events", ()):
        if not event["details"].get("forgotten"):
            yield f"{record['id']}/{event['number']}"


_CHECKS: dict[CopyKind, Callable[[Path, RemovalRecord], bool]] = {
    "history": _history_holds,
    "knowledge": _knowledge_holds,
    "export": _export_holds,
}
