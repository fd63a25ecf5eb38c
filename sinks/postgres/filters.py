"""A search's filters, as PostgreSQL's two indexes take them."""

import math

from pipeline.text import digest
from sinks.index import Condition, Selection, all_of
from sinks.postgres.statements import Statements


class Selected:
    def __init__(self, sql: Statements, selection: Selection) -> None:
        self._sql, self._until = sql, selection.until
        self._where, self._parameters = selection.on_sessions(sql)
        self._within: dict[str, object] = {
            "kind = ?": selection.kind,
            "branch = ?": None if selection.branch is None else digest(selection.branch),
            "at >= ?": selection.since,
            "at < ?": selection.until,
        }
        query = "SELECT NULL, (SELECT coalesce(max(id), 0) FROM sessions), passages FROM counters"
        if self._where:
            query = f"""SELECT coalesce(array_agg(id), '{{}}')::text, count(*),
                        coalesce(sum(messages), 0) FROM sessions WHERE {self._where}"""
        query = f"SELECT chosen.*, counters.passages FROM ({query}) AS chosen, counters"
        [(ids, self._sessions, messages, total)] = sql.rows(query, *self._parameters)
        self.condition = self._in(ids)  # on a row of `passages` or of `vectors`
        self.at_most: int = messages
        self.is_narrow: bool = messages < total / 4
        self.is_counted = not all_of(self._within)[0]  # there are as many as that

    def latest(self, share: float) -> Condition:
        """As `condition`, for so much of the sessions."""
        count = math.ceil(share * self._sessions)
        query = f"""SELECT ARRAY(SELECT id FROM sessions WHERE {self._where or "TRUE"}
                    AND coalesce(started_at < ?, TRUE)
                    ORDER BY updated_at DESC NULLS LAST LIMIT ?)::text"""
        [(ids,)] = self._sql.rows(query, *self._parameters, self._until, count)
        return self._in(ids)

    def _in(self, sessions: str | None) -> Condition:
        """Given the ids as a value, the planner can tell how narrow they are."""
        condition, parameters = all_of({"session = ANY(?::bigint[])": sessions, **self._within})
        return condition or "TRUE", parameters
