"""A team server's history, in a file like any other store's."""

import json
import sqlite3
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path
from typing import Any

from pipeline.kinds import MESSAGE_KINDS
from sinks.copies import SessionCopy
from sinks.replica import Refusal
from sinks.sqlite import blocks, editing
from sinks.sqlite.backlog import SqliteBacklog
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.rows import (
    EACH,
    EFFECT_COLUMNS,
    FORGOTTEN,
    PRUNED,
    SELECT_SESSIONS,
    SELECT_TURNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    SessionRow,
    TurnRow,
    session_values,
    turn_values,
)
from sinks.sqlite.words import UNINDEX, indexed

_IS_FORGOTTEN = "SELECT 1 FROM withheld WHERE session = ? AND author = ?"
_BLOCK = attrgetter("block")


class SqliteReplica:
    def __init__(self, path: Path) -> None:
        self._path = path

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        refused: dict[str, Refusal] = {}
        with self._writing() as db:
            for copy in copies:
                name = copy.session.name
                held = _session_named(db, name)
                if held and held.author != author:
                    refused[name] = "taken"
                elif db.execute(_IS_FORGOTTEN, (name, author)).fetchone():
                    refused[name] = "forgotten"
                else:
                    copy.session.author = author
                    _store(db, copy, held)
        return refused

    def sessions_of(self, author: str, project: str) -> list[str]:
        with closing(connect(self._path)) as db:
            sql = "SELECT name FROM sessions WHERE author = ? AND project = ?"
            return [name for (name,) in db.execute(sql, (author, project))]

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        with self._writing() as db:
            found = [_session_named(db, name) for name in set(sessions)]
            own = [session for session in found if session and session.author == author]
            for session in own:
                sql = f"{SELECT_TURNS} WHERE session = ?"
                turns = [TurnRow(*row) for row in db.execute(sql, (session.id,))]
                _unindex(db, turns)
                _drop_effects(db, turns)
                db.execute("DELETE FROM blocks WHERE session = ?", (session.id,))
                db.execute("DELETE FROM turns WHERE session = ?", (session.id,))
                db.execute("DELETE FROM sessions WHERE id = ?", (session.id,))
                editing.demand_scrub(db)
            gone = [(name, author) for name in sessions] * for_good
            db.executemany("REPLACE INTO withheld VALUES (?, ?)", gone)
        return len(own)

    def scrub(self) -> None:
        with closing(connect(self._path)) as db:
            editing.scrub(db, self._path)

    @asynccontextmanager
    async def backlog(self) -> AsyncIterator[SqliteBacklog]:
        async with open_connection(self._path) as db:
            yield SqliteBacklog(db)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with closing(connect(self._path)) as db:
            db.execute("PRAGMA synchronous = FULL")  # what is acknowledged is not sent again
            with transaction(db):
                yield db


def _session_named(db: sqlite3.Connection, name: str) -> SessionRow | None:
    row = db.execute(f"{SELECT_SESSIONS} WHERE name = ?", (name,)).fetchone()
    return SessionRow(*row) if row else None


def _store(db: sqlite3.Connection, copy: SessionCopy, held: SessionRow | None) -> None:
    session = copy.session
    [(last_session,)] = db.execute("SELECT coalesce(max(id), 0) FROM sessions")
    session.id, session.seq = held.id if held else last_session + 1, editing.next_seq(db)
    if held and held.title not in (None, "", session.title):  # perhaps redacted since
        editing.demand_scrub(db)
    _replace(db, "sessions", SESSION_COLUMNS, [session_values(session)])

    sql = f"{SELECT_TURNS} WHERE session = ? AND ref IN {EACH}"
    rows = db.execute(sql, (session.id, json.dumps([turn.ref for turn in copy.turns])))
    before = {turn.ref: turn for turn in starmap(TurnRow, rows)}
    arriving = {turn.ref: turn for turn in copy.turns}
    turns = [
        t for ref, t in arriving.items() if not (ref in before and before[ref].flags & FORGOTTEN)
    ]
    rewritten = [t for t in turns if t.ref not in before or not _says_the_same(before[t.ref], t)]
    _erase_texts(db, [before[turn.ref] for turn in rewritten if turn.ref in before], arriving)
    [(last_turn,)] = db.execute("SELECT last_turn FROM counters")
    for turn in turns:
        turn.session, turn.seq = session.id, session.seq
        if old := before.get(turn.ref):
            turn.id, turn.block, turn.start, turn.size = old.id, old.block, old.start, old.size
        else:
            turn.id = last_turn = last_turn + 1
    db.execute("UPDATE counters SET last_turn = ?", (last_turn,))
    _add_texts(db, [turn for turn in rewritten if not turn.flags & (FORGOTTEN | PRUNED)])
    _replace(db, "turns", TURN_COLUMNS, list(map(turn_values, turns)))

    _drop_effects(db, [turn for turn in turns if turn.ref in before])
    calls = {turn.ref: turn.id for turn in turns if not turn.flags & FORGOTTEN}
    effects = [(calls[ref], *facts, session.seq) for ref, *facts in copy.effects if ref in calls]
    _replace(db, "effects", EFFECT_COLUMNS, effects)


def _says_the_same(old: TurnRow, new: TurnRow) -> bool:
    is_gone_or_back = (old.flags ^ new.flags) & (FORGOTTEN | PRUNED)
    return (old.digest, old.kind, old.at) == (new.digest, new.kind, new.at) and not is_gone_or_back


def _erase_texts(db: sqlite3.Connection, old: list[TurnRow], arriving: dict[int, TurnRow]) -> None:
    old = [turn for turn in old if not turn.flags & PRUNED]
    if any(
        not arriving[turn.ref].text.startswith(text) for turn, text in SqliteHistory(db).texts(old)
    ):
        editing.demand_scrub(db)
    _unindex(db, old)
    others = sorted((turn for turn in old if turn.kind not in MESSAGE_KINDS), key=_BLOCK)
    for block, turns in groupby(others, _BLOCK):
        [(data,)] = db.execute("SELECT data FROM blocks WHERE id = ?", (block,))
        db.execute("UPDATE blocks SET data = ? WHERE id = ?", (blocks.without(turns, data), block))


def _unindex(db: sqlite3.Connection, turns: list[TurnRow]) -> None:
    for turn in (each for each in turns if each.kind in MESSAGE_KINDS):
        sql = "DELETE FROM messages WHERE turn = ? RETURNING text"
        for (text,) in db.execute(sql, (turn.id,)).fetchall():
            db.execute(UNINDEX, (turn.id, indexed(text)))
        db.execute("DELETE FROM vectors WHERE turn = ?", (turn.id,))
        db.execute("DELETE FROM backlog WHERE at = ? AND turn = ?", (turn.at, turn.id))


def _add_texts(db: sqlite3.Connection, turns: list[TurnRow]) -> None:
    messages = [turn for turn in turns if turn.kind in MESSAGE_KINDS]
    [(last_block,)] = db.execute("SELECT coalesce(max(id), 0) FROM blocks")
    packed = blocks.pack((turn for turn in turns if turn.kind not in MESSAGE_KINDS), last_block)
    db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", packed)
    texts = [(turn.id, turn.branch, turn.text) for turn in messages]
    db.executemany("INSERT INTO messages VALUES (?, ?, ?)", texts)
    words = [(turn.id, indexed(turn.text)) for turn in messages]
    db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", words)
    db.executemany("INSERT INTO backlog VALUES (?, ?)", [(turn.at, turn.id) for turn in messages])


def _drop_effects(db: sqlite3.Connection, turns: list[TurnRow]) -> None:
    db.execute(f"DELETE FROM effects WHERE turn IN {EACH}", (json.dumps([t.id for t in turns]),))


def _replace(db: sqlite3.Connection, table: str, columns: Sequence[str], rows: list[Any]) -> None:
    db.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
