"""History in PostgreSQL, as of one transaction."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.index import MessageIndex, Selection
from sinks.postgres.index import PostgresIndex
from sinks.postgres.statements import Statements
from sinks.rows import SELECT_SESSIONS

FIRST_PAGE = 500  # sessions


class PostgresHistory(History):
    def __init__(self, sql: Statements, hidden: ProjectTest | None = None) -> None:
        super().__init__(sql, hidden, "messages > 0")
        self._statements = sql

    def index(self, selection: Selection) -> MessageIndex:
        return PostgresIndex(self._statements, selection)

    def aliases(self) -> dict[str, str]:
        return {}

    def _message(self, turn: int) -> tuple[str, bytes]:
        [(branch, text)] = self.sql.rows("SELECT branch, text FROM messages WHERE turn = ?", turn)
        return branch, text

    def _newest_first(self, where: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        sql = f"""{SELECT_SESSIONS} WHERE {where} ORDER BY updated_at DESC NULLS LAST, name
                  LIMIT ? OFFSET ?"""
        size, start = FIRST_PAGE, 0
        while True:
            yield from (page := self._statements.rows(sql, *parameters, size, start))
            if len(page) < size:
                return
            size, start = 4 * size, start + size

    def _all_origins(self) -> Iterable[tuple[Any, ...]]:
        return self.sql.rows(
            "SELECT agent, project, cwd FROM origins ORDER BY updated_at DESC NULLS LAST"
        )
