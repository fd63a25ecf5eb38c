"""The queries behind a search: which messages pass the filters, and what ranking asks of each."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.kinds import Kind
from sinks.sqlite.keywords import Keywords
from sinks.sqlite.rows import EACH, IS_MESSAGE

QUESTION_TAIL = 40  # characters


@dataclass(frozen=True)
class Selection:
    """The messages that a search may return. None allows any."""

    sessions: Sequence[int] | None = None
    kind: Kind | None = None
    branch: str | None = None
    since: int | None = None
    until: int | None = None

    def within(self, since: int, until: int) -> "Selection":
        return replace(
            self, since=max(since, self.since or 0), until=min(until, self.until or until)
        )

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
    length: int
    asks: bool  # it ends with a question


Neighbors = tuple[int | None, ...]  # the two messages before one, and the two after, in order


class MessageIndex:
    def __init__(self, db: sqlite3.Connection, selection: Selection) -> None:
        self.db = db
        self.selection = selection
        self._condition, self._parameters = selection.condition()
        self._selected = f"SELECT id FROM turns WHERE {IS_MESSAGE} AND {self._condition}"
        self.keywords = Keywords(db, self._condition and self._selected, self._parameters)

    def selected(self) -> list[int] | None:
        """None stands for all."""
        if not self._condition:
            return None
        sql = f"SELECT json_group_array(id) FROM ({self._selected})"
        ids: list[int] = json.loads(self.db.execute(sql, self._parameters).fetchone()[0])
        return ids

    def messages(self, turns: Iterable[int]) -> dict[int, Message]:
        """Those of the turns that are selected."""
        sql = f"""SELECT id, session, ref, kind, at, flags, key, digest, length(text),
                      substr(text, -{QUESTION_TAIL}) GLOB '*[?？]*'
                  FROM turns NOT INDEXED CROSS JOIN messages AS said ON said.turn = id
                  WHERE id IN {EACH} AND {self._condition or 1}"""
        rows = self.db.execute(sql, (json.dumps(list(turns)), *self._parameters))
        return {row[0]: Message(*row) for row in rows}

    def neighbors(self, turns: Iterable[int]) -> dict[int, Neighbors]:
        near = f"SELECT id FROM turns AS near WHERE session = turns.session AND {IS_MESSAGE}"
        before = f"{near} AND position < turns.position ORDER BY position DESC LIMIT 1"
        after = f"{near} AND position > turns.position ORDER BY position LIMIT 1"
        sql = f"""SELECT id, ({before} OFFSET 1), ({before}), ({after}), ({after} OFFSET 1)
                  FROM turns WHERE id IN {EACH}"""
        return {row[0]: row[1:] for row in self.db.execute(sql, (json.dumps(list(turns)),))}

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
