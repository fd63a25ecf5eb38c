"""The interface through which the same queries of history run on SQLite and on PostgreSQL."""

from collections.abc import Iterable
from typing import Any, Protocol


class SqlReader(Protocol):
    """Runs queries, and supplies the fragments of SQL that the two databases spell differently."""

    among: str  # follows a column, and tests that it is in the list given as the next parameter
    is_message: str  # tests a row of `turns`, spelled as in the partial index
    kind: str  # the `kind` column, for comparing with a parameter
    position_of: str  # the function that finds its second argument in its first
    arrival: str  # the column that orders a call's effects

    def rows(self, sql: str, *parameters: object) -> Iterable[tuple[Any, ...]]:
        """Run a query, in which each parameter is written `?`, and return its rows."""
