"""Several stores' results as one list.

Each store scores its best hit alike, however poor that is. So the scores are worked out again from
what means the same everywhere: the cosine, and which of the query's terms the leading hits hold.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.ranking import MEANING_WEIGHT
from agent_memory.recall.search import Evidence, Hit, Results
from agent_memory.recall.snippets import term_pattern

LEAST_HITS = 30  # to take from each store, however few are wanted
_LEADS = 10
_CHARS_READ = 20_000  # of each lead
_FROM_OTHERS = 0.3  # the share of the best score that stands for what neighbours gave a hit


def with_terms(results: Results, terms: Sequence[str]) -> Results:
    """Ready to merge. It takes the hits' whole texts, so it is done where they are stored."""
    patterns = [term_pattern([term]) for term in terms]
    texts = (hit.matched.text[:_CHARS_READ] for hit in results.hits[:_LEADS])
    held = [[n for n, pattern in enumerate(patterns) if pattern.search(text)] for text in texts]
    return replace(results, terms_held=held)


def merged(stores: Sequence[Results], terms: Sequence[str], limit: int) -> Results:
    """This machine's come first, and the server's after them."""
    answered = [each for each in stores if each.hits]
    hits = _less_copies(_once_each(_comparable(answered, len(terms))))
    perfect = max((each.perfect for each in answered), default=1)
    memories = [
        replace(memory, score=round(memory.score * perfect / (results.perfect or 1), 4))
        for results in stores
        for memory in results.memories
    ]
    by_meaning = (each.mode for each in answered or stores if each.mode != "keyword")
    whole = Results(next(by_meaning, "keyword"), hits, stores[0].highlight, None, memories)
    kept = whole.ranked[:limit]
    return replace(
        whole,
        hits=[hit for hit in kept if isinstance(hit, Hit)],
        memories=[hit for hit in kept if isinstance(hit, MemoryHit)],
    )


def _comparable(stores: list[Results], term_count: int) -> list[Results]:
    if len(stores) < 2:
        return stores
    coverage = _coverage(stores, term_count)
    most = max(map(max, coverage)) or 1
    has_meaning = any(each.model for each in stores)
    rescored = []
    for results, covered in zip(stores, coverage, strict=True):
        words = max(covered) / most
        if results.model:
            peers = [each.cosines for each in stores if each.model == results.model]
            cosines = max(low for low, _ in peers), max(high for _, high in peers)
            factors = _factors(results, words, cosines)
        else:  # against hits by meaning, the best of a poor lot of words is not enough
            alone = _blend(words, max(covered)) if has_meaning else words
            factors = [alone] * len(results.hits)
        hits = [
            replace(hit, score=round(hit.score * max(factor, 0.01), 4))
            for hit, factor in zip(results.hits, factors, strict=True)
        ]
        rescored.append(replace(results, hits=hits))
    return rescored


def _factors(results: Results, words: float, cosines: Sequence[float]) -> list[float]:
    """For each hit, what it would have had for itself among all, over what it had."""

    def among_all(evidence: Evidence) -> float:
        score, bonus, cosine = evidence
        if cosine is None:
            return bonus + (score - bonus) * words
        if results.mode == "semantic":
            return _nearness(cosine, *cosines)
        by_words = max(0, score - bonus - _blend(0, _nearness(cosine, *results.cosines)))
        return bonus + by_words * words + _blend(0, _nearness(cosine, *cosines))

    old = [hit.evidence.score for hit in results.hits]
    new = [among_all(hit.evidence) for hit in results.hits]
    given, giving = _FROM_OTHERS * (max(old[:_LEADS]) or 1), _FROM_OTHERS * max(new[:_LEADS])
    return [(now + giving) / (before + given) for before, now in zip(old, new, strict=True)]


def _blend(by_words: float, by_meaning: float) -> float:
    return (1 - MEANING_WEIGHT) * by_words + MEANING_WEIGHT * by_meaning


def _nearness(cosine: float, floor: float, best: float) -> float:
    return max(0, cosine - floor) / (best - floor) if best > floor else float(cosine >= best)


def _coverage(stores: list[Results], term_count: int) -> list[list[float]]:
    """The share of the query that each leading hit holds. A term that most hold counts less."""
    leads = [held for each in stores for held in each.terms_held]
    holders = Counter(term for held in leads for term in held)
    worth = [1 + math.log((1 + len(leads)) / (1 + holders[term])) for term in range(term_count)]
    total = sum(worth) or 1
    return [[sum(worth[t] for t in held) / total for held in each.terms_held] for each in stores]


def _once_each(stores: list[Results]) -> list[Hit]:
    """A turn that several have is shown as the first has it, and scored by the one that knows best.

    That is one that went by meaning, and then the server, which has more to compare it with.
    """
    by_knowledge = sorted(stores, key=lambda each: bool(each.model))
    scores: dict[str, float] = {}
    passed_over: dict[str, tuple[int, float]] = {}  # a session's turns up to then are below that
    for results in reversed(by_knowledge):
        for hit in results.hits:
            until, ceiling = passed_over.get(hit.session.name, (-1, 0))
            scores.setdefault(hit.ref, min(hit.score, ceiling) if hit.at <= until else hit.score)
        lowest = min(hit.score for hit in results.hits)
        for hit in results.hits:
            passed_over.setdefault(hit.session.name, (hit.session.updated_at or 0, lowest))
    shown = {hit.ref: hit for results in reversed(stores) for hit in results.hits}
    return [replace(hit, score=scores[ref]) for ref, hit in shown.items()]


def _less_copies(hits: list[Hit]) -> list[Hit]:
    """Best first. A fork's copy gives way to its original."""
    by_text: dict[tuple[int, int], Hit] = {}
    for hit in sorted(hits, key=_distance):
        by_text[hit.said] = _with_best_score(by_text.get(hit.said, hit), hit)
    return sorted(by_text.values(), key=lambda hit: (-hit.score, -hit.at))


def _distance(copy: Hit) -> tuple[bool, bool, bool]:
    return copy.inherited, copy.abandoned, bool(copy.session.parent)


def _with_best_score(shown: Hit, other: Hit) -> Hit:
    return shown if shown.score >= other.score else replace(shown, score=other.score)
