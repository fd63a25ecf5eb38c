"""Copies one space's history from SQLite to PostgreSQL. An interrupted copy can be run again."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from pipeline.embedding.stage import Embedded, Unembedded
from sinks.copies import SessionCopy
from sinks.index import Model, Selection
from sinks.postgres.backlog import Embeddings
from sinks.postgres.replica import PostgresReplica
from sinks.quantization import restore
from sinks.replication import Refusal, sessions_by_name
from sinks.rows import SessionRow
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.history import SqliteHistory, all_sessions
from sinks.sqlite.session_copies import PORTION_CHARS, copies_of, turn_size

SESSIONS_AT_ONCE = 100


@dataclass
class Moved:
    """Counts of what was read, whether or not an earlier run had copied it."""

    sessions: int = 0
    turns: int = 0
    vectors: int = 0
    refused: dict[str, Refusal] = field(default_factory=dict)


def move_history(
    source: Path,
    replica: PostgresReplica,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Moved:
    """Copy the sessions and vectors in the file `source` to a replica.

    The file is left as it is, and so is any session that has since grown in PostgreSQL.
    """
    moved = Moved()
    if not source.exists():
        return moved
    with closing(connect(source)) as db, transaction(db, "DEFERRED"):
        history = SqliteHistory(db, silent=True)
        withheld = db.execute("SELECT author, session FROM withheld ORDER BY 1")
        for author, rows in groupby(withheld, itemgetter(0)):
            replica.remove(author, [name for _, name in rows], for_good=True)
        model = _model_to_keep(history, replica)
        embeddings = Embeddings(replica.tables)
        if model:
            embeddings.use_model(model.name)
        sessions = sorted(all_sessions(db), key=lambda session: session.author or "")
        for start in range(0, len(sessions), SESSIONS_AT_ONCE):
            portion = _not_newer_in(replica, sessions[start : start + SESSIONS_AT_ONCE])
            copies = (copy for session in portion for copy in copies_of(history, session))
            for author, batch in _batches(copies):
                moved.refused |= replica.receive(author, batch)
                moved.turns += sum(len(copy.turns) for copy in batch)
            for session in portion:
                if model and session.name not in moved.refused:
                    embedded = _vectors_of(db, model.id, session, replica)
                    embeddings.store(embedded, indexing=False)
                    moved.vectors += len(embedded)
            moved.sessions += len(portion)
            on_progress(min(start + SESSIONS_AT_ONCE, len(sessions)), len(sessions))
    if model:
        embeddings.build_index()
    return moved


def _model_to_keep(history: SqliteHistory, replica: PostgresReplica) -> Model | None:
    """Return the model that answers searches in SQLite, unless PostgreSQL uses another already."""
    with replica.tables.reading() as sql:
        in_use = sql.rows("SELECT name FROM models")
    serving = history.index(Selection()).models()[:1]
    return next((model for model in serving if in_use in ([], [(model.name,)])), None)


def _not_newer_in(replica: PostgresReplica, sessions: list[SessionRow]) -> list[SessionRow]:
    """Return the sessions of which the replica does not have a newer state."""
    with replica.tables.reading() as sql:
        stored = sessions_by_name(sql, (session.name for session in sessions))
    times = {(each.name, each.author): each.updated_at or 0 for each in stored}
    return [s for s in sessions if times.get((s.name, s.author), 0) <= (s.updated_at or 0)]


def _batches(copies: Iterable[SessionCopy]) -> Iterator[tuple[str, list[SessionCopy]]]:
    """Group copies into batches of limited size, and yield each with its one author."""
    for author, theirs in groupby(copies, lambda copy: copy.session.author or ""):
        batch = []
        size = 0
        for copy in theirs:
            batch.append(copy)
            size += sum(map(turn_size, copy.turns))
            if size >= PORTION_CHARS:
                yield author, batch
                batch = []
                size = 0
        if batch:
            yield author, batch


def _vectors_of(
    db: sqlite3.Connection, model: int, session: SessionRow, replica: PostgresReplica
) -> list[Embedded]:
    """Return a session's vectors, with the ids that its turns have in the replica."""
    query = """SELECT ref, digest, vectors.start, scale, data
               FROM turns CROSS JOIN vectors ON turn = turns.id WHERE session = ? AND +model = ?"""
    rows = db.execute(query, (session.id, model)).fetchall()
    if not rows:
        return []
    refs, digests, starts, scales, datas = zip(*rows, strict=True)
    with replica.tables.reading() as sql:
        query = "SELECT ref, id FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?)"
        ids = dict(sql.rows(query, session.name))
    return [
        Embedded(Unembedded(ids[ref], digest, text="", kind=""), start, vector)
        for ref, digest, start, vector in zip(
            refs, digests, starts, restore(scales, datas), strict=True
        )
    ]
