"""History in PostgreSQL, as of one transaction."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.projects import ProjectTest
from sinks.history import History
from sinks.index import MessageIndex, Selection
from sinks.postgres.index import PostgresIndex
from sinks.postgres.statements import Statements
from sinks.sqlite.rows import SELECT_SESSIONS

FIRST_PAGE = 500  # sessions

# The latest session of each origin, with one step through the index for each.
_NEXT = """SELECT origin, updated_at, agent, project, cwd FROM sessions WHERE messages > 0 AND {}
           ORDER BY origin, updated_at DESC NULLS LAST LIMIT 1"""
_ORIGINS = f"""WITH RECURSIVE latest AS (
                   ({_NEXT.format("TRUE")}) UNION ALL SELECT next.*
                   FROM latest, LATERAL ({_NEXT.format("origin > latest.origin")}) AS next)
               SELECT agent, project, cwd FROM latest ORDER BY updated_at DESC NULLS LAST"""


class PostgresHistory(History):
    def __init__(self, sql: Statements, hidden: ProjectTest | None = None) -> None:
        super().__init__(sql, hidden, "messages > 0")
        self._statements = sql

    def index(self, selection: Selection) -> MessageIndex:
        return PostgresIndex(self._statements, selection)

    def aliases(self) -> dict[str, str]:
        return {}

    def _message(self, turn: int) -> tuple[str, str]:
        [(branch, text)] = self.sql.rows("SELECT branch, text FROM messages WHERE turn = ?", turn)
        return branch, text.decode()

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
        return self.sql.rows(_ORIGINS)
