"""The queries behind a search: which messages pass the filters, and what ranking asks of each."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pipeline.kinds import Kind
from sinks.dialect import SqlReader
from sinks.history import Place

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vector = NDArray[np.float32]

QUESTION_TAIL = 40  # characters

# As one text, which no other project and directory give. PostgreSQL has an index of it.
_PLACE = """CAST(length(coalesce(project, '')) AS TEXT) || ' '
            || coalesce(project, '') || coalesce(cwd, '')"""

Condition = tuple[str, list[object]]  # with its parameters; empty if it allows all
Scores = dict[int, float]  # by turn


@dataclass(frozen=True)
class Selection:
    """The messages that a search may return. None allows any."""

    sessions: Sequence[int] | None = None
    kind: Kind | None = None
    branch: str | None = None
    since: int | None = None
    until: int | None = None
    places: Collection[Place] | None = None
    agent: str | None = None
    without: Collection[int] = ()  # sessions

    def within(self, since: int, until: int) -> "Selection":
        return replace(
            self, since=max(since, self.since or 0), until=min(until, self.until or until)
        )

    def on_sessions(self, sql: SqlReader) -> Condition:
        places = None
        if self.places is not None:
            places = [f"{len(p or '')} {p or ''}{cwd or ''}" for p, cwd in self.places]
        return all_of(
            {
                f"id {sql.among}": None if self.sessions is None else list(self.sessions),
                f"{_PLACE} {sql.among}": places,
                "agent = ?": self.agent,
                f"NOT (id {sql.among})": list(self.without) or None,
            }
        )


def all_of(tests: dict[str, object]) -> Condition:
    """Those whose parameter is not None."""
    used = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(used), list(used.values())


class Message(NamedTuple):
    turn: int
    session: int
    ref: int
    kind: Kind
    at: int
    flags: int
    key: int
    digest: int
    length: int
    asks: bool  # it ends with a question


Neighbors = tuple[int | None, ...]  # the two messages before one, and the two after, in order


class Match(NamedTuple):
    cosine: float
    start: int  # of the message's best chunk


class Model(NamedTuple):
    id: int
    name: str
    center: bytes | None


class Keywords(Protocol):
    """By BM25. A term is one word or several in a row, in the index's normal form."""

    def with_any(self, terms: Sequence[str], count: int) -> Scores: ...

    def with_all(self, required: Sequence[str], terms: Sequence[str], count: int) -> Scores: ...

    def holding_all(self, terms: Sequence[str], at_most: int) -> list[int]:
        """Unscored, and none if there are more than so many."""

    def has(self, term: str) -> bool: ...

    def starting_with(self, letters: str, count: int) -> list[int]:
        """Some messages with a word whose stem starts so."""


class VectorSearch(Protocol):
    """One model's vectors, in one reading."""

    def nearest(self, query: "Vector", count: int) -> dict[int, Match]:
        """At least the `count` nearest of the selected messages, if there are so many."""

    def score(self, query: "Vector", turns: list[int]) -> dict[int, Match]:
        """Those of the messages that have been embedded."""


class MessageIndex(ABC):
    keywords: Keywords

    def __init__(self, sql: SqlReader, selection: Selection) -> None:
        self.selection = selection
        self._sql = sql

    @abstractmethod
    def nearness(self, model: Model, earlier: VectorSearch | None) -> VectorSearch:
        """It takes over whatever an earlier one, of the same store, holds in memory."""

    @abstractmethod
    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        """Those of the turns that are selected."""

    @abstractmethod
    def texts(self, turns: Iterable[int]) -> dict[int, str]: ...

    def neighbors(self, turns: Iterable[int]) -> dict[int, Neighbors]:
        is_message = self._sql.is_message
        near = f"SELECT id FROM turns AS near WHERE session = turns.session AND {is_message}"
        before = f"{near} AND position < turns.position ORDER BY position DESC LIMIT 1"
        after = f"{near} AND position > turns.position ORDER BY position LIMIT 1"
        sql = f"""SELECT id, ({before} OFFSET 1), ({before}), ({after}), ({after} OFFSET 1)
                  FROM turns WHERE id {self._sql.among}"""
        return {row[0]: row[1:] for row in self._sql.rows(sql, list(turns))}

    def originals(self, copies: Sequence[Message]) -> list[int]:
        """The messages with the same keys in the sessions that these ones' descend from."""
        sql = f"""WITH RECURSIVE line (id, parent) AS (
                      SELECT CAST(NULL AS BIGINT), parent FROM sessions WHERE id {self._sql.among}
                      UNION SELECT sessions.id, sessions.parent FROM line JOIN sessions
                      ON name = line.parent)
                  SELECT id FROM turns WHERE session IN (SELECT id FROM line)
                  AND {self._sql.is_message} AND key {self._sql.among}"""
        sessions, keys = [copy.session for copy in copies], [copy.key for copy in copies]
        return [id for (id,) in self._sql.rows(sql, sessions, keys)]

    @abstractmethod
    def models(self) -> list[Model]:
        """Those that have vectors, the most complete first."""
