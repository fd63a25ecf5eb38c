"""PostgreSQL's implementation of the queries that a search runs."""

from collections.abc import Iterable

from pipeline.narration import MAX_NARRATION_CHARS, is_narration
from sinks.index import Message, MessageIndex, Model, Selection, VectorSearch, all_of
from sinks.postgres.filters import Filters
from sinks.postgres.keywords import PostgresKeywords
from sinks.postgres.statements import Statements
from sinks.postgres.vectors import PostgresVectorSearch


class PostgresIndex(MessageIndex):
    """The selected messages of one space, for one search."""

    def __init__(self, sql: Statements, selection: Selection) -> None:
        super().__init__(sql, selection)
        self._statements = sql
        self._filters = Filters(sql, selection)
        self.keywords = PostgresKeywords(sql, self._filters)

    def vector_search(self, model: Model, earlier: VectorSearch | None) -> VectorSearch:
        return PostgresVectorSearch(self._statements, model.id, self._filters)

    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        selection = self.selection
        of_session, session_parameters = selection.on_sessions(self._sql)
        of_turn, parameters = all_of(
            {
                "id = ANY(?)": list(turns),
                "kind = ?": selection.kind,
                "branch = ?": selection.branch,
                "at >= ?": selection.since,
                "at < ?": selection.until,
                "id <> ALL(?)": list(selection.without_turns) or None,
            }
        )
        sql = f"""SELECT id, session, ref, kind, at, flags, key, digest, length, asks,
                      CASE WHEN length <= {MAX_NARRATION_CHARS} THEN text ELSE '' END
                  FROM turns JOIN messages ON turn = id WHERE {of_turn}"""
        if of_session:
            sql += f" AND (SELECT {of_session} FROM sessions WHERE id = session)"
        return {
            row[0]: Message._make((*row, is_narration(row[3], text.decode(errors="replace"))))
            for *row, text in self._sql.rows(sql, *parameters, *session_parameters)
        }

    def texts(self, turns: Iterable[int]) -> dict[int, str]:
        rows = self._sql.rows("SELECT turn, text FROM messages WHERE turn = ANY(?)", list(turns))
        return {turn: text.decode() for turn, text in rows}

    def models(self) -> list[Model]:
        sql = """SELECT id, name, NULL FROM models
                 WHERE (SELECT TRUE FROM vectors WHERE model = models.id LIMIT 1) ORDER BY id"""
        return list(map(Model._make, self._sql.rows(sql)))
