"""Nearest chunks with pgvector: through HNSW, unless a filter leaves few enough to try each."""

from typing import TYPE_CHECKING, Any

from sinks.index import Match
from sinks.postgres.filters import Selected
from sinks.postgres.statements import Statements

if TYPE_CHECKING:
    from sinks.index import Vector

EXACT = 40_000  # messages, up to which each is tried
MAX_PASSED_OVER = 15_000  # in HNSW, before the filter is taken to lie far from the query
BREADTH = 1000  # pgvector's limit. A question lies far from every passage, so less misses much
STEP = 350  # for a narrow filter, which takes the search further than that anyway


class PostgresVectorSearch:
    def __init__(self, sql: Statements, model: int, selected: Selected) -> None:
        self._sql, self._model, self._selected = sql, model, selected
        # Spelled out, which is how PostgreSQL knows that it can use the model's index.
        self._rows = f"FROM vectors WHERE model = {model} AND {selected.condition[0]}"
        self._parameters = selected.condition[1]

    def nearest(self, query: "Vector", count: int) -> dict[int, Match]:
        is_exact, size = self._are_few(), count + count // 10
        while True:
            rows = self._each(query, size) if is_exact else self._through_index(query, size)
            matches = _best_chunks(rows)
            if len(matches) >= count or (is_exact and len(rows) < size):
                return matches
            if len(rows) < size:
                is_exact = True
            else:  # long messages filled the list
                size *= 3

    def score(self, query: "Vector", turns: list[int]) -> dict[int, Match]:
        sql = f"""SELECT turn, start, vector <#> ?::halfvec FROM vectors
                  WHERE turn = ANY(?) AND model + 0 = {self._model}"""
        return _best_chunks(self._sql.rows(sql, _literal(query), turns))

    def _are_few(self) -> bool:
        (condition, parameters), at_most = self._selected.condition, self._selected.at_most
        if self._selected.is_counted or at_most <= EXACT:
            return at_most <= EXACT
        sql = f"SELECT count(*) FROM (SELECT FROM vectors WHERE {condition} LIMIT ?) AS tried"
        return bool(self._sql.rows(sql, *parameters, EXACT + 1)[0][0] <= EXACT)

    def _each(self, query: "Vector", size: int) -> list[tuple[Any, ...]]:
        sql = f"SELECT turn, start, vector <#> ?::halfvec {self._rows} ORDER BY 3 LIMIT ?"
        return self._sql.rows(sql, _literal(query), *self._parameters, size)

    def _through_index(self, query: "Vector", size: int) -> list[tuple[Any, ...]]:
        settings = {
            "hnsw.ef_search": STEP if self._selected.is_narrow else BREADTH,
            "hnsw.iterative_scan": "relaxed_order",
            "hnsw.max_scan_tuples": max(size, MAX_PASSED_OVER),
            "enable_sort": "off",  # its cost for the index knows nothing of the filter
        }
        sql = f"""SELECT turn, start, vector::halfvec({len(query)}) <#> ?::halfvec {self._rows}
                  ORDER BY 3 LIMIT ?"""
        return self._sql.rows_with(settings, sql, _literal(query), *self._parameters, size)


def _literal(vector: "Vector") -> str:
    return "[" + ",".join([f"{value:.5g}" for value in vector.tolist()]) + "]"


def _best_chunks(rows: list[tuple[Any, ...]]) -> dict[int, Match]:
    """pgvector's `<#>` is the inner product, negated."""
    farthest_first = sorted(rows, key=lambda row: -row[2])
    return {turn: Match(-distance, start) for turn, start, distance in farthest_first}
