"""The best messages by BM25, as SQLite reckons it. PostgreSQL's own ranks ignore a word's rarity.

The GIN index finds the candidates. As in SQLite, where too many hold one of the terms, only those
likely to win are scored: the ones with a rare term, and the ones with several common terms.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from sinks.index import Condition, Scores
from sinks.postgres.filters import Selected
from sinks.postgres.lexemes import stems, tsquery
from sinks.postgres.statements import Statements

K1, B = 1.2, 0.75
EXACT = 5000  # occurrences of the terms, up to which every message is scored
SCORED = 2000  # beyond that, the messages to aim for of each of the two sorts
NEVER_MORE = 12_000  # in case an estimate is far out
PASSED_OVER = 100_000  # beyond this, the commonest terms count, but find no candidates
SAMPLE = 300  # passages with all of a phrase's words, from which to estimate how common it is

# With a LIMIT, the planner would sooner try every passage of the sessions than ask the GIN index.
_BY_BITMAP = {"enable_indexscan": "off"}


class _Term(NamedTuple):
    words: list[str]
    passages: float  # that hold it

    @property
    def query(self) -> str:
        return tsquery(self.words)


class _Totals(NamedTuple):
    passages: int
    words: int


class PostgresKeywords:
    def __init__(self, sql: Statements, selected: Selected) -> None:
        self._sql, self._selected = sql, selected
        self._matched: dict[str, int] = {}  # at least so many, by query
        self._was_cut_short = False  # by NEVER_MORE
        self._known: dict[str, _Term] = {}

    def with_all(self, required: Sequence[str], terms: Sequence[str], count: int) -> Scores:
        if len(needed := self._found(required)) < len(required):
            return {}
        return self._best(_joined("&", needed), self._found([*terms, *required]), count)

    def holding_all(self, terms: Sequence[str], at_most: int) -> list[int]:
        if not terms or len(needed := self._found(terms)) < len(terms):
            return []
        if self._matched.get(query := _joined("&", needed), 0) > at_most:
            return []
        found = self._some(query, at_most + 1)
        return found if len(found) <= at_most else []

    def has(self, term: str) -> bool:
        return any(self._some(each.query, 1) for each in self._found([term]))

    def starting_with(self, letters: str, count: int) -> list[int]:
        [words] = stems([letters])
        return self._some(tsquery(words)[:-1] + ":*)", count) if words else []

    def with_any(self, terms: Sequence[str], count: int) -> Scores:
        if not (present := self._found(terms)):
            return {}
        self._was_cut_short = False
        found = self._with_any(present, count, self._selected.at_most)
        if self._was_cut_short and self._selected.at_most < self._totals.passages:
            # A project's own words are far commoner in it than elsewhere. Take it to have them all.
            found |= self._with_any(present, count, self._totals.passages)
        return dict(sorted(found.items(), key=lambda entry: -entry[1])[:count])

    def _with_any(self, terms: list[_Term], count: int, size: int) -> Scores:
        """`size` passages are taken to be selected, with their share of each term."""
        expected = size * sum(map(self._share, terms))
        any_term, found = _joined("|", terms), {}
        if expected > EXACT and len(terms) > 1:
            found = self._best(self._likely(terms, size), terms, count)
        if expected > EXACT and len(found) < count:
            found |= self._best(any_term, terms, count, self._selected.latest(SCORED / expected))
        if len(found) < count:
            found |= self._best(any_term, terms, count)
        return found

    def _likely(self, terms: list[_Term], size: int) -> str:
        common = sorted(terms, key=self._share)
        while len(common) > 3 and sum(term.passages for term in common) > PASSED_OVER:
            common.pop()
        rare: list[_Term] = []
        while common and size * sum(map(self._share, [*rare, common[0]])) <= SCORED:
            rare.append(common.pop(0))
        queries = [term.query for term in rare]
        # A message with most of the common terms has one from each of these groups.
        for number in range(2, len(common) + 1):
            groups = [common[start::number] for start in range(number)]
            share = math.prod(min(1, sum(map(self._share, group))) for group in groups)
            if size * share <= SCORED or number == len(common):
                queries.append(" & ".join(_joined("|", group) for group in groups))
                break
        return " | ".join(queries)

    def _some(self, query: str, count: int) -> list[int]:
        condition, parameters = self._selected.condition
        sql = f"SELECT turn FROM passages WHERE words @@ ?::tsquery AND {condition} LIMIT ?"
        rows = self._sql.rows_with(_BY_BITMAP, sql, query, *parameters, count)
        return list(dict.fromkeys(turn for (turn,) in rows))

    def _best(
        self, query: str, terms: list[_Term], count: int, among: Condition | None = None
    ) -> Scores:
        """Of the passages that match, by all the terms. A phrase counts once in each."""
        condition, parameters = among or self._selected.condition
        total, words = self._totals
        weights: dict[str, float] = defaultdict(float)
        phrases, their_parameters = "0", list[object]()
        for term in terms:
            rarity = math.log((total - term.passages + 0.5) / (term.passages + 0.5))
            weight = max(rarity, 1e-6) * (K1 + 1)
            if len(term.words) == 1:
                weights[term.words[0]] += weight
            else:
                phrases += " + (words @@ ?::tsquery)::int * ?::float8"
                their_parameters += [term.query, weight]
        # Marking the terms and keeping only those is far quicker than unnesting every word.
        sql = f"""SELECT turn, max(({phrases}) / (1 + damping) + (
                      SELECT coalesce(sum((?::float8[])[array_position(?::text[], lexeme)]
                          * cardinality(positions) / (cardinality(positions) + damping)), 0)
                      FROM unnest(ts_filter(setweight(words, 'A', ?::text[]), '{{a}}')))),
                      sum(count(*)) OVER ()
                  FROM (SELECT turn, words, {K1 * (1 - B)}::float8 + size * ?::float8 AS damping
                        FROM passages WHERE words @@ ?::tsquery AND {condition}
                        LIMIT ?) AS matching
                  GROUP BY turn ORDER BY 2 DESC, turn LIMIT ?"""
        rows = self._sql.rows_with(
            _BY_BITMAP,
            sql,
            *(*their_parameters, list(weights.values()), list(weights), list(weights)),
            *(K1 * B * total / words, query, *parameters, max(NEVER_MORE, count), count),
        )
        self._was_cut_short |= bool(rows) and rows[0][2] >= NEVER_MORE
        self._matched[query] = len(rows)
        return {turn: score for turn, score, _ in rows}

    def _found(self, terms: Sequence[str]) -> list[_Term]:
        """Those that some passage may hold, selected or not."""
        if new := [term for term in dict.fromkeys(terms) if term not in self._known]:
            split = stems(new)
            sql = "SELECT term, passages FROM terms WHERE term = ANY(?)"
            holding = dict(self._sql.rows(sql, [word for words in split for word in words]))
            for term, words in zip(new, split, strict=True):
                most = min((holding.get(word, 0) for word in words), default=0)
                is_phrase = most and len(words) > 1
                self._known[term] = _Term(words, self._in_a_row(words, most) if is_phrase else most)
        return [self._known[term] for term in terms if self._known[term].passages]

    def _in_a_row(self, words: list[str], most: int) -> float:
        sql = """SELECT count(*), count(*) FILTER (WHERE words @@ ?::tsquery)
                 FROM (SELECT words FROM passages WHERE words @@ ?::tsquery LIMIT ?) AS sample"""
        [(tried, found)] = self._sql.rows(sql, tsquery(words), tsquery(words, "&"), SAMPLE)
        return float(found if tried < SAMPLE else max(1, most * found / tried))

    def _share(self, term: _Term) -> float:
        return term.passages / self._totals.passages

    @cached_property
    def _totals(self) -> _Totals:
        return _Totals(*self._sql.rows("SELECT passages, words FROM counters")[0])


def _joined(joint: str, terms: Iterable[_Term]) -> str:
    return "(" + f" {joint} ".join(term.query for term in terms) + ")"
