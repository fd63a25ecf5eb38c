"""Which memories answer a query, and how well. docs/memory.md gives the reasons."""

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
    """The query's cosine with each embedded memory, by number, and the range of its turns'."""

    cosines: Mapping[int, float]
    floor: float
    best: float
    weight: float  # of meaning against words, as for turns


class MemoryMatch(NamedTuple):
    memory: Memory
    standing: LinkStatus
    relevance: float  # from 0 to 1


def by_words(
    sql: Sql, terms: Sequence[str], count: int, where: str, *parameters: object
) -> dict[str, float]:
    """The best memories' ids, each with the share of the query that it holds, from 0 to 1.

    `where` is tried on the best first, since trying it on all would take most of a brief's time.
    """
    scores = _coverage(sql, terms, None)
    ranked = sorted(sorted(scores), key=scores.__getitem__)[::-1]
    fitting: set[int] = set()
    for start in range(0, len(ranked), _TRIED_AT_ONCE):
        fitting |= word_index.those_where(sql, ranked[start:][:_TRIED_AT_ONCE], where, *parameters)
        if len(fitting) >= count:
            break
    return _best(sql, {number: scores[number] for number in fitting}, count)


def find(
    sql: Sql,
    terms: Sequence[str],
    phrases: Sequence[str],
    nearness: Similarity | None,
    among: Collection[int] | None,
    count: int,
) -> list[MemoryMatch]:
    """Best first. Whatever supersedes one of them is among them, and ahead of it."""
    scores = _coverage(sql, terms, among)
    if nearness:
        scores = _with_meaning(scores, nearness, among, nearness.weight if terms else 1)
    if phrases:
        quoting = set.intersection(*(set(word_index.holding(sql, each)) for each in phrases))
        others = WITHOUT_PHRASE if nearness else 0
        scores = {n: score * (1 if n in quoting else others) for n, score in scores.items()}
    own, standings = _with_successors(sql, _best(sql, scores, count), among)
    memories = tables.by_ids(sql, own)
    found = [
        MemoryMatch(memories[id], standings[id], score * WHEN_SUPERSEDED ** _depth(id, standings))
        for id, score in own.items()
    ]
    found.sort(key=lambda each: (-each.relevance, -each.memory.at, each.memory.id))
    return [
        each._replace(relevance=each.relevance * EACH_FURTHER ** min(place, POOL))
        for place, each in enumerate(found)
    ]


def _with_successors(
    sql: Sql, scores: dict[str, float], among: Collection[int] | None
) -> tuple[dict[str, float], dict[str, LinkStatus]]:
    """Each takes the best score of all that it supersedes. From the best down, once is enough."""
    standings, taken = tables.standings(sql, scores), dict[str, float]()
    for start in sorted(scores, key=lambda id: -scores[id]):
        waiting = [start]
        while waiting:
            if (id := waiting.pop()) in taken:
                continue
            taken[id] = scores[start]
            if id not in standings:
                standings |= tables.standings(sql, [id])
            newer = (memory.id for memory in standings[id].superseded_by)
            waiting += (n for n in newer if among is None or word_index.number_of(sql, n) in among)
    return taken, standings


def _depth(id: str, standings: Mapping[str, LinkStatus]) -> int:
    """How many times over it has been superseded."""
    depth, level = 0, {id}
    while depth < POOL:
        level = {m.id for each in level if each in standings for m in standings[each].superseded_by}
        if not level:
            break
        depth += 1
    return depth


def _coverage(sql: Sql, terms: Sequence[str], among: Collection[int] | None) -> dict[int, float]:
    """Not BM25, whose scale would say nothing beside that of turns."""
    total, whole = word_index.size(sql), 0.0
    held: dict[int, float] = defaultdict(float)
    for term in terms if total else ():
        numbers = word_index.holding(sql, term)
        whole += (weight := math.log(1 + total / max(1, len(numbers))))
        for number in numbers:
            held[number] += weight
    return {n: math.sqrt(w / whole) for n, w in held.items() if among is None or n in among}


def _with_meaning(
    by_words: dict[int, float], nearness: Similarity, among: Collection[int] | None, weight: float
) -> dict[int, float]:
    """A memory that is not embedded yet is judged by its words alone."""
    cosines = nearness.cosines
    allowed = cosines if among is None else cosines.keys() & among
    nearest = sorted(allowed, key=cosines.__getitem__, reverse=True)[: 4 * POOL]
    floor = max([nearness.floor, *(cosines[number] for number in nearest[4 * POOL - 1 :])])
    spread = max([nearness.best, *(cosines[number] for number in nearest[:1])]) - floor
    scores = {n: score * (1 - weight) if n in cosines else score for n, score in by_words.items()}
    for number in nearest if spread > 0 else ():  # all others are below the floor
        scores[number] = scores.get(number, 0) + weight * max(0, cosines[number] - floor) / spread
    return scores


def _best(sql: Sql, scores: Mapping[int, float], count: int) -> dict[str, float]:
    """Of equals, the latest written."""
    best = heapq.nlargest(count, ((score, number) for number, score in scores.items() if score))
    return {
        id: scores[number] * min(1, LONG_CHARS / max(1, length)) ** 0.1
        for number, id, length in word_index.entries(sql, [number for _, number in best])
    }
