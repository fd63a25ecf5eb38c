"""Writes members' sessions to PostgreSQL. A space has one writer at a time, across all servers."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

import orjson

from pipeline.text import digest
from sinks.copies import EffectCopy, SessionCopy
from sinks.index import QUESTION_TAIL
from sinks.postgres import lexemes
from sinks.postgres.backlog import Embeddings, PostgresBacklog
from sinks.postgres.history import PostgresHistory
from sinks.postgres.statements import HistoryTables, Statements, replace_nuls
from sinks.replication import Refusal, WritePlan, sessions_by_name
from sinks.rows import (
    EFFECT_COLUMNS,
    SESSION_COLUMNS,
    TURN_COLUMNS,
    SessionRow,
    TurnRow,
    session_values,
    turn_values,
)
from sinks.tokenizer import prepare_for_index


class PostgresReplica:
    """The `Replica` of one space in PostgreSQL."""

    def __init__(self, tables: HistoryTables) -> None:
        self.tables = tables

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        with self.tables.writing() as sql:
            [(seq,)] = sql.rows("UPDATE counters SET seq = seq + 1 RETURNING seq")
            plan = WritePlan(sql, author, list(map(_without_nuls, copies)), seq)
            _unindex(sql, [turn.id for turn in plan.stale_messages])
            tools = PostgresHistory(sql).tool_index()
            tools.mark_changed(plan.stale_tool_turns)
            for block in plan.erased_blocks():
                sql.run("UPDATE blocks SET data = ? WHERE id = ?", *block)
            _drop_turns(sql, plan.known)
            sql.copy("turns", TURN_COLUMNS, list(map(turn_values, plan.turns)))
            sql.copy("effects", EFFECT_COLUMNS, plan.effects)
            sql.copy("blocks", ("id", "session", "data"), plan.blocks)
            _index(sql, plan.messages)
            _replace_sessions(sql, [each.id for each in plan.sessions], plan.sessions)
            sql.run("UPDATE counters SET last_turn = ?", plan.last_turn)
            tools.purge()
            tools.update(plan.added)
        return plan.refused

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        with self.tables.writing() as sql:
            own = [each.id for each in sessions_by_name(sql, sessions) if each.author == author]
            turns = [id for (id,) in sql.rows("SELECT id FROM turns WHERE session = ANY(?)", own)]
            _unindex(sql, turns)
            PostgresHistory(sql).tool_index().remove(turns)
            _drop_turns(sql, turns)
            sql.run("DELETE FROM blocks WHERE session = ANY(?)", own)
            _replace_sessions(sql, own, [])
            if for_good:
                withhold = "INSERT INTO withheld SELECT unnest(?::text[]), ? ON CONFLICT DO NOTHING"
                sql.run(withhold, list(sessions), author)
        return len(own)

    def sessions_of(self, author: str, project: str) -> list[str]:
        with self.tables.reading() as sql:
            query = "SELECT name FROM sessions WHERE author = ? AND project = ?"
            return [name for (name,) in sql.rows(query, author, project)]

    def index_tool_use(self) -> bool:
        if not self.tables.exists():
            return False
        with self.tables.writing() as sql:
            return PostgresHistory(sql).tool_index().update()

    def scrub(self) -> None:
        """Do nothing. Autovacuum frees removed rows, and doing more would lock out every reader."""

    @asynccontextmanager
    async def backlog(self) -> AsyncIterator[PostgresBacklog]:
        yield PostgresBacklog(Embeddings(self.tables))


def _without_nuls(copy: SessionCopy) -> SessionCopy:
    """Return a copy with NULs replaced, except in the turns' text, which is stored as bytes."""
    session = SessionRow(*map(replace_nuls, session_values(copy.session)))
    effects = [EffectCopy._make(map(replace_nuls, effect)) for effect in copy.effects]
    return SessionCopy(session, copy.turns, effects)


def _replace_sessions(sql: Statements, ids: list[int], sessions: list[SessionRow]) -> None:
    """Replace the rows with these ids by `sessions`, and bring `origins` up to date."""
    counting = f"SELECT session, count(*) FROM turns WHERE session = ANY(?) AND {sql.is_message}"
    messages = dict(sql.rows(f"{counting} GROUP BY 1", ids))
    rows = [
        (*session_values(s), messages.get(s.id, 0), digest(repr((s.agent, s.project, s.cwd))))
        for s in sessions
    ]
    before = sql.rows("DELETE FROM sessions WHERE id = ANY(?) RETURNING origin", ids)
    sql.copy("sessions", (*SESSION_COLUMNS, "messages", "origin"), rows)
    origins = list({origin for *_, origin in (*before, *rows)})
    sql.run("DELETE FROM origins WHERE origin = ANY(?)", origins)
    sql.run(
        """INSERT INTO origins SELECT latest.* FROM unnest(?::bigint[]) AS changed, LATERAL (
               SELECT origin, agent, project, cwd, updated_at FROM sessions
               WHERE origin = changed AND messages > 0
               ORDER BY updated_at DESC NULLS LAST LIMIT 1) AS latest""",
        origins,
    )


def _drop_turns(sql: Statements, turns: list[int]) -> None:
    if turns:
        sql.run("DELETE FROM effects WHERE turn = ANY(?)", turns)
        sql.run("DELETE FROM turns WHERE id = ANY(?)", turns)


def _index(sql: Statements, messages: list[TurnRow]) -> None:
    """Store the messages' text, index it, and add them to the embedding backlog."""
    if not messages:
        return
    texts = []
    passages = []
    term_counts = Counter[str]()
    size = 0
    stems = lexemes.stems(prepare_for_index(turn.text) for turn in messages)
    for turn, turn_stems in zip(messages, stems, strict=True):
        asks = not {"?", "？"}.isdisjoint(turn.text[-QUESTION_TAIL:])
        texts.append((turn.id, len(turn.text), asks, replace_nuls(turn.branch), turn.text.encode()))
        filter_columns = turn.id, turn.session, turn.at, digest(turn.branch), turn.kind
        for words in lexemes.passages(turn_stems):
            passages.append((*filter_columns, len(words), lexemes.tsvector(words)))
            term_counts.update(set(words))
            size += len(words)
    sql.copy("messages", ("turn", "length", "asks", "branch", "text"), texts)
    sql.copy("passages", ("turn", "session", "at", "branch", "kind", "size", "words"), passages)
    sql.copy("backlog", ("turn", "at"), [(turn.id, turn.at) for turn in messages])
    sql.run(
        """INSERT INTO terms SELECT key, value::bigint FROM json_each_text(?::json)
           ON CONFLICT (term) DO UPDATE SET passages = terms.passages + excluded.passages""",
        orjson.dumps(term_counts).decode(),
    )
    sql.run("UPDATE counters SET passages = passages + ?, words = words + ?", len(passages), size)


def _unindex(sql: Statements, turns: list[int]) -> None:
    """Remove messages' text, indexed words, vectors and places in the backlog."""
    if not turns:
        return
    for table in ("messages", "backlog", "vectors"):
        sql.run(f"DELETE FROM {table} WHERE turn = ANY(?)", turns)
    sql.run(
        """WITH gone AS (DELETE FROM passages WHERE turn = ANY(?) RETURNING size, words),
           counted AS (UPDATE counters SET passages = passages - (SELECT count(*) FROM gone),
                       words = words - (SELECT coalesce(sum(size), 0) FROM gone)),
           lost AS (SELECT unnest(tsvector_to_array(words)) COLLATE "C" AS word, count(*) AS fewer
                    FROM gone GROUP BY 1),
           unused AS (DELETE FROM terms USING lost WHERE term = word AND passages = fewer)
           UPDATE terms SET passages = passages - fewer FROM lost
           WHERE term = word AND passages > fewer""",
        turns,
    )
