"""Several stores' results as one list.

Each store scores its best hit alike, however poor that is. So its scores are weighted by how its
leading hits compare with the others' in what means the same everywhere: the cosine, and which of
the query's terms they hold.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from agent_memory.recall.ranking import MEANING_WEIGHT
from agent_memory.recall.remembered import MemoryHit
from agent_memory.recall.search import Hit, Results
from agent_memory.recall.snippets import term_pattern

LEADS = 10
_CHARS_READ = 20_000  # of each


def with_terms(results: Results, terms: Sequence[str]) -> Results:
    """Ready to merge. It takes the hits' whole texts, so it is done where they are stored."""
    patterns = [term_pattern([term]) for term in terms]
    texts = (hit.matched.text[:_CHARS_READ] for hit in results.hits[:LEADS])
    held = [[n for n, pattern in enumerate(patterns) if pattern.search(text)] for text in texts]
    return replace(results, terms_held=held)


def merged(stores: Sequence[Results], terms: Sequence[str], limit: int) -> Results:
    """Of a turn that several have, the first one's copy is shown."""
    answered = [each for each in stores if each.hits]
    weights = _weights(answered, len(terms))
    hits = _once_each(
        replace(hit, score=round(hit.score * weight, 4))
        for results, weight in zip(answered, weights, strict=True)
        for hit in results.hits
    )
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


def _weights(stores: list[Results], term_count: int) -> list[float]:
    if len(stores) < 2:
        return [1] * len(stores)
    coverage = _coverage(stores, term_count)
    most = max(map(max, coverage)) or 1
    has_meaning = any(each.model for each in stores)

    def weight(results: Results, covered: list[float]) -> float:
        peers = [each.cosines for each in stores if each.model == results.model]
        floor, best = max(low for low, _ in peers), max(high for _, high in peers)
        own, among_all = 0.0, 0.0
        for hit, share in zip(results.hits, covered, strict=False):
            score, bonus, cosine = hit.evidence
            if cosine is not None:
                near = max(0, cosine - floor) / (best - floor) if best > floor else cosine >= best
            else:  # against hits by meaning, the best of a poor lot of words is not enough
                near = share if has_meaning else share / most
            by_words = 0 if results.mode == "semantic" else 1 - MEANING_WEIGHT
            own = max(own, score)
            among_all = max(among_all, by_words * share / most + (1 - by_words) * near + bonus)
        return max(among_all, 0.01) / (own or 1)

    return list(map(weight, stores, coverage))


def _coverage(stores: list[Results], term_count: int) -> list[list[float]]:
    """The share of the query that each leading hit holds. A term that most hold counts less."""
    leads = [held for each in stores for held in each.terms_held]
    holders = Counter(term for held in leads for term in held)
    worth = [1 + math.log((1 + len(leads)) / (1 + holders[term])) for term in range(term_count)]
    total = sum(worth) or 1
    return [[sum(worth[t] for t in held) / total for held in each.terms_held] for each in stores]


def _once_each(hits: Iterable[Hit]) -> list[Hit]:
    """Best first. A ref is one turn even if it has grown, and a fork's copy gives way."""
    by_ref: dict[str, Hit] = {}
    for hit in hits:
        by_ref[hit.ref] = _with_best_score(by_ref.get(hit.ref, hit), hit)
    by_text: dict[tuple[int, int], Hit] = {}
    for hit in sorted(by_ref.values(), key=_distance):
        by_text[hit.said] = _with_best_score(by_text.get(hit.said, hit), hit)
    return sorted(by_text.values(), key=lambda hit: (-hit.score, -hit.at))


def _distance(copy: Hit) -> tuple[bool, bool, bool]:
    return copy.inherited, copy.abandoned, bool(copy.session.parent)


def _with_best_score(shown: Hit, other: Hit) -> Hit:
    return shown if shown.score >= other.score else replace(shown, score=other.score)
