"""The sink to which the capture pipeline writes turns and cursors.

It keeps nothing between commits, so `forget` or `import` may write from another process meanwhile.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial

import orjson

from pipeline.model import Batch, FormatStats
from pipeline.protocols import Cursor, CursorSummary
from pipeline.redaction import RULES_VERSION
from sinks.rows import EACH
from sinks.sqlite import namesakes, segments
from sinks.sqlite.commit import Commit
from sinks.sqlite.connection import Connection
from sinks.sqlite.counts import SELECT_CURSOR_SUMMARIES
from sinks.sqlite.redaction.fingerprints import fingerprint_key, key_id
from sinks.sqlite.redaction.repeats import RepeatRemoval
from sinks.sqlite.tool_index import index_new_turns

CURSOR_COLUMNS = tuple(field.name for field in fields(Cursor))


class SqliteSink:
    """The pipeline's `Sink` in SQLite."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    async def marks(self) -> dict[str, CursorSummary]:
        """Return a summary of each transcript's cursor, by the transcript's id."""
        return {
            id: CursorSummary(*summary)
            for id, *summary in await self._db.query(SELECT_CURSOR_SUMMARIES)
        }

    async def cursor(self, id: str) -> Cursor | None:
        """Return how far a transcript has been read, or None if it has not been seen."""
        sql = f"SELECT {', '.join(CURSOR_COLUMNS)} FROM cursors WHERE id = ?"
        for row in await self._db.query(sql, id):
            values = dict(zip(CURSOR_COLUMNS, row, strict=True))
            values["skipped"] = orjson.loads(values["skipped"])
            values["census"] = FormatStats(**orjson.loads(values["census"]))
            return Cursor(**values)
        return None

    async def drop_cursors(self, ids: Sequence[str]) -> None:
        async with self._db.transaction():
            await self._db.query(f"DELETE FROM cursors WHERE id IN {EACH}", list(ids))

    async def aliases(self) -> dict[str, str]:
        """Return the project of each directory that this machine has seen."""
        return dict(await self._db.query("SELECT directory, project FROM aliases"))

    async def directories(self, sessions: Sequence[str]) -> dict[str, str | None]:
        """Return the directory of each of these sessions that is stored, by its name."""
        sql = f"SELECT name, cwd FROM sessions WHERE name IN {EACH}"
        return dict(await self._db.query(sql, list(sessions)))

    async def end_sessions(self, ended_at: dict[str, int]) -> None:
        """Note that sessions ended, unless they have gone on since."""
        async with self._db.transaction():
            [(seq,)] = await self._db.query("UPDATE counters SET seq = seq + 1 RETURNING seq")
            for name, at in ended_at.items():
                sql = "UPDATE sessions SET ended = 1, seq = ? WHERE name = ? AND updated_at <= ?"
                await self._db.query(sql, seq, name, at)

    async def tidy_indexes(self) -> None:
        """Finish the index of tool use, which is behind after an upgrade, and merge segments."""
        is_behind = True
        while is_behind:
            async with self._db.transaction():
                is_behind = await self._db.call(index_new_turns)
        async with self._db.transaction():
            await self._db.call(segments.merge_if_due)

    async def adopt_key(self) -> None:
        """Make a rescan due if the fingerprints were made with another key, as a backup's may be.

        The rescan learns the values again from the transcripts.
        """
        id = key_id(fingerprint_key(self._db.path))
        if await self._db.query("SELECT 1 FROM redaction WHERE key_id != ?", id):
            async with self._db.transaction():
                sql = "UPDATE redaction SET key_id = ?, version = 0, rescanned_to = 0"
                await self._db.query(sql, id)

    async def has_older_rules(self) -> bool:
        """Return whether some stored text has not been through this version's redaction."""
        return bool(
            await self._db.query("SELECT 1 FROM redaction WHERE version < ?", RULES_VERSION)
        )

    async def adopt_rules_if_empty(self) -> bool:
        """If the store has no sessions, record that it needs no rescan and return True."""
        sql = (
            "UPDATE redaction SET version = ? WHERE NOT EXISTS (SELECT 1 FROM sessions) RETURNING 1"
        )
        async with self._db.transaction():
            return bool(await self._db.query(sql, RULES_VERSION))

    async def commit(self, batches: Sequence[Batch], cursors: Sequence[Cursor]) -> int:
        """Store batches and their cursors atomically, and return the number of turns added."""
        subagents = [batch for batch in batches if batch.session.host]
        if subagents:
            await self._db.call(partial(namesakes.settle_ids, batches=subagents))
            batches = [batch for batch in batches if not batch.withheld]
        repeats = RepeatRemoval(self._db, self._db.path)
        await repeats.redact(batches, {cursor.id for cursor in cursors if not cursor.signature})
        # One transaction: after a crash, changes and cursors are both stored or neither is.
        commit = Commit(self._db)
        async with self._db.transaction():
            added = await commit.store(batches) if batches else 0
            if subagents:
                separate = partial(namesakes.separate, batches=subagents)
                commit.withdraws_text |= await self._db.call(separate)
            await repeats.save()
            rows = [[_cursor_value(cursor, name) for name in CURSOR_COLUMNS] for cursor in cursors]
            await self._db.insert("REPLACE INTO cursors", CURSOR_COLUMNS, rows)
        if commit.withdraws_text:
            await self._db.empty_wal()
        return added


def _cursor_value(cursor: Cursor, column: str) -> object:
    value = getattr(cursor, column)
    return orjson.dumps(value).decode() if column in ("skipped", "census") else value
