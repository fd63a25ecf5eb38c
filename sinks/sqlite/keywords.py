"""Keyword search with FTS5's BM25, in a time that hardly depends on how common the words are.

Scoring a message costs about thirty times as much as passing over it. So where too many messages
contain a term, only the likely winners are scored: those with a rare term and, unless these already
score too high to be beaten, those with several common terms.
"""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from sinks.index import Scores, best_scores
from sinks.rows import EACH, IS_MESSAGE

EXACT = 8000  # occurrences of the terms, up to which every message is scored
SCORED = 2500  # beyond that, the messages to aim for in each query
NEVER_MORE = 50_000  # in case an estimate is far out
PASSED_OVER = 40_000  # beyond this, the commonest terms, which weigh least, are left out
SAMPLE = 8000  # messages from which to estimate how common a term is


class Keywords:
    """The `index.Keywords` of one search in SQLite."""

    def __init__(
        self,
        db: sqlite3.Connection,
        condition: str,
        parameters: Sequence[object],
        without: Collection[int] = (),
    ) -> None:
        """Search the messages that meet a condition on `turns`, or all if it is empty.

        The few turns `without` are left out, which is far cheaper than listing all the others.
        """
        self._db = db
        selected = f"SELECT id FROM turns WHERE {IS_MESSAGE} AND {condition}"
        self._among = f"AND +rowid IN ({selected})" if condition else ""
        self._condition = condition or "1"
        self._parameters = parameters
        if without:
            self._among += f" AND +rowid NOT IN {EACH}"
            self._condition += f" AND id NOT IN {EACH}"
            self._parameters = [*parameters, json.dumps(list(without))]

    def with_all(self, required: Sequence[str], terms: Sequence[str], count: int) -> Scores:
        return self._best([terms, *([term] for term in required)], count)

    def containing_all(self, terms: Sequence[str], count: int) -> list[int]:
        return self._matching(" AND ".join(map(_quote, terms)), count)

    def sessions_with(self, terms: Sequence[str]) -> dict[str, Counter[int]]:
        sql = f"""SELECT (SELECT json_group_array(session) FROM words
                          CROSS JOIN turns INDEXED BY message_sessions ON turns.id = words.rowid
                          WHERE words MATCH term AND {IS_MESSAGE} AND {self._condition})
                  FROM (SELECT value AS term FROM json_each(?))"""
        rows = self._db.execute(sql, (*self._parameters, _each_quoted(terms)))
        return {term: Counter(json.loads(ids)) for term, (ids,) in zip(terms, rows, strict=True)}

    def counts(self, terms: Sequence[str], at_most: int) -> dict[str, int]:
        sql = """SELECT (SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH value LIMIT ?))
                 FROM json_each(?)"""
        rows = self._db.execute(sql, (at_most, _each_quoted(terms)))
        return {term: count for term, (count,) in zip(terms, rows, strict=True)}

    def size(self) -> int:
        return self._sample[0]

    def has(self, term: str) -> bool:
        return bool(self._matching(_quote(term), 1))

    def starting_with(self, letters: str, count: int) -> list[int]:
        return self._matching(f"{_quote(letters)} *", count)

    def with_any(self, terms: Sequence[str], count: int) -> Scores:
        total, shares = self._estimate(terms)
        if total * sum(shares.values()) <= EXACT:
            return self._best([terms], count)
        found = self._likely(shares, total, count) if len(terms) > 1 else {}
        if len(found) < count:
            # Recent messages are at both ends: live ones are stored last, and a backfill's first.
            for end in ("ASC", "DESC"):
                found |= self._best([terms], count, end, EXACT // 2)
        return best_scores(found, count)

    def _matching(self, expression: str, count: int) -> list[int]:
        """Return up to `count` messages that match an FTS5 expression, unscored."""
        sql = f"SELECT rowid FROM words WHERE words MATCH ? {self._among} LIMIT ?"
        return [turn for (turn,) in self._db.execute(sql, (expression, *self._parameters, count))]

    def _likely(self, shares: dict[str, float], total: int, count: int) -> Scores:
        """Score the messages with a rare term and, if need be, those with several common ones."""
        common = sorted(shares, key=shares.__getitem__)
        while len(common) > 3 and total * sum(shares[term] for term in common) > PASSED_OVER:
            common.pop()
        rare: list[str] = []
        while len(common) > 1 and total * sum(shares[t] for t in [*rare, common[0]]) <= SCORED:
            rare.append(common.pop(0))
        found = self._best([rare], count) | self._best([rare, common], count) if rare else {}
        common_reach = sum(-math.log(max(shares[term], 1 / total)) for term in common)
        if len(found) >= count and sorted(found.values())[-min(10, count)] > common_reach:
            return found
        # A message with most of the common terms has one from each of these groups.
        for number in range(1, len(common) + 1):
            groups = [common[start::number] for start in range(number)]
            if total * math.prod(min(1, sum(map(shares.__getitem__, g))) for g in groups) <= SCORED:
                break
        return self._best(groups, count) | found

    def _estimate(self, terms: Sequence[str]) -> tuple[int, dict[str, float]]:
        """Estimate the number of messages, and the share of them that contains each term.

        If there are too few messages to sample, return 0 and no shares.
        """
        total, edge = self._sample
        if edge is None:
            return 0, {}
        sql = "SELECT count(*) FROM words WHERE words MATCH ? AND rowid < ?"
        counts = (self._db.execute(sql, (_quote(term), edge)).fetchone()[0] for term in terms)
        return total, {term: count / SAMPLE for term, count in zip(terms, counts, strict=True)}

    @cached_property
    def _sample(self) -> tuple[int, int | None]:
        """About how many messages there are, and the id that ends the sample, if there are more."""
        sql = """SELECT turn, (SELECT max(turn) FROM messages)
                 FROM (SELECT id AS turn FROM words_docsize LIMIT 1 OFFSET ?)"""
        for edge, last in self._db.execute(sql, (SAMPLE,)).fetchall():
            return SAMPLE * last // edge, edge
        return self._db.execute("SELECT count(*) FROM words_docsize").fetchone()[0], None

    def _best(
        self,
        groups: Sequence[Sequence[str]],
        count: int,
        end: str = "ASC",
        scored: int = NEVER_MORE,
    ) -> Scores:
        """Return the best `count` messages that have a term from every group.

        At most `scored` messages are considered, starting from one `end` of the index.
        """
        sql = f"""SELECT * FROM (
                      SELECT rowid, -bm25(words) AS score FROM words
                      WHERE words MATCH ? {self._among} ORDER BY rowid {end} LIMIT ?)
                  ORDER BY score DESC LIMIT ?"""
        expression = " AND ".join(map(_any_of, groups))
        limits = max(scored, count), count
        return dict(self._db.execute(sql, (expression, *self._parameters, *limits)))


def _any_of(terms: Sequence[str]) -> str:
    return "(" + " OR ".join(map(_quote, terms)) + ")"


def _each_quoted(terms: Sequence[str]) -> str:
    return json.dumps(list(map(_quote, terms)))


def _quote(term: str) -> str:
    """Quote a term, so that FTS5 takes none of it for syntax."""
    return '"' + term.replace('"', " ") + '"'
