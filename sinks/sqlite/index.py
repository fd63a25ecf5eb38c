"""The queries behind a search: which messages pass the filters, and which hold the words."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.model import Kind
from sinks.sqlite.rows import EACH, IS_MESSAGE


@dataclass(frozen=True)
class Selection:
    """The messages that a search may return. None allows any."""

    sessions: Sequence[int] | None = None
    kind: Kind | None = None
    branch: str | None = None
    since: int | None = None
    until: int | None = None

    def condition(self) -> tuple[str, list[object]]:
        """On a row of `turns`; empty if it allows all."""
        tests = {
            f"session IN {EACH}": None if self.sessions is None else json.dumps(self.sessions),
            "+kind = ?": self.kind,
            "(SELECT branch FROM messages WHERE turn = turns.id) = ?": self.branch,
            "at >= ?": self.since,
            "at < ?": self.until,
        }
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
    previous: int | None  # the messages around it in its session
    next: int | None


class MessageIndex:
    def __init__(self, db: sqlite3.Connection, selection: Selection) -> None:
        self.db = db
        self._condition, self._parameters = selection.condition()

    def selected(self) -> list[int] | None:
        """None stands for all."""
        if not self._condition:
            return None
        sql = f"SELECT json_group_array(id) FROM turns WHERE {IS_MESSAGE} AND {self._condition}"
        ids: list[int] = json.loads(self.db.execute(sql, self._parameters).fetchone()[0])
        return ids

    def matching(
        self, any_of: Sequence[str], all_of: Sequence[str], count: int
    ) -> dict[int, float]:
        """The best messages by BM25. Each term is words in a row, in the index's normal form."""
        expression = " AND ".join([f"({_either(any_of)})", *map(_quoted, all_of)])
        join = (
            f"CROSS JOIN turns ON id = words.rowid AND {self._condition}" if self._condition else ""
        )
        sql = f"""SELECT words.rowid, -bm25(words) AS score FROM words {join}
                  WHERE words MATCH ? ORDER BY score DESC LIMIT ?"""
        return dict(self.db.execute(sql, (*self._parameters, expression, count)))

    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        """Those of the turns that are selected."""
        neighbor = f"""(SELECT id FROM turns AS other WHERE session = turns.session AND {IS_MESSAGE}
                        AND position %s turns.position ORDER BY position %s LIMIT 1)"""
        sql = f"""SELECT id, session, ref, kind, at, flags, key, digest,
                      {neighbor % ("<", "DESC")}, {neighbor % (">", "ASC")}
                  FROM turns NOT INDEXED
                  WHERE id IN {EACH} AND {IS_MESSAGE} AND {self._condition or 1}"""
        rows = self.db.execute(sql, (json.dumps(list(turns)), *self._parameters))
        return {row[0]: Message(*row) for row in rows}

    def originals(self, copies: Sequence[Message]) -> list[int]:
        """The messages with the same keys in the sessions that these ones' descend from."""
        sql = f"""WITH RECURSIVE line (id, parent) AS (
                      SELECT NULL, parent FROM sessions WHERE id IN {EACH}
                      UNION SELECT sessions.id, sessions.parent FROM line JOIN sessions
                      ON name = line.parent)
                  SELECT id FROM turns
                  WHERE session IN (SELECT id FROM line) AND {IS_MESSAGE} AND key IN {EACH}"""
        sessions, keys = [copy.session for copy in copies], [copy.key for copy in copies]
        return [id for (id,) in self.db.execute(sql, (json.dumps(sessions), json.dumps(keys)))]

    def texts(self, turns: Iterable[int]) -> dict[int, str]:
        sql = f"SELECT turn, text FROM messages WHERE turn IN {EACH}"
        return dict(self.db.execute(sql, (json.dumps(list(turns)),)))

    def models(self) -> list[tuple[int, str, bytes | None]]:
        """The id, name and center of each model that has vectors, the most complete first."""
        sql = """SELECT id, name, center FROM models
                 WHERE EXISTS (SELECT 1 FROM vectors WHERE model = models.id) ORDER BY id"""
        return self.db.execute(sql).fetchall()


def _either(terms: Sequence[str]) -> str:
    return " OR ".join(map(_quoted, terms))


def _quoted(term: str) -> str:
    """Inside quotes, nothing is syntax."""
    return '"' + term.replace('"', " ") + '"'
