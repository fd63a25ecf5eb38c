"""SQLite's implementation of the queries that a search runs."""

import json
from collections.abc import Iterable

from pipeline.narration import is_narration
from sinks.history import verify_text
from sinks.index import (
    QUESTION_TAIL,
    Message,
    MessageIndex,
    Model,
    Selection,
    VectorSearch,
    all_of,
)
from sinks.rows import EACH, IS_MESSAGE
from sinks.sqlite.history import SqliteReader
from sinks.sqlite.keywords import Keywords


class SqliteIndex(MessageIndex):
    """The selected messages of one file, for one search."""

    def __init__(self, sql: SqliteReader, selection: Selection) -> None:
        super().__init__(sql, selection)
        self._db = sql.db
        sessions = None
        where, parameters = selection.on_sessions(sql)
        if where:
            listing = f"SELECT json_group_array(id) FROM sessions WHERE {where}"
            [(sessions,)] = sql.rows(listing, *parameters)
        self._condition, self._parameters = all_of(
            {
                f"session IN {EACH}": sessions,
                "+kind = ?": selection.kind,
                "(SELECT branch FROM messages WHERE turn = turns.id) = ?": selection.branch,
                "at >= ?": selection.since,
                "at < ?": selection.until,
            }
        )
        self._selected = f"SELECT id FROM turns WHERE {IS_MESSAGE} AND {self._condition}"
        self._without = set(selection.without_turns)
        self.keywords = Keywords(self._db, self._condition, self._parameters, self._without)

    def vector_search(self, model: Model, earlier: VectorSearch | None) -> VectorSearch:
        from sinks.sqlite.vectors import SqliteVectorSearch, VectorIndex  # loads numpy

        vectors = earlier.vectors if isinstance(earlier, SqliteVectorSearch) else None
        if vectors is None or (vectors.model, vectors.center) != (model.id, model.center):
            vectors = VectorIndex(model.id, model.center)
        return SqliteVectorSearch(vectors, self._db, self._selected_turns, self._without)

    def _selected_turns(self) -> list[int] | None:
        """Return the ids of the selected messages, or None if all are selected."""
        if not self._condition:
            return None
        sql = f"SELECT json_group_array(id) FROM ({self._selected})"
        ids: list[int] = json.loads(self._db.execute(sql, self._parameters).fetchone()[0])
        return ids

    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        # Python decodes a text more quickly than SQLite counts its characters.
        sql = f"""SELECT id, session, ref, kind, at, flags, key, digest, CAST(text AS BLOB)
                  FROM turns NOT INDEXED CROSS JOIN messages AS said ON said.turn = id
                  WHERE id IN {EACH} AND {self._condition or 1}"""
        wanted = [turn for turn in turns if turn not in self._without]
        found = {}
        for *row, stored in self._db.execute(sql, (json.dumps(wanted), *self._parameters)):
            text = (stored or b"").decode(errors="replace")
            tail = text[-QUESTION_TAIL:]
            asks = "?" in tail or "？" in tail
            found[row[0]] = Message._make((*row, len(text), asks, is_narration(row[3], text)))
        return found

    def texts(self, turns: Iterable[int]) -> dict[int, str]:
        sql = f"""SELECT turn, CAST(text AS BLOB), digest
                  FROM messages CROSS JOIN turns ON id = turn WHERE turn IN {EACH}"""
        rows = self._db.execute(sql, (json.dumps(list(turns)),))
        return {turn: verify_text(stored or b"", digest) for turn, stored, digest in rows}

    def models(self) -> list[Model]:
        sql = """SELECT id, name, center FROM models
                 WHERE EXISTS (SELECT 1 FROM vectors WHERE model = models.id) ORDER BY id"""
        return list(map(Model._make, self._db.execute(sql)))
