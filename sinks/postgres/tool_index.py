"""The index of tool use in PostgreSQL: the table `tool_words`, which no other module writes."""

from collections.abc import Sequence

from sinks.history import History
from sinks.postgres.statements import Statements
from sinks.tools.excerpts import words
from sinks.tools.index import Entry, Term, ToolIndex

MAX_WORD = 200  # characters, so that no word is too long for a TSVECTOR


class PostgresToolIndex(ToolIndex):
    """The `ToolIndex` of one transaction. No word has a quote or a backslash to escape."""

    def __init__(self, history: History, sql: Statements) -> None:
        super().__init__(history)
        self._statements = sql

    def remove(self, turns: list[int]) -> None:
        """Remove the entries of the turns of whole sessions."""
        self._run("DELETE FROM tool_words WHERE turn = ANY(?)", turns)

    def _run(self, sql: str, *parameters: object) -> None:
        self._statements.run(sql, *parameters)

    def _add(self, entries: list[Entry]) -> None:
        rows = [(id, " ".join({word[:MAX_WORD] for word in words(text)})) for id, text in entries]
        self._statements.copy("tool_words", ("turn", "words"), rows)

    def _drop_stale(self) -> None:
        self._run("DELETE FROM tool_words WHERE turn IN (SELECT turn FROM stale_tool_turns)")

    def _matching(self, terms: Sequence[Term]) -> tuple[str, str]:
        query = " & ".join(f"'{t.word[:MAX_WORD]}'{':*' if t.is_prefix else ''}" for t in terms)
        return "SELECT turn FROM tool_words WHERE words @@ ?::tsquery", query
