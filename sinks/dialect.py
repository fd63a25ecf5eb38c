"""The little in which history's queries differ between SQLite and PostgreSQL."""

from collections.abc import Iterable
from typing import Any, Protocol


class SqlReader(Protocol):
    among: str  # after a column: it is in the list that is the next parameter
    is_message: str  # on a row of `turns`, as the partial index spells it
    kind: str  # that column, where it is compared with a parameter
    position_of: str  # the function that finds its second argument in its first
    arrival: str  # orders a call's effects

    def rows(self, sql: str, *parameters: object) -> Iterable[tuple[Any, ...]]:
        """Each parameter is a `?`."""
