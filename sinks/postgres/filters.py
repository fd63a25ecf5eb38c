"""Turns a search's selection into conditions on the `passages` and `vectors` tables."""

import math

from pipeline.text import digest
from sinks.index import Condition, Selection, all_of
from sinks.postgres.statements import Statements


class Filters:
    """A selection as an SQL condition, with an estimate of how many messages meet it."""

    def __init__(self, sql: Statements, selection: Selection) -> None:
        self._sql = sql
        self._until = selection.until
        self._where, self._parameters = selection.on_sessions(sql)
        self._within: dict[str, object] = {
            "kind = ?": selection.kind,
            "branch = ?": None if selection.branch is None else digest(selection.branch),
            "at >= ?": selection.since,
            "at < ?": selection.until,
            "turn <> ALL(?)": list(selection.without_turns) or None,
        }
        query = "SELECT NULL, (SELECT coalesce(max(id), 0) FROM sessions), passages FROM counters"
        if self._where:
            query = f"""SELECT coalesce(array_agg(id), '{{}}')::text, count(*),
                        coalesce(sum(messages), 0) FROM sessions WHERE {self._where}"""
        query = f"SELECT chosen.*, counters.passages FROM ({query}) AS chosen, counters"
        [(ids, self._sessions, messages, total)] = sql.rows(query, *self._parameters)
        self.condition = self._in(ids)  # on a row of `passages` or of `vectors`
        self.at_most: int = messages  # the number of messages in the selected sessions
        self.is_narrow: bool = messages < total / 4
        # Whether `at_most` is exact, because nothing is filtered within a session.
        self.is_counted = all(value is None for value in self._within.values())

    def latest(self, share: float) -> Condition:
        """Return `condition`, narrowed to the most recent share of the selected sessions."""
        count = math.ceil(share * self._sessions)
        query = f"""SELECT ARRAY(SELECT id FROM sessions WHERE {self._where or "TRUE"}
                    AND coalesce(started_at < ?, TRUE)
                    ORDER BY updated_at DESC NULLS LAST LIMIT ?)::text"""
        [(ids,)] = self._sql.rows(query, *self._parameters, self._until, count)
        return self._in(ids)

    def _in(self, sessions: str | None) -> Condition:
        """Return the condition for an array of session ids, or for all sessions.

        The ids are passed as a value, so that the planner can tell how selective they are.
        """
        condition, parameters = all_of({"session = ANY(?::bigint[])": sessions, **self._within})
        return condition or "TRUE", parameters
