"""Reads OpenCode's database. It holds credentials too, so each query names what it copies."""

import heapq
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pipeline.protocols import Transcript
from sources.lines import parse_object
from sources.opencode.history import LATEST_MESSAGES, History, Message
from sources.recorder import Recorder
from sources.snapshot import Columns, optional, snapshot
from sources.values import from_epoch, text_or_none

RECENT_SESSIONS = 32


class Layout(NamedTuple):
    """The names of the tables in one version of the schema."""

    sessions: str
    messages: str
    parts: str


V1 = Layout("session", "message", "part")
V2 = Layout("session_v2", "session_message", "session_part")
V2_PREVIEW = V2._replace(sessions="session")  # opencode-next.db


def _layouts(columns: Columns) -> list[Layout]:
    """Return the layouts that the database has, newest first.

    V1 has V2's table of messages too, unused.
    """
    if columns(V2.sessions):
        return [V2, V1] if columns(V1.sessions) and columns(V1.messages) else [V2]
    if columns(V1.messages):
        return [V1]
    # A database that is being made has no tables yet. One of an unknown layout fails, by name.
    return [V2_PREVIEW] if columns("project") or columns(V2.messages) else []


class Listing:
    """Lists a database's sessions, each with a revision that needs no message's text.

    Rows change in place without moving their session's time. Recent versions count each session's
    writes; for the others, we look at the times of its latest rows.
    """

    def __init__(self) -> None:
        self._latest_rows: dict[Path, dict[tuple[str, str], str]] = defaultdict(dict)

    def thorough(self, database: Path) -> list[Transcript]:
        """List the sessions, checking the latest rows of every one."""
        return self._list(database, -1)  # to SQLite, no limit

    def quick(self, database: Path) -> list[Transcript]:
        """List the sessions, assuming that only the recent ones have rows that changed."""
        return self._list(database, RECENT_SESSIONS)

    def _list(self, database: Path, recent: int) -> list[Transcript]:
        path = str(database)
        latest_rows = self._latest_rows[database]
        revisions = defaultdict(list)
        with snapshot(path, _listing, recent=recent) as copy:
            for id, layout, updated, rows, *about in copy.execute("SELECT * FROM listing"):
                rows = latest_rows[id, layout] = rows or latest_rows.get((id, layout), "")
                revisions[str(id)].append((from_epoch(updated) or 0, rows, repr(about)))
        return [
            Transcript(id, path, revision=repr(each), modified_at=max(each)[0])
            for id, each in revisions.items()
        ]


def _listing(columns: Columns) -> dict[str, str]:
    queries = [_revisions(layout, columns) for layout in _layouts(columns)]
    return {"listing": " UNION ALL ".join(queries) or "SELECT 1 WHERE 0"}


def _revisions(layout: Layout, columns: Columns) -> str:
    recent = f"SELECT id FROM live.{layout.sessions} ORDER BY time_updated DESC LIMIT :recent"
    messages = f"FROM live.{layout.messages} WHERE session_id = s.id"
    parts = f"""
        SELECT count(*) || '/' || total(time_updated) FROM live.{layout.parts}
        WHERE message_id = m.id"""
    latest = f"""
        SELECT group_concat(time_updated || '/' || ({parts if columns(layout.parts) else 0}))
        FROM (SELECT id, time_updated {messages}
              ORDER BY time_created DESC, id DESC LIMIT {LATEST_MESSAGES}) AS m"""
    writes = "SELECT seq FROM live.event_sequence WHERE aggregate_id = s.id"
    return f"""
        SELECT id, '{layout.sessions}' AS layout, time_updated,
            CASE WHEN id IN ({recent})
                THEN (SELECT count(*) {messages}) || ' ' || coalesce(({latest}), '') END AS latest,
            title, directory, length({optional(columns(layout.sessions), "revert")}) AS revert,
            ({writes if columns("event_sequence") else "NULL"}) AS writes
        FROM live.{layout.sessions} AS s"""


@contextmanager
def open_history(transcript: Transcript, out: Recorder) -> Iterator[History]:
    """Open a session from a snapshot. Raises FileNotFoundError if it has been deleted."""
    with snapshot(transcript.path, _one_session, id=transcript.native_id) as copy:
        found = copy.execute("SELECT * FROM sessions").fetchone()
        if found is None:
            raise FileNotFoundError(transcript.path)
        directory, title, version, created, spawned_by, forked_from, revert = found
        # V1 may have carried on with a session after V2 copied it, and so may V2.
        each_layout = (_messages(copy, layout, out) for layout in (V2, V1))
        yield History(
            directory=directory,
            title=title,
            version=version,
            created=from_epoch(created),
            spawned_by=text_or_none(spawned_by),
            forked_from=text_or_none(forked_from),
            revert=parse_object(revert, Counter()),
            messages=heapq.merge(*each_layout, key=lambda message: message.created or 0),
        )


def _messages(copy: sqlite3.Connection, layout: Layout, out: Recorder) -> Iterator[Message]:
    if not copy.execute(f"PRAGMA table_info({layout.messages})").fetchall():
        return
    copy.execute(f"CREATE INDEX {layout.parts}_by_message ON {layout.parts} (message_id)")
    query = f"SELECT type, data FROM {layout.parts} WHERE message_id = ? ORDER BY rowid"
    for id, type, created, data in copy.execute(f"SELECT * FROM {layout.messages} ORDER BY rowid"):
        parts = []
        size = len(data or b"")
        for part_type, document in copy.execute(query, (id,)):
            size += len(document or b"")
            if part := parse_object(document, out.skipped):
                parts.append({"type": part_type} | part)
        yield Message(
            id=id,
            type=type,
            created=from_epoch(created),
            data=parse_object(data, out.skipped),
            parts=parts,
            size=size,
        )


def _one_session(columns: Columns) -> dict[str, str]:
    layouts = _layouts(columns)
    sessions = " UNION ALL ".join(_session(layout, columns) for layout in layouts)
    tables = {"sessions": sessions or "SELECT 1 WHERE 0"}
    for layout in layouts:
        is_v1 = layout is V1
        type_column = "NULL AS type" if is_v1 else "type"
        tables[layout.messages] = f"""
            SELECT id, {type_column}, time_created, CAST(data AS BLOB) AS data
            FROM live.{layout.messages}
            WHERE session_id = :id AND {_not_upgraded(columns) if is_v1 and V2 in layouts else 1}
            ORDER BY {"time_created, id" if is_v1 else "seq"}"""
        parts = f"""
            SELECT message_id, {type_column}, CAST(data AS BLOB) AS data FROM live.{layout.parts}
            WHERE message_id IN (SELECT id FROM main.{layout.messages})
            ORDER BY message_id, {"id" if is_v1 else "ordinal"}"""
        no_parts = "SELECT 1 AS message_id, 1 AS type, 1 AS data WHERE 0"
        tables[layout.parts] = parts if columns(layout.parts) else no_parts
    return tables


def _not_upgraded(columns: Columns) -> str:
    """Return the SQL condition that a V1 message is newer than the upgrade to V2.

    An older one that V2 lacks was merged into another there, or undone.
    """
    upgraded_at = "SELECT time_created FROM live.kv WHERE key = 'migration.v1-v2'"
    return f"""(
        NOT EXISTS (SELECT 1 FROM live.{V2.sessions} WHERE id = :id)
        OR time_created > ({upgraded_at if columns("kv") else "NULL"})
            AND id NOT IN (SELECT id FROM main.{V2.messages}))"""


def _session(layout: Layout, columns: Columns) -> str:
    has = columns(layout.sessions)
    # V1 names no fork's origin. Its last copy has the time of a message that was first said there.
    origin = f"""
        WITH last_copy AS MATERIALIZED (
            SELECT max(time_created) AS at FROM live.{layout.messages}
            WHERE session_id = s.id AND time_created < s.time_created)
        SELECT o.id FROM last_copy CROSS JOIN live.{layout.sessions} AS o
        WHERE at NOTNULL AND o.time_created <= at AND EXISTS (
            SELECT 1 FROM live.{layout.messages} WHERE session_id = o.id AND time_created = at)"""
    return f"""
        SELECT directory, title, version, time_created, parent_id,
            coalesce({optional(has, "fork_session_id")}, ({origin})) AS forked_from,
            CAST({optional(has, "revert")} AS BLOB) AS revert
        FROM live.{layout.sessions} AS s WHERE id = :id"""
