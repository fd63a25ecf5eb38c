"""Reads history from PostgreSQL."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.index import MessageIndex, Selection
from sinks.postgres.index import PostgresIndex
from sinks.postgres.statements import Statements
from sinks.postgres.tool_index import PostgresToolIndex
from sinks.rows import SELECT_SESSIONS

FIRST_PAGE = 500  # sessions


class PostgresHistory(History):
    """One space's history, as one transaction sees it."""

    def __init__(self, sql: Statements, hidden: ProjectTest | None = None) -> None:
        super().__init__(sql, hidden, "messages > 0")
        self._statements = sql

    def index(self, selection: Selection) -> MessageIndex:
        return PostgresIndex(self._statements, selection)

    def tool_index(self) -> PostgresToolIndex:
        return PostgresToolIndex(self, self._statements)

    def aliases(self) -> dict[str, str]:
        return {}

    def _message(self, turn: int) -> tuple[str, bytes]:
        [(branch, text)] = self.sql.rows("SELECT branch, text FROM messages WHERE turn = ?", turn)
        return branch, text

    def _newest_first(self, where: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """Yield sessions from ever larger pages, since most callers want only the first few."""
        sql = f"""{SELECT_SESSIONS} WHERE {where} ORDER BY updated_at DESC NULLS LAST, name
                  LIMIT ? OFFSET ?"""
        size = FIRST_PAGE
        start = 0
        while True:
            page = self._statements.rows(sql, *parameters, size, start)
            yield from page
            if len(page) < size:
                return
            start += size
            size *= 4

    def _all_origins(self) -> Iterable[tuple[Any, ...]]:
        return self.sql.rows(
            "SELECT agent, project, cwd FROM origins ORDER BY updated_at DESC NULLS LAST"
        )
