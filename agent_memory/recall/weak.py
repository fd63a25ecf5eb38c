"""Decides whether the best of a search's hits match well, or are only the least bad.

Scores cannot tell, because they are relative to the best hit. Each rule here is a weighted sum of
figures that are not, fitted as docs/internals/ranking.md describes. If no sum reaches zero, a
result is weak.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

# The cosine at which a model's nearest message is as likely to be unrelated as not, in a history
# of TYPICAL_SIZE messages. The cosines of other models have no known scale, so words decide.
BORDERLINE_COSINES = {"ibm-granite/granite-embedding-30m-english": 0.748}

# The more messages there are, the better the best of them matches by chance. That is allowed for
# only between the sizes that were measured.
SMALLEST_SIZE = 300
TYPICAL_SIZE = 5000
LARGEST_SIZE = 8000

MIN_KNOWN_SHARE = 0.45  # words show no match if the history lacks more of them, as with a typo
FEW_TERMS = 3  # some long message holds more than this by chance
MEMORY_COVERAGE = 0.7  # a memory with this keyword score, about half of the query, matches well


class WordEvidence(NamedTuple):
    """How well the best message matches a query's words."""

    best_score: float  # by BM25
    query_weight: float  # see `QueryTerms.weight`
    known_share: float  # see `QueryTerms.known_share`
    word_count: int
    unknown_pairs: int  # neighbouring words of the query that no message has together


class _Figures(NamedTuple):
    """The logarithms that the rules weigh. A score or a weight of 1 is that of a very rare word."""

    score: float
    weight: float
    words: float
    unknown_pairs: float
    size: float


def matches_by_words(evidence: WordEvidence, size: int) -> bool:
    """Return whether the words alone show a good match, among `size` messages."""
    if evidence.known_share < MIN_KNOWN_SHARE:
        return False
    score, weight, words, unknown_pairs, log_size = _figures(evidence, size)
    strong_hit = (
        7.2 * score - 5.9 * weight + 3.6 * words - 1.2 * unknown_pairs - 0.85 * log_size - 3.6
    )
    # A question about this history is mostly made of words that the history uses often.
    familiar_words = 6.4 * (words - weight) - 1.3 * unknown_pairs - 1.9 * log_size - 7.35
    return max(strong_hit, familiar_words) >= 0


def matches_by_meaning(model: str, cosine: float, size: int) -> bool:
    """Return whether the best cosine alone shows a good match."""
    if model not in BORDERLINE_COSINES:
        return True
    return 56 * (cosine - BORDERLINE_COSINES[model]) - 1.2 * _log_size(size) >= 0


def matches_by_both(
    model: str, best_cosine: float, keyword_hit_cosine: float, evidence: WordEvidence, size: int
) -> bool:
    """Return whether the cosines and the words together show a good match.

    `keyword_hit_cosine` is that of the best message by words. It is high if the two sides agree.
    """
    if model not in BORDERLINE_COSINES:
        return matches_by_words(evidence, size)
    score, weight, words, unknown_pairs, log_size = _figures(evidence, size)
    nearness = best_cosine - BORDERLINE_COSINES[model]
    agreement = keyword_hit_cosine - BORDERLINE_COSINES[model]
    by_words = 2.65 * score - 2.8 * weight + 1.8 * words - 0.37 * unknown_pairs
    strong_hit = 44 * nearness + 7.5 * agreement + by_words - 0.43 * log_size - 1.45
    # A short question may share no word with its answer.
    paraphrase = 23 * nearness - 1.9 * words - 0.95 * unknown_pairs - 2.5 * log_size - 0.25
    return max(strong_hit, paraphrase) >= 0


def terms_that_suffice(
    typed: Sequence[str], unknown: Collection[str], evidence: WordEvidence, size: int
) -> Sequence[str]:
    """Return terms that make any message which holds them all a good match, or none.

    A small history lacks many everyday words, so there a third of the query may be unknown.
    """
    if size < SMALLEST_SIZE:
        known = [term for term in typed if term not in unknown]
        return known if 3 * len(known) >= 2 * len(typed) else typed
    return typed if len(typed) <= FEW_TERMS or not evidence.unknown_pairs else ()


def memory_matches(coverage: float, cosine: float | None, model: str | None, size: int) -> bool:
    """Return whether a memory matches well, given its keyword score and its cosine."""
    if coverage >= MEMORY_COVERAGE:
        return True
    if cosine is None or model not in BORDERLINE_COSINES:
        return False
    return matches_by_meaning(model, cosine, size)


def _figures(evidence: WordEvidence, size: int) -> _Figures:
    return _Figures(
        score=math.log(0.1 + evidence.best_score / math.log(2 * size + 2)),
        weight=math.log(0.01 + evidence.query_weight),
        words=math.log(1 + evidence.word_count),
        unknown_pairs=math.log(1 + evidence.unknown_pairs),
        size=_log_size(size),
    )


def _log_size(size: int) -> float:
    return math.log(min(max(size, SMALLEST_SIZE), LARGEST_SIZE) / TYPICAL_SIZE)
