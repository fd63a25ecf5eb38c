"""The interface between search and a back end: filters, keyword scores and vector matches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pipeline.kinds import Kind
from sinks.dialect import SqlReader
from sinks.history import Place

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vector = NDArray[np.float32]

QUESTION_TAIL = 40  # a message asks a question if so many last characters hold a question mark

# A session's project and directory as one unambiguous text, on which PostgreSQL has an index.
_PLACE = """CAST(length(coalesce(project, '')) AS TEXT) || ' '
            || coalesce(project, '') || coalesce(cwd, '')"""

Condition = tuple[str, list[object]]  # SQL, which is empty if it allows all, and its parameters
Scores = dict[int, float]  # by turn id


@dataclass(frozen=True)
class Selection:
    """The messages that a search may return. A field that is None does not restrict them."""

    sessions: Sequence[int] | None = None
    kind: Kind | None = None
    branch: str | None = None
    since: int | None = None
    until: int | None = None
    places: Collection[Place] | None = None
    agent: str | None = None
    without: Collection[int] = ()  # the ids of sessions to leave out
    without_turns: Collection[int] = ()  # the ids of turns to leave out, of any kind

    def within(self, since: int, until: int) -> "Selection":
        """Return this selection narrowed to a range of time."""
        return replace(
            self, since=max(since, self.since or 0), until=min(until, self.until or until)
        )

    def on_sessions(self, sql: SqlReader) -> Condition:
        """Return the part of the selection that is a condition on the `sessions` table."""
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
    """Join SQL tests with AND, leaving out each test whose parameter is None."""
    used = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(used), list(used.values())


def best_scores(scores: Scores, count: int) -> Scores:
    """Return the `count` highest scores, best first."""
    return dict(sorted(scores.items(), key=itemgetter(1), reverse=True)[:count])


class Message(NamedTuple):
    """What ranking needs to know about a message, without its text."""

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
    narrates: bool  # it only announces the agent's next step


Neighbors = tuple[int | None, ...]  # the two messages before one, and the two after, in order


class Match(NamedTuple):
    """How close a message is to a query in meaning."""

    cosine: float
    start: int  # of the message's best chunk


class Model(NamedTuple):
    """An embedding model whose vectors are stored."""

    id: int
    name: str
    center: bytes | None  # the mean of its vectors, which only SQLite keeps


class Keywords(Protocol):
    """Keyword search over the selected messages, scored by BM25.

    A term is one word or a phrase, as `tokenizer.normalized` returns it.
    """

    def with_any(self, terms: Sequence[str], count: int) -> Scores:
        """Return the best `count` messages that contain any of the terms."""

    def with_all(self, required: Sequence[str], terms: Sequence[str], count: int) -> Scores:
        """Return the best `count` messages with every required term, scored by all terms."""

    def containing_all(self, terms: Sequence[str], count: int) -> list[int]:
        """Return up to `count` messages with every term, unscored."""

    def sessions_with(self, terms: Sequence[str]) -> dict[str, Counter[int]]:
        """Return, for each term, how many messages of each session hold it. It reads them all."""

    def counts(self, terms: Sequence[str], at_most: int) -> dict[str, int]:
        """Return how many messages hold each term, selected or not. It may stop at `at_most`."""

    def size(self) -> int:
        """Return about how many messages there are, selected or not."""

    def has(self, term: str) -> bool:
        """Return whether any message contains a term."""

    def starting_with(self, letters: str, count: int) -> list[int]:
        """Return up to `count` messages with a word whose stem starts with these letters."""


class VectorSearch(Protocol):
    """Search by meaning over one model's vectors, within one read transaction."""

    def nearest(self, query: "Vector", count: int) -> dict[int, Match]:
        """Return at least the `count` nearest selected messages, if there are that many."""

    def score(self, query: "Vector", turns: list[int]) -> dict[int, Match]:
        """Return a match for each of these messages that has been embedded."""


class MessageIndex(ABC):
    """The queries that one search runs over the selected messages."""

    keywords: Keywords

    def __init__(self, sql: SqlReader, selection: Selection) -> None:
        self.selection = selection
        self._sql = sql

    @abstractmethod
    def vector_search(self, model: Model, earlier: VectorSearch | None) -> VectorSearch:
        """Return a vector search, reusing what an earlier one of this store holds in memory."""

    @abstractmethod
    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        """Return the selected messages among these turns, by turn id."""

    @abstractmethod
    def texts(self, turns: Iterable[int]) -> dict[int, str]:
        """Return the text of these messages, by turn id."""

    def neighbors(self, turns: Iterable[int]) -> dict[int, Neighbors]:
        """Return the ids of the two messages before each turn and of the two after it."""
        is_message = self._sql.is_message
        near = f"SELECT id FROM turns AS near WHERE session = turns.session AND {is_message}"
        before = f"{near} AND position < turns.position ORDER BY position DESC LIMIT 1"
        after = f"{near} AND position > turns.position ORDER BY position LIMIT 1"
        sql = f"""SELECT id, ({before} OFFSET 1), ({before}), ({after}), ({after} OFFSET 1)
                  FROM turns WHERE id {self._sql.among}"""
        return {id: tuple(others) for id, *others in self._sql.rows(sql, list(turns))}

    def message_counts(self, sessions: Iterable[int]) -> dict[int, int]:
        """Return the number of messages in each of these sessions, selected or not."""
        count = f"SELECT count(*) FROM turns WHERE session = sessions.id AND {self._sql.is_message}"
        sql = f"SELECT id, ({count}) FROM sessions WHERE id {self._sql.among}"
        return dict(self._sql.rows(sql, list(sessions)))

    def session_count(self) -> int:
        """Return about how many sessions there are, selected or not."""
        [(last,)] = self._sql.rows("SELECT max(id) FROM sessions")
        return int(last or 0)

    def unembedded(self) -> int:
        """Return how many messages have no vectors yet, or 0 while one model replaces another."""
        sql = "SELECT count(*) FROM backlog WHERE (SELECT count(*) FROM models) = 1"
        [(count,)] = self._sql.rows(sql)
        return int(count)

    def originals(self, copies: Sequence[Message]) -> list[int]:
        """Return the messages that forks copied: those with the same keys in their ancestors."""
        sql = f"""WITH RECURSIVE line (id, parent) AS (
                      SELECT CAST(NULL AS BIGINT), parent FROM sessions WHERE id {self._sql.among}
                      UNION SELECT sessions.id, sessions.parent FROM line JOIN sessions
                      ON name = line.parent)
                  SELECT id FROM turns WHERE session IN (SELECT id FROM line)
                  AND {self._sql.is_message} AND key {self._sql.among}"""
        sessions = [copy.session for copy in copies]
        keys = [copy.key for copy in copies]
        return [id for (id,) in self._sql.rows(sql, sessions, keys)]

    @abstractmethod
    def models(self) -> list[Model]:
        """Return the models that have vectors, the most complete first."""
