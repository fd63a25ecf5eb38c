"""Finds and ranks the memories that match a query, by keyword and by meaning."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from agent_memory.memory import tables, word_index
from agent_memory.memory.model import LinkStatus, Memory
from agent_memory.store.knowledge import Sql

POOL = 50
LONG_CHARS = 2000  # a longer memory holds many words by chance
EACH_FURTHER = 0.9  # so that memories do not crowd out the turns
WHEN_SUPERSEDED = 0.6
WITHOUT_PHRASE = 0.4  # where meaning counts too; by keywords alone, such a memory is no hit
_TRIED_AT_ONCE = 200


class Similarity(NamedTuple):
    """The query's cosine with each embedded memory, and the range of its cosines with turns."""

    cosines: Mapping[int, float]
    floor: float
    best: float
    weight: float  # of meaning against words, as for turns


class MemoryMatch(NamedTuple):
    """A memory that matches a query, with the links to it and its score."""

    memory: Memory
    link_status: LinkStatus
    relevance: float  # from 0 to 1
    coverage: float  # its score by keywords alone
    cosine: float | None


def find_by_keywords(
    sql: Sql, terms: Sequence[str], count: int, where: str, *parameters: object
) -> dict[str, float]:
    """Return the best memories' ids, each with the share of the query that it contains.

    `where` is tried on the best first, since trying it on all would take most of a brief's time.
    """
    scores = _coverage(sql, terms, None)
    ranked = sorted(sorted(scores), key=scores.__getitem__)[::-1]
    fitting: set[int] = set()
    for start in range(0, len(ranked), _TRIED_AT_ONCE):
        fitting |= word_index.filter_numbers(
            sql, ranked[start:][:_TRIED_AT_ONCE], where, *parameters
        )
        if len(fitting) >= count:
            break
    return _best(sql, {number: scores[number] for number in fitting}, count)


def find(
    sql: Sql,
    terms: Sequence[str],
    phrases: Sequence[str],
    similarity: Similarity | None,
    among: Collection[int] | None,
    count: int,
) -> list[MemoryMatch]:
    """Return the matches, best first. A memory that supersedes one is included, ahead of it."""
    scores = coverage = _coverage(sql, terms, among)
    if similarity:
        scores = _blend_similarity(scores, similarity, among, similarity.weight if terms else 1)
    if phrases:
        quoting = set.intersection(*(set(word_index.matching(sql, each)) for each in phrases))
        others = WITHOUT_PHRASE if similarity else 0
        scores = {n: score * (1 if n in quoting else others) for n, score in scores.items()}
    relevances, statuses = _with_successors(sql, _best(sql, scores, count), among)
    memories = tables.by_ids(sql, relevances)
    numbers = word_index.numbers_of(sql, relevances)
    found = [
        MemoryMatch(
            memory=memories[id],
            link_status=statuses[id],
            relevance=score * WHEN_SUPERSEDED ** _supersession_depth(id, statuses),
            coverage=coverage.get(numbers[id], 0),
            cosine=similarity.cosines.get(numbers[id]) if similarity else None,
        )
        for id, score in relevances.items()
    ]
    found.sort(key=lambda each: (-each.relevance, -each.memory.at, each.memory.id))
    return [
        each._replace(relevance=each.relevance * EACH_FURTHER ** min(place, POOL))
        for place, each in enumerate(found)
    ]


def _with_successors(
    sql: Sql, scores: dict[str, float], among: Collection[int] | None
) -> tuple[dict[str, float], dict[str, LinkStatus]]:
    """Add the memories that supersede these, each with the best score of its predecessors.

    Going from the best score down, each memory needs only one visit.
    """
    statuses = tables.link_statuses(sql, scores)
    inherited = dict[str, float]()
    for start in sorted(scores, key=lambda id: -scores[id]):
        waiting = [start]
        while waiting:
            id = waiting.pop()
            if id in inherited:
                continue
            inherited[id] = scores[start]
            if id not in statuses:
                statuses |= tables.link_statuses(sql, [id])
            newer = (memory.id for memory in statuses[id].superseded_by)
            waiting += (n for n in newer if among is None or word_index.number_of(sql, n) in among)
    return inherited, statuses


def _supersession_depth(id: str, statuses: Mapping[str, LinkStatus]) -> int:
    """Return the length of the longest chain of memories that supersede this one."""
    depth = 0
    level = {id}
    while depth < POOL:
        level = {m.id for each in level if each in statuses for m in statuses[each].superseded_by}
        if not level:
            break
        depth += 1
    return depth


def _coverage(sql: Sql, terms: Sequence[str], among: Collection[int] | None) -> dict[int, float]:
    """Score each memory by the weighted share of the terms that it contains, from 0 to 1.

    BM25 is not used, because its scale could not be compared with that of turns.
    """
    total = word_index.size(sql)
    total_weight = 0.0
    weights: dict[int, float] = defaultdict(float)
    for term in terms if total else ():
        numbers = word_index.matching(sql, term)
        weight = math.log(1 + total / max(1, len(numbers)))
        total_weight += weight
        for number in numbers:
            weights[number] += weight
    return {
        n: math.sqrt(w / total_weight) for n, w in weights.items() if among is None or n in among
    }


def _blend_similarity(
    find_by_keywords: dict[int, float],
    similarity: Similarity,
    among: Collection[int] | None,
    weight: float,
) -> dict[int, float]:
    """Blend keyword scores with cosines. A memory with no vectors keeps its keyword score."""
    cosines = similarity.cosines
    allowed = cosines if among is None else cosines.keys() & among
    nearest = sorted(allowed, key=cosines.__getitem__, reverse=True)[: 4 * POOL]
    floor = max([similarity.floor, *(cosines[number] for number in nearest[4 * POOL - 1 :])])
    spread = max([similarity.best, *(cosines[number] for number in nearest[:1])]) - floor
    scores = {
        n: score * (1 - weight) if n in cosines else score for n, score in find_by_keywords.items()
    }
    for number in nearest if spread > 0 else ():  # all others are below the floor
        scores[number] = scores.get(number, 0) + weight * max(0, cosines[number] - floor) / spread
    return scores


def _best(sql: Sql, scores: Mapping[int, float], count: int) -> dict[str, float]:
    """Return the highest scores by id, reduced for long texts. The latest written wins a tie."""
    best = heapq.nlargest(count, ((score, number) for number, score in scores.items() if score))
    return {
        id: scores[number] * min(1, LONG_CHARS / max(1, length)) ** 0.1
        for number, id, length in word_index.entries(sql, [number for _, number in best])
    }
