"""The pipeline's sink. A commit loads what it needs, plans in memory, and writes in bulk.

It keeps nothing between commits, so `forget` or `import` may write from another process meanwhile.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import aiosqlite
import anyio
import orjson
from anyio import to_thread

from pipeline.clock import now
from pipeline.model import MESSAGE_KINDS, Batch, Inherit, Session, digest
from pipeline.protocols import Cursor, Mark
from pipeline.refs import TURN_MASK, session_tag
from sinks.sqlite import blocks
from sinks.sqlite.counts import SELECT_MARKS
from sinks.sqlite.database import check_version, connect
from sinks.sqlite.rows import (
    EACH,
    FORGOTTEN,
    SELECT_FORGOTTEN,
    SELECT_SESSIONS,
    SELECT_TURNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    Forgotten,
    SessionRow,
    TurnRow,
    session_values,
    turn_values,
)
from sinks.sqlite.timeline import Timeline
from sinks.sqlite.words import indexed

MAX_ROWS_PER_STATEMENT = 1024
# Room for a commit's pages, and for the journal that each statement of many rows keeps.
_WRITER_SETTINGS = "PRAGMA cache_size = -8000; PRAGMA temp_store = MEMORY"
CURSOR_COLUMNS = tuple(field.name for field in fields(Cursor))


class Connection:
    """The one connection that a process writes through."""

    def __init__(self, db: aiosqlite.Connection, path: Path) -> None:
        self._db = db
        self._path = path
        self.commits = 0
        self._turn_to_write = anyio.Lock()

    async def query(self, sql: str, *parameters: object) -> list[Any]:
        """A list among the parameters becomes a JSON array, for `EACH`."""
        bound = [orjson.dumps(p).decode() if isinstance(p, list) else p for p in parameters]
        return list(await self._db.execute_fetchall(sql, bound))

    async def insert(
        self, into: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
    ) -> None:
        """Many rows to a statement: `executemany` would wait for the GIL after each one."""
        row = f"({', '.join('?' * len(columns))})"
        done = 0
        while left := len(rows) - done:
            # Powers of two, so that there are few statements to compile.
            count = min(MAX_ROWS_PER_STATEMENT, 1 << left.bit_length() - 1)
            sql = f"{into} ({', '.join(columns)}) VALUES {', '.join([row] * count)}"
            await self._db.execute_fetchall(sql, [*chain(*rows[done : done + count])])
            done += count

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Once begun it is not cancelled: a statement could not be stopped anyway."""
        async with self._turn_to_write:
            with anyio.CancelScope(shield=True):
                await self.query("BEGIN IMMEDIATE")
                try:
                    [(version,)] = await self.query("PRAGMA user_version")
                    check_version(version, self._path)  # a newer program may have migrated it
                    yield
                    await self._db.commit()
                    self.commits += 1
                except BaseException:
                    await self._db.rollback()
                    raise


@asynccontextmanager
async def open_connection(path: Path) -> AsyncIterator[Connection]:
    # Opened first, so that a store that cannot be opened leaves no thread behind.
    opened = await to_thread.run_sync(connect, path)
    db = aiosqlite.Connection(lambda: opened, iter_chunk_size=64)
    try:
        with anyio.CancelScope(shield=True):
            await db
            await db.executescript(_WRITER_SETTINGS)
        yield Connection(db, path)
    finally:
        with anyio.CancelScope(shield=True):
            await db.close()


class SqliteSink:
    def __init__(self, db: Connection) -> None:
        self._db = db

    async def marks(self) -> dict[str, Mark]:
        return {id: Mark(*mark) for id, *mark in await self._db.query(SELECT_MARKS)}

    async def cursor(self, id: str) -> Cursor | None:
        sql = f"SELECT {', '.join(CURSOR_COLUMNS)} FROM cursors WHERE id = ?"
        for row in await self._db.query(sql, id):
            values = dict(zip(CURSOR_COLUMNS, row, strict=True))
            return Cursor(**values | {"skipped": orjson.loads(values["skipped"])})
        return None

    async def drop_cursors(self, ids: Sequence[str]) -> None:
        async with self._db.transaction():
            await self._db.query(f"DELETE FROM cursors WHERE id IN {EACH}", list(ids))

    async def aliases(self) -> dict[str, str]:
        return dict(await self._db.query("SELECT directory, project FROM aliases"))

    async def end_sessions(self, ended_at: dict[str, int]) -> None:
        """Note that sessions ended, unless they have gone on since."""
        async with self._db.transaction():
            [(seq,)] = await self._db.query("UPDATE counters SET seq = seq + 1 RETURNING seq")
            for name, at in ended_at.items():
                sql = "UPDATE sessions SET ended = 1, seq = ? WHERE name = ? AND updated_at <= ?"
                await self._db.query(sql, seq, name, at)

    async def commit(self, batches: Sequence[Batch], cursors: Sequence[Cursor]) -> int:
        # One transaction: after a crash, changes and cursors are both stored or neither is.
        async with self._db.transaction():
            added = await _Commit(self._db).store(batches) if batches else 0
            rows = [[_cursor_value(cursor, name) for name in CURSOR_COLUMNS] for cursor in cursors]
            await self._db.insert("REPLACE INTO cursors", CURSOR_COLUMNS, rows)
        return added


def _cursor_value(cursor: Cursor, column: str) -> object:
    return orjson.dumps(cursor.skipped).decode() if column == "skipped" else getattr(cursor, column)


class _Commit:
    def __init__(self, db: Connection) -> None:
        self.db = db
        self.seq = self.last_turn = self.last_session = self.last_block = 0

    async def store(self, batches: Sequence[Batch]) -> int:
        [(self.seq, self.last_turn, self.last_session, self.last_block)] = await self.db.query(
            """SELECT seq + 1, last_turn, (SELECT coalesce(max(id), 0) FROM sessions),
                   (SELECT coalesce(max(id), 0) FROM blocks) FROM counters"""
        )
        forgotten = [Forgotten(*row) for row in await self.db.query(SELECT_FORGOTTEN)]
        by_session = _by_session(batches, {r.session for r in forgotten if r.is_whole_session})
        forgotten = [rule for rule in forgotten if not rule.is_whole_session]
        rows = await self.db.query(f"{SELECT_SESSIONS} WHERE name IN {EACH}", list(by_session))
        before = {row[1]: row for row in rows}
        timelines = []
        for name, its_batches in by_session.items():
            told = its_batches[0].session
            session = SessionRow(*before[name]) if name in before else self._new_session(told)
            timeline = Timeline(session, await self._stored_turns(session, its_batches), forgotten)
            for batch in its_batches:
                timeline.apply(batch, now())
            if forgotten and any(turn.flags & FORGOTTEN for turn in timeline.added):
                session.title = ""  # as `forget` would have left it
            if timeline.changed or timeline.flagged or session_values(session) != before.get(name):
                timelines.append(timeline)
        await self._write(timelines)
        await self._learn_aliases(batch.session for batch in batches)
        await self.db.query("UPDATE counters SET seq = ?, last_turn = ?", self.seq, self.last_turn)
        return sum(not turn.flags & FORGOTTEN for each in timelines for turn in each.added)

    def _new_session(self, told: Session) -> SessionRow:
        self.last_session += 1
        tag = session_tag(told.id)
        return SessionRow(self.last_session, told.id, told.agent, told.native_id, tag)

    async def _stored_turns(self, session: SessionRow, batches: list[Batch]) -> list[TurnRow]:
        """Those that a timeline needs for these batches."""
        if not session.last_position or not any(b.changes or b.restart for b in batches):
            return []
        turns = [turn for batch in batches for turn in batch.turns]
        keys = [c.key for batch in batches for c in batch.changes if not isinstance(c, Inherit)]
        refs = [turn.key & TURN_MASK if turn.ref is None else turn.ref for turn in turns]
        restarts = any(batch.restart for batch in batches)
        rows = await self.db.query(
            f"""{SELECT_TURNS} WHERE session = ?
                AND (? OR position > ? AND position <= ? OR key IN {EACH} OR ref IN {EACH})""",
            *(session.id, restarts, session.aligned_to, session.aligning_until, keys, refs),
        )
        if not (stored := [TurnRow(*row) for row in rows]):
            return []
        arriving: dict[int | None, set[int]] = defaultdict(set)
        for turn in turns:
            arriving[turn.key].add(text := digest(turn.text))
            arriving[turn.ref].add(text)
        differing = [t for t in stored if (arriving[t.key] | arriving[t.ref]) - {t.digest}]
        await self._load_texts(differing)
        return stored

    async def _load_texts(self, turns: list[TurnRow]) -> None:
        by_block = defaultdict(list)
        for turn in turns:
            by_block[turn.block].append(turn)
        if messages := {turn.id: turn for turn in by_block.pop(0, [])}:
            sql = f"SELECT turn, text FROM messages WHERE turn IN {EACH}"
            for id, text in await self.db.query(sql, list(messages)):
                messages[id].text = text
        for block, its_turns in by_block.items():
            [(data,)] = await self.db.query("SELECT data FROM blocks WHERE id = ?", block)
            unpacked = blocks.unpack(data)
            for turn in its_turns:
                turn.text = blocks.text_of(turn, unpacked)

    async def _write(self, timelines: list[Timeline]) -> None:
        turns: list[TurnRow] = []
        with_new_text: list[TurnRow] = []
        for timeline in timelines:
            timeline.session.seq = self.seq
            for turn in timeline.added:
                self.last_turn = turn.id = self.last_turn + 1
            turns += [*timeline.changed, *timeline.added]
            with_new_text += [*timeline.replaced, *timeline.added]
            await self._unindex(timeline.replaced)
            await self._flag(timeline)
        for turn in turns:
            turn.seq = self.seq
        kept = [turn for turn in with_new_text if not turn.flags & FORGOTTEN]
        others = [turn for turn in kept if turn.kind not in MESSAGE_KINDS]
        packed = await to_thread.run_sync(blocks.pack, others, self.last_block)
        await self.db.insert("INSERT INTO blocks", ("id", "session", "data"), packed)
        await self.db.insert("REPLACE INTO turns", TURN_COLUMNS, list(map(turn_values, turns)))
        await self._index([turn for turn in kept if turn.kind in MESSAGE_KINDS])
        sessions = [session_values(timeline.session) for timeline in timelines]
        await self.db.insert("REPLACE INTO sessions", SESSION_COLUMNS, sessions)

    async def _flag(self, timeline: Timeline) -> None:
        # Runs before the changed turns are written, whose own flags are the last word.
        for flag, first, last in timeline.flagged:
            await self.db.query(
                """UPDATE turns SET flags = flags | ?1, seq = ?2
                   WHERE session = ?3 AND position BETWEEN ?4 AND ?5 AND NOT flags & ?1""",
                *(flag, self.seq, timeline.session.id, first, last),
            )

    async def _index(self, messages: list[TurnRow]) -> None:
        texts = [(turn.id, turn.branch, turn.text) for turn in messages]
        words = {str(turn.id): indexed(turn.text) for turn in messages}
        backlog = [(turn.at, turn.id) for turn in messages]
        await self.db.insert("REPLACE INTO messages", ("turn", "branch", "text"), texts)
        # In one statement, as the index writes a segment at the end of each.
        sql = "INSERT INTO words (rowid, text) SELECT CAST(key AS INT), value FROM json_each(?)"
        await self.db.query(sql, orjson.dumps(words).decode())
        await self.db.insert("REPLACE INTO backlog", ("at", "turn"), backlog)

    async def _unindex(self, replaced: dict[TurnRow, str]) -> None:
        for turn, old_text in replaced.items():
            if turn.kind in MESSAGE_KINDS:
                sql = "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)"
                await self.db.query(sql, turn.id, indexed(old_text))
                await self.db.query("DELETE FROM vectors WHERE turn = ?", turn.id)

    async def _learn_aliases(self, sessions: Iterable[Session]) -> None:
        """A directory that stood for a project gives way to what it is now known to belong to."""
        for directory, project in {d: s.project for s in sessions for d in s.aliases}.items():
            await self.db.query("REPLACE INTO aliases VALUES (?, ?)", directory, project)
            for table in ("sessions", "forgotten"):
                sql = f"UPDATE {table} SET project = ?, seq = ? WHERE project = ?"
                await self.db.query(sql, project, self.seq, directory)
            sql = "UPDATE aliases SET project = ? WHERE project = ?"
            await self.db.query(sql, project, directory)


def _by_session(batches: Sequence[Batch], forgotten: set[str | None]) -> dict[str, list[Batch]]:
    grouped = defaultdict(list)
    for batch in batches:
        told = batch.session
        grouped[told.id].append(batch)
        for native_id in told.subagents:
            child = Session(told.agent, native_id, parent=told.native_id, relation="subagent")
            grouped[child.id].append(Batch(child))
    return {name: its_batches for name, its_batches in grouped.items() if name not in forgotten}
