"""Vector search with pgvector: through the HNSW index, or exactly if few messages are selected."""

from operator import itemgetter
from typing import TYPE_CHECKING, Any

from sinks.index import Match
from sinks.postgres.filters import Filters
from sinks.postgres.statements import Statements

if TYPE_CHECKING:
    from sinks.index import Vector

EXACT = 40_000  # messages, up to which each is tried
MAX_PASSED_OVER = 15_000  # in HNSW, before the filter is taken to lie far from the query
BREADTH = 1000  # pgvector's limit. A question lies far from every passage, so less misses much
STEP = 350  # for a narrow filter, which takes the search further than that anyway


class PostgresVectorSearch:
    """The `VectorSearch` over one model's vectors in one space."""

    def __init__(self, sql: Statements, model: int, filters: Filters) -> None:
        self._sql = sql
        self._model = model
        self._filters = filters
        condition, self._parameters = filters.condition
        # The model is a literal, because PostgreSQL cannot use its partial index for a parameter.
        self._rows = f"FROM vectors WHERE model = {model} AND {condition}"

    def nearest(self, query: "Vector", count: int) -> dict[int, Match]:
        is_exact = self._are_few()
        size = count + count // 10
        while True:
            rows = self._exact_scan(query, size) if is_exact else self._index_scan(query, size)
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
        """Return whether few enough messages are selected to compare the query with each."""
        (condition, parameters) = self._filters.condition
        at_most = self._filters.at_most
        if self._filters.is_counted or at_most <= EXACT:
            return at_most <= EXACT
        sql = f"SELECT count(*) FROM (SELECT FROM vectors WHERE {condition} LIMIT ?) AS tried"
        [(count,)] = self._sql.rows(sql, *parameters, EXACT + 1)
        return bool(count <= EXACT)

    def _exact_scan(self, query: "Vector", size: int) -> list[tuple[Any, ...]]:
        sql = f"SELECT turn, start, vector <#> ?::halfvec {self._rows} ORDER BY 3 LIMIT ?"
        return self._sql.rows(sql, _literal(query), *self._parameters, size)

    def _index_scan(self, query: "Vector", size: int) -> list[tuple[Any, ...]]:
        settings = {
            "hnsw.ef_search": STEP if self._filters.is_narrow else BREADTH,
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
    """Return each message's nearest chunk. The distance, `<#>`, is the negated inner product."""
    chunks = [(-distance, turn, start) for turn, start, distance in rows]
    chunks.sort(key=itemgetter(0))  # so that a message's nearest chunk overwrites its others
    return {turn: Match(cosine, start) for cosine, turn, start in chunks}
