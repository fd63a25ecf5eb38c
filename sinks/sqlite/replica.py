"""Writes members' sessions to a team server's SQLite file, which has the usual schema."""

import json
import sqlite3
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any

from pipeline.kinds import MESSAGE_KINDS
from sinks.copies import SessionCopy
from sinks.replication import Refusal, WritePlan, sessions_by_name
from sinks.rows import (
    EACH,
    EFFECT_COLUMNS,
    SELECT_TURNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    TurnRow,
    session_values,
    turn_values,
)
from sinks.sqlite import edits, fulltext
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, sync_every_commit, transaction
from sinks.sqlite.history import SqliteHistory, SqliteReader
from sinks.sqlite.tool_index import SqliteToolIndex


class SqliteReplica:
    """The `Replica` of one space in SQLite."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        with self._writing() as db:
            plan = WritePlan(SqliteReader(db), author, copies, edits.next_seq(db))
            if plan.is_retitled or _loses_text(db, plan):  # perhaps redacted since
                edits.mark_needs_scrub(db)
            _unindex(db, plan.stale_messages)
            SqliteToolIndex(db).mark_changed(plan.stale_tool_turns)
            db.executemany("UPDATE blocks SET data = ? WHERE id = ?", plan.erased_blocks())
            _drop_effects(db, plan.known)
            _replace(db, "sessions", SESSION_COLUMNS, map(session_values, plan.sessions))
            _replace(db, "turns", TURN_COLUMNS, map(turn_values, plan.turns))
            _replace(db, "effects", EFFECT_COLUMNS, plan.effects)
            db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", plan.blocks)
            _index(db, plan.messages)
            db.execute("UPDATE counters SET last_turn = ?", (plan.last_turn,))
            SqliteToolIndex(db).update(plan.added)
        return plan.refused

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        with self._writing() as db:
            own = [s for s in sessions_by_name(SqliteReader(db), sessions) if s.author == author]
            for session in own:
                sql = f"{SELECT_TURNS} WHERE session = ?"
                turns = [TurnRow(*row) for row in db.execute(sql, (session.id,))]
                _unindex(db, [turn for turn in turns if turn.kind in MESSAGE_KINDS])
                SqliteToolIndex(db).mark_changed(turns)
                _drop_effects(db, [turn.id for turn in turns])
                db.execute("DELETE FROM blocks WHERE session = ?", (session.id,))
                db.execute("DELETE FROM turns WHERE session = ?", (session.id,))
                db.execute("DELETE FROM sessions WHERE id = ?", (session.id,))
                edits.mark_needs_scrub(db)
            if for_good:
                withheld = [(name, author) for name in sessions]
                db.executemany("REPLACE INTO withheld VALUES (?, ?)", withheld)
        return len(own)

    def sessions_of(self, author: str, project: str) -> list[str]:
        with closing(connect(self._path)) as db:
            sql = "SELECT name FROM sessions WHERE author = ? AND project = ?"
            return [name for (name,) in db.execute(sql, (author, project))]

    def index_tool_use(self) -> bool:
        if not self._path.exists():
            return False
        with self._writing() as db:
            return SqliteToolIndex(db).update()

    def scrub(self) -> None:
        with closing(connect(self._path)) as db:
            edits.scrub(db, self._path)

    @asynccontextmanager
    async def backlog(self) -> AsyncIterator[SqliteBacklog]:
        async with open_connection(self._path) as db:
            yield SqliteBacklog(db)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with closing(connect(self._path)) as db:
            sync_every_commit(db)  # what is acknowledged is not sent again
            with transaction(db):
                yield db


def _loses_text(db: sqlite3.Connection, plan: WritePlan) -> bool:
    """Return whether the plan removes any stored text. A reply that only grew loses none."""
    texts = SqliteHistory(db).texts(old for old, _ in plan.rewritten)
    pairs = zip(plan.rewritten, texts, strict=True)
    return any(not new.text.startswith(text) for (_, new), (_, text) in pairs)


def _unindex(db: sqlite3.Connection, messages: list[TurnRow]) -> None:
    """Remove messages' text, indexed words, vectors and places in the backlog."""
    for turn in messages:
        sql = "DELETE FROM messages WHERE turn = ? RETURNING text"
        for (text,) in db.execute(sql, (turn.id,)).fetchall():
            fulltext.remove(db, turn.id, text)
        db.execute("DELETE FROM vectors WHERE turn = ?", (turn.id,))
        db.execute("DELETE FROM backlog WHERE at = ? AND turn = ?", (turn.at, turn.id))


def _index(db: sqlite3.Connection, messages: list[TurnRow]) -> None:
    """Store the messages' text, index it, and add them to the embedding backlog."""
    texts = [(turn.id, turn.branch, turn.text) for turn in messages]
    db.executemany("INSERT INTO messages VALUES (?, ?, ?)", texts)
    fulltext.add(db, messages)
    db.executemany("INSERT INTO backlog VALUES (?, ?)", [(turn.at, turn.id) for turn in messages])


def _drop_effects(db: sqlite3.Connection, turns: list[int]) -> None:
    db.execute(f"DELETE FROM effects WHERE turn IN {EACH}", (json.dumps(turns),))


def _replace(
    db: sqlite3.Connection, table: str, columns: Sequence[str], rows: Iterable[Any]
) -> None:
    db.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
