"""The queries behind a search that are PostgreSQL's own."""

from collections.abc import Iterable

from pipeline.text import digest
from sinks.index import Message, MessageIndex, Model, Nearness, Selection, all_of
from sinks.postgres.keywords import PostgresKeywords
from sinks.postgres.statements import Statements
from sinks.postgres.vectors import PostgresNearness


class PostgresIndex(MessageIndex):
    def __init__(self, sql: Statements, selection: Selection) -> None:
        super().__init__(sql, selection)
        self._statements = sql
        sessions = at_most = None
        where, parameters = selection.on_sessions(sql)
        if where:  # as a value, the planner can tell how narrow they are
            listing = "coalesce(array_agg(id ORDER BY id), '{}')::text, coalesce(sum(messages), 0)"
            query = f"SELECT {listing} FROM sessions WHERE {where}"
            [(sessions, at_most)] = sql.rows(query, *parameters)
        # On a row of `passages` or of `vectors`.
        condition, parameters = all_of(
            {
                "session = ANY(?::bigint[])": sessions,
                "kind = ?": selection.kind,
                "branch = ?": None if selection.branch is None else digest(selection.branch),
                "at >= ?": selection.since,
                "at < ?": selection.until,
            }
        )
        self._condition = condition or "TRUE", parameters
        self.keywords = PostgresKeywords(sql, self._condition, at_most)

    def nearness(self, model: Model, earlier: Nearness | None) -> Nearness:
        return PostgresNearness(self._statements, model.id, self._condition)

    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        condition, parameters = self._condition
        # With OFFSET, each turn is looked up, and the condition's own indexes are left alone.
        sql = f"""SELECT id, turns.session, ref, turns.kind, turns.at, flags, key, digest,
                      length, asks
                  FROM turns JOIN messages ON messages.turn = id WHERE id IN (
                      SELECT turn FROM (SELECT * FROM passages WHERE turn = ANY(?) OFFSET 0) AS its
                      WHERE {condition})"""
        return {row[0]: Message(*row) for row in self._sql.rows(sql, list(turns), *parameters)}

    def texts(self, turns: Iterable[int]) -> dict[int, str]:
        rows = self._sql.rows("SELECT turn, text FROM messages WHERE turn = ANY(?)", list(turns))
        return {turn: text.decode() for turn, text in rows}

    def models(self) -> list[Model]:
        sql = """SELECT id, name, NULL FROM models
                 WHERE (SELECT TRUE FROM vectors WHERE model = models.id LIMIT 1) ORDER BY id"""
        return list(map(Model._make, self._sql.rows(sql)))
