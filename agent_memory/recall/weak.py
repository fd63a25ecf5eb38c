"""Decides whether the best of a search's hits match well, or are only the least bad.

Scores cannot tell, because they are relative to the best hit. Each rule here is a weighted sum of
figures that are not, fitted as docs/internals/ranking.md describes. Below zero, a result is weak.
"""

import math
from typing import NamedTuple

# The cosine at which each model's nearest message is as likely to be unrelated as not, in a
# history of TYPICAL_SIZE messages. Another model's cosines mean nothing here, so words decide.
BORDERLINE_COSINES = {"ibm-granite/granite-embedding-small-english-r2": 0.87}
TYPICAL_SIZE = 5000

MEMORY_COVERAGE = 0.7  # a memory with this keyword score, about half of the query, matches well


class WordEvidence(NamedTuple):
    """How well the best message matches a query's words."""

    best_score: float  # by BM25
    query_weight: float  # see `QueryTerms.weight`
    known_share: float  # see `QueryTerms.known_share`


def matches_by_words(words: WordEvidence, size: int) -> bool:
    """Return whether the words alone show a good match, among `size` messages."""
    return _word_strength(words, size) >= 0


def matches_by_meaning(model: str, cosine: float, words: WordEvidence | None, size: int) -> bool:
    """Return whether the best cosine shows a good match, helped or hindered by the words.

    The more messages there are, the nearer is the nearest of them by chance.
    """
    if model not in BORDERLINE_COSINES:
        return words is None or matches_by_words(words, size)
    closeness = 100 * (cosine - BORDERLINE_COSINES[model]) - math.log(max(1, size) / TYPICAL_SIZE)
    return closeness + (0.4 * _word_strength(words, size) if words else 0) >= 0


def memory_matches(coverage: float, cosine: float | None, model: str | None, size: int) -> bool:
    """Return whether a memory matches well, given its keyword score and its cosine."""
    if coverage >= MEMORY_COVERAGE:
        return True
    if cosine is None or model not in BORDERLINE_COSINES:
        return False
    return matches_by_meaning(model, cosine, None, size)


def _word_strength(words: WordEvidence, size: int) -> float:
    score = math.log(0.1 + words.best_score / math.log(2 * size + 2))
    return 5.6 * score - 2.7 * math.log(0.01 + words.query_weight) + 3.5 * words.known_share - 1.5
