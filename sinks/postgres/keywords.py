"""Keyword search in PostgreSQL, scored by BM25 exactly as SQLite scores it.

PostgreSQL's own ranking functions ignore how rare a word is, so the GIN index only finds the
candidates. As in SQLite, where too many messages contain a term, only the likely winners are
scored: those with a rare term, and those with several common terms.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from sinks.index import Condition, Scores, best_scores
from sinks.postgres.filters import Filters
from sinks.postgres.lexemes import stems, tsquery
from sinks.postgres.statements import Statements

K1 = 1.2  # BM25's parameters, as FTS5 has them
B = 0.75
EXACT = 5000  # occurrences of the terms, up to which every message is scored
SCORED = 2000  # beyond that, the messages to aim for of each of the two sorts
NEVER_MORE = 12_000  # in case an estimate is far out
PASSED_OVER = 100_000  # beyond this, the commonest terms count, but find no candidates
LISTED = 30_000  # selected messages, up to which listing them all is quick
SAMPLE = 300  # passages with all of a phrase's words, from which to estimate how common it is

# With a LIMIT, the planner would sooner try every passage of the sessions than ask the GIN index.
_BY_BITMAP = {"enable_indexscan": "off"}


class _Term(NamedTuple):
    """A word or phrase of a query, as its stems."""

    words: list[str]
    passages: float  # how many contain it; for a phrase, an estimate

    @property
    def query(self) -> str:
        return tsquery(self.words)


class _Totals(NamedTuple):
    """The size of the whole index."""

    passages: int
    words: int


class PostgresKeywords:
    """The `Keywords` of one search."""

    def __init__(self, sql: Statements, filters: Filters) -> None:
        self._sql = sql
        self._filters = filters
        self._was_cut_short = False  # by NEVER_MORE
        self._known: dict[str, _Term] = {}
        self._found_with: dict[tuple[str, ...], list[int]] = {}  # messages, by a lone term

    def with_all(self, required: Sequence[str], terms: Sequence[str], count: int) -> Scores:
        needed = self._look_up(required)
        if len(needed) < len(required):
            return {}
        return self._best(_join("&", needed), self._look_up([*terms, *required]), count)

    def containing_all(self, terms: Sequence[str], count: int) -> list[int]:
        needed = self._look_up(terms)
        if not terms or len(needed) < len(terms):
            return []
        if len(found := self._found_with.get(tuple(terms), [])) >= count:
            return found[:count]  # the GIN index would first list every passage with the term
        return self._matching(_join("&", needed), count)

    def sessions_with(self, terms: Sequence[str]) -> dict[str, Counter[int]]:
        found = {term: Counter[int]() for term in terms}
        queries = [tsquery(words) if words else "" for words in stems(terms)]
        condition, parameters = self._filters.condition
        # The planner lists the selected passages again for each term, unless OFFSET prevents it.
        offset = "OFFSET 0" if self._filters.at_most > LISTED else ""
        sql = f"""SELECT place, session, count(DISTINCT turn)
                  FROM unnest(?::text[]) WITH ORDINALITY AS asked (query, place), LATERAL (
                      SELECT * FROM passages WHERE words @@ query::tsquery {offset}) AS held
                  WHERE {condition} GROUP BY place, session"""
        for place, session, messages in self._sql.rows_with(_BY_BITMAP, sql, queries, *parameters):
            found[terms[place - 1]][session] = messages
        return found

    def counts(self, terms: Sequence[str], at_most: int) -> dict[str, int]:
        self._look_up(terms)
        return {term: round(self._known[term].passages) for term in terms}

    def size(self) -> int:
        return self._totals.passages

    def has(self, term: str) -> bool:
        return any(self._matching(each.query, 1) for each in self._look_up([term]))

    def starting_with(self, letters: str, count: int) -> list[int]:
        [words] = stems([letters])
        return self._matching(tsquery(words).removesuffix(")") + ":*)", count) if words else []

    def with_any(self, terms: Sequence[str], count: int) -> Scores:
        present = self._look_up(terms)
        if not present:
            return {}
        self._was_cut_short = False
        found = self._with_any(present, count, self._filters.at_most)
        if self._was_cut_short and self._filters.at_most < self._totals.passages:
            # A project's own words are far commoner in it than elsewhere. Take it to have them all.
            found |= self._with_any(present, count, self._totals.passages)
        if len(terms) == 1:
            self._found_with[tuple(terms)] = list(found)
        return best_scores(found, count)

    def _with_any(self, terms: list[_Term], count: int, size: int) -> Scores:
        """Search as if `size` passages were selected, with the usual share of each term."""
        expected = size * sum(map(self._share, terms))
        any_term = _join("|", terms)
        found = {}
        if expected > EXACT and len(terms) > 1:
            found = self._best(self._likely(terms, size), terms, count)
        if expected > EXACT and len(found) < count:
            found |= self._best(any_term, terms, count, self._filters.latest(SCORED / expected))
        if len(found) < count:
            found |= self._best(any_term, terms, count)
        return found

    def _likely(self, terms: list[_Term], size: int) -> str:
        """Return a tsquery for the passages with a rare term or with several common ones."""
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
                queries.append(" & ".join(_join("|", group) for group in groups))
                break
        return " | ".join(queries)

    def _matching(self, query: str, count: int) -> list[int]:
        """Return up to `count` messages that match a tsquery, unscored."""
        condition, parameters = self._filters.condition
        sql = f"SELECT turn FROM passages WHERE words @@ ?::tsquery AND {condition} LIMIT ?"
        rows = self._sql.rows_with(_BY_BITMAP, sql, query, *parameters, count)
        return list(dict.fromkeys(turn for (turn,) in rows))

    def _best(
        self, query: str, terms: list[_Term], count: int, among: Condition | None = None
    ) -> Scores:
        """Return the best messages that match a tsquery, scored by all the terms.

        A phrase counts at most once in a passage.
        """
        condition, parameters = among or self._filters.condition
        total, words = self._totals
        weights: dict[str, float] = defaultdict(float)
        phrases = "0"
        phrase_parameters = list[object]()
        for term in terms:
            rarity = math.log((total - term.passages + 0.5) / (term.passages + 0.5))
            weight = max(rarity, 1e-6) * (K1 + 1)
            if len(term.words) == 1:
                weights[term.words[0]] += weight
            else:
                phrases += " + (words @@ ?::tsquery)::int * ?::float8"
                phrase_parameters += [term.query, weight]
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
            *phrase_parameters,
            list(weights.values()),
            list(weights),
            list(weights),
            K1 * B * total / words,
            query,
            *parameters,
            max(NEVER_MORE, count),
            count,
        )
        self._was_cut_short |= any(scored >= NEVER_MORE for _, _, scored in rows)
        return {turn: score for turn, score, _ in rows}

    def _look_up(self, terms: Sequence[str]) -> list[_Term]:
        """Return the terms that may be in some passage, whether or not it is selected."""
        if new := [term for term in dict.fromkeys(terms) if term not in self._known]:
            split = stems(new)
            sql = "SELECT term, passages FROM terms WHERE term = ANY(?)"
            counts = dict(self._sql.rows(sql, [word for words in split for word in words]))
            for term, words in zip(new, split, strict=True):
                most = min((counts.get(word, 0) for word in words), default=0)
                is_phrase = most and len(words) > 1
                self._known[term] = _Term(
                    words, self._estimate_phrase(words, most) if is_phrase else most
                )
        return [self._known[term] for term in terms if self._known[term].passages]

    def _estimate_phrase(self, words: list[str], most: int) -> float:
        """Estimate how many passages contain a phrase, given that at most `most` do."""
        sql = """SELECT count(*), count(*) FILTER (WHERE words @@ ?::tsquery)
                 FROM (SELECT words FROM passages WHERE words @@ ?::tsquery LIMIT ?) AS sample"""
        [(tried, found)] = self._sql.rows(sql, tsquery(words), tsquery(words, "&"), SAMPLE)
        return float(found if tried < SAMPLE else max(1, most * found / tried))

    def _share(self, term: _Term) -> float:
        return term.passages / self._totals.passages

    @cached_property
    def _totals(self) -> _Totals:
        [(passages, words)] = self._sql.rows("SELECT passages, words FROM counters")
        return _Totals(passages, words)


def _join(operator: str, terms: Iterable[_Term]) -> str:
    return "(" + f" {operator} ".join(term.query for term in terms) + ")"
