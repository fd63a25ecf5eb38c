"""Merges the results of several stores into one ranking.

Each store scores its best hit alike, however poor that is. So the scores are worked out again from
what means the same everywhere: the cosine, and which of the query's terms the leading hits hold.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agent_memory.recall.ranking import blend, trust_in_words
from agent_memory.recall.search import CosineRange, Hit, Mode, Results, ScoreParts
from agent_memory.recall.snippets import term_pattern

MIN_HITS_PER_STORE = 30  # to take from each store, however few are wanted
_LEADING_HITS = 10
_CHARS_READ = 20_000  # of each leading hit
_FULL_COVERAGE = 0.7  # the share of a query from which keyword hits are trusted in full
_NEIGHBOR_SHARE = 0.3  # the share of the best score that stands for what neighbours gave a hit


def prepare_to_merge(results: Results, terms: Sequence[str]) -> Results:
    """Record which of the query's terms each leading hit holds.

    This needs the hits' whole texts, so it is done where they are stored.
    """
    patterns = [term_pattern([term]) for term in terms]
    texts = (hit.source.text[:_CHARS_READ] for hit in results.hits[:_LEADING_HITS])
    held = [[n for n, pattern in enumerate(patterns) if pattern.search(text)] for text in texts]
    return replace(results, terms_held=held)


def merge_results(stores: Sequence[Results], terms: Sequence[str], limit: int) -> Results:
    """Return the best `limit` hits of all the stores. Give this machine's results first."""
    if any(each.ranked and not (each.weak or each.corrections) for each in stores):
        # The query was spelled as meant, so a store that corrected it found something else.
        stores = [each for each in stores if not each.corrections]
    answered = [each for each in stores if each.hits]
    hits = _drop_fork_copies(_drop_duplicates(_rescore(answered, len(terms))))
    perfect = max((each.perfect_score for each in answered), default=1)
    memories = [
        replace(memory, score=round(memory.score * perfect / (results.perfect_score or 1), 4))
        for results in stores
        for memory in results.memories
    ]
    semantic_modes = (each.mode for each in answered or stores if each.mode != "keyword")
    mode: Mode = next(semantic_modes, "keyword")
    good = [each for each in stores if each.ranked and not each.weak]
    merged = Results(
        mode=mode,
        hits=hits,
        highlight=(good[0] if good and good[0].corrections else stores[0]).highlight,
        memories=memories,
        weak=not good,
        corrections=good[0].corrections if good else {},
        suggestion=next((each.suggestion for each in stores if each.suggestion), None),
    )
    return merged.top(limit)


def _rescore(stores: list[Results], term_count: int) -> list[Results]:
    """Return each store's results with scores that can be compared with the other stores'."""
    if len(stores) < 2:
        return stores
    coverage = _coverage(stores, term_count)
    best_coverage = max(map(max, coverage)) or 1
    has_meaning = any(each.model for each in stores)
    rescored = []
    for results, covered in zip(stores, coverage, strict=True):
        words = max(covered) / best_coverage
        if results.model:
            peers = [each.cosines for each in stores if each.model == results.model]
            cosines = CosineRange(
                floor=max(each.floor for each in peers), best=max(each.best for each in peers)
            )
            factors = _factors(results, words, cosines)
        else:  # beside hits by meaning, the best of some poor keyword hits must not rank high
            trusted = words * trust_in_words(max(covered), _FULL_COVERAGE)
            alone = blend(trusted, max(covered)) if has_meaning else words
            factors = [alone] * len(results.hits)
        hits = [
            replace(hit, score=round(hit.score * max(factor, 0.01), 4))
            for hit, factor in zip(results.hits, factors, strict=True)
        ]
        rescored.append(replace(results, hits=hits))
    return rescored


def _factors(results: Results, words: float, cosines: CosineRange) -> list[float]:
    """Return, for each hit, what it would have scored among all the stores over what it scored.

    `words` is how well this store's keyword hits cover the query, beside the best store's.
    """

    def among_all(parts: ScoreParts) -> float:
        unboosted = parts.score - parts.bonus
        if parts.cosine is None:
            return parts.bonus + unboosted * words
        by_meaning = _normalize_cosine(parts.cosine, cosines)
        if results.mode == "semantic":
            return by_meaning
        by_words = max(0, unboosted - blend(0, _normalize_cosine(parts.cosine, results.cosines)))
        return parts.bonus + by_words * words + blend(0, by_meaning)

    old = [hit.parts.score for hit in results.hits]
    new = [among_all(hit.parts) for hit in results.hits]
    old_from_neighbors = _NEIGHBOR_SHARE * (max(old[:_LEADING_HITS]) or 1)
    new_from_neighbors = _NEIGHBOR_SHARE * max(new[:_LEADING_HITS])
    return [
        (after + new_from_neighbors) / (before + old_from_neighbors)
        for before, after in zip(old, new, strict=True)
    ]


def _normalize_cosine(cosine: float, cosines: CosineRange) -> float:
    floor, best = cosines
    return max(0, cosine - floor) / (best - floor) if best > floor else float(cosine >= best)


def _coverage(stores: list[Results], term_count: int) -> list[list[float]]:
    """Return the share of the query that each leading hit holds. A common term counts less."""
    leading = [held for each in stores for held in each.terms_held]
    holders = Counter(term for held in leading for term in held)
    weights = [1 + math.log((1 + len(leading)) / (1 + holders[term])) for term in range(term_count)]
    total = sum(weights) or 1
    return [[sum(weights[t] for t in held) / total for held in each.terms_held] for each in stores]


def _drop_duplicates(stores: list[Results]) -> list[Hit]:
    """Keep one hit for a turn that several stores have, as the first of them shows it.

    Its score comes from the best informed store: one that searched by meaning, and then the server,
    which has more to compare it with.
    """
    least_informed_first = sorted(stores, key=lambda each: bool(each.model))
    scores: dict[str, float] = {}
    # For each session, a time and a score: a better informed store had the turns up to that time,
    # so one that it did not return scores no more than its lowest hit.
    ceilings: dict[str, tuple[int, float]] = {}
    for results in reversed(least_informed_first):
        for hit in results.hits:
            until, ceiling = ceilings.get(hit.session.name, (-1, 0))
            scores.setdefault(hit.ref, min(hit.score, ceiling) if hit.at <= until else hit.score)
        lowest = min(hit.score for hit in results.hits)
        for hit in results.hits:
            ceilings.setdefault(hit.session.name, (hit.session.updated_at or 0, lowest))
    shown = {hit.ref: hit for results in reversed(stores) for hit in results.hits}
    return [replace(hit, score=scores[ref]) for ref, hit in shown.items()]


def _drop_fork_copies(hits: list[Hit]) -> list[Hit]:
    """Keep the original of each turn that forks have copied, and sort the hits best first."""
    by_text: dict[tuple[int, int], Hit] = {}
    for hit in sorted(hits, key=_original_first):
        by_text[hit.copy_key] = _with_best_score(by_text.get(hit.copy_key, hit), hit)
    return sorted(by_text.values(), key=lambda hit: (-hit.score, -hit.at))


def _original_first(copy: Hit) -> tuple[bool, bool, bool, bool]:
    return copy.inherited, copy.abandoned, bool(copy.session.parent), copy.kind == "user"


def _with_best_score(shown: Hit, other: Hit) -> Hit:
    return shown if shown.score >= other.score else replace(shown, score=other.score)
