"""Decides whether the best of a search's hits match well, or are only the least bad.

Scores cannot tell, because they are relative to the best hit. Each rule here is a weighted sum of
figures that are not, fitted as docs/internals/ranking.md describes. Below zero, a result is weak.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

# The cosine at which a model's nearest message is as likely to be unrelated as not, in a history
# of TYPICAL_SIZE messages. The cosines of other models have no known scale, so words decide.
BORDERLINE_COSINES = {"ibm-granite/granite-embedding-small-english-r2": 0.882}

# The more messages there are, the better the best of them matches by chance. That is allowed for
# only between the sizes that were measured.
SMALLEST_SIZE = 300
TYPICAL_SIZE = 5000
LARGEST_SIZE = 8000

MIN_KNOWN_SHARE = 0.45  # words show no match if the history lacks more of them, as with a typo
MEMORY_COVERAGE = 0.7  # a memory with this keyword score, about half of the query, matches well


class WordEvidence(NamedTuple):
    """How well the best message matches a query's words."""

    best_score: float  # by BM25
    query_weight: float  # see `QueryTerms.weight`
    known_share: float  # see `QueryTerms.known_share`
    word_count: int


def matches_by_words(words: WordEvidence, size: int) -> bool:
    """Return whether the words alone show a good match, among `size` messages."""
    if words.known_share < MIN_KNOWN_SHARE:
        return False
    score, weight = _on_log_scale(words, size)
    # A question about this history is mostly made of words that the history uses often.
    mean_rarity = weight - math.log(1 + words.word_count)
    return 4.8 * score - 1.35 * weight - 6.65 * mean_rarity - 1.7 * _log_size(size) - 6.9 >= 0


def matches_by_meaning(model: str, cosine: float, words: WordEvidence | None, size: int) -> bool:
    """Return whether the best cosine shows a good match, helped or hindered by the words."""
    if model not in BORDERLINE_COSINES:
        return words is None or matches_by_words(words, size)
    evidence = 66 * (cosine - BORDERLINE_COSINES[model]) - 1.17 * _log_size(size)
    if words:
        score, weight = _on_log_scale(words, size)
        # A paraphrase may share no word, so words can take away only so much.
        evidence += max(-1, 1.29 * score - 0.48 * weight + 0.77 * words.known_share - 0.4)
    return evidence >= 0


def terms_that_suffice(typed: Sequence[str], unknown: Collection[str], size: int) -> Sequence[str]:
    """Return terms that make any message which holds them all a good match.

    A small history lacks many everyday words, so there a third of the query may be unknown.
    """
    known = [term for term in typed if term not in unknown]
    return known if size < SMALLEST_SIZE and 3 * len(known) >= 2 * len(typed) else typed


def memory_matches(coverage: float, cosine: float | None, model: str | None, size: int) -> bool:
    """Return whether a memory matches well, given its keyword score and its cosine."""
    if coverage >= MEMORY_COVERAGE:
        return True
    if cosine is None or model not in BORDERLINE_COSINES:
        return False
    return matches_by_meaning(model, cosine, None, size)


def _on_log_scale(words: WordEvidence, size: int) -> tuple[float, float]:
    """Return the best score and the query's weight, in units of one word that is very rare."""
    score = words.best_score / math.log(2 * size + 2)
    return math.log(0.1 + score), math.log(0.01 + words.query_weight)


def _log_size(size: int) -> float:
    return math.log(min(max(size, SMALLEST_SIZE), LARGEST_SIZE) / TYPICAL_SIZE)
