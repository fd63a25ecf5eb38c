"""Looks up a query's terms: how rare each is, which are worth searching for, and who has them."""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property

from agent_memory.core.query import Query
from agent_memory.recall import ranking
from agent_memory.recall.ranking import Scores
from agent_memory.recall.weak import WordEvidence
from sinks.index import MessageIndex, best_scores

MAX_SEARCHED = 96  # of a long query's terms
LONG_QUERY = 24  # terms, beyond which those of the opening count double: it is usually a title
OPENING = 12  # terms

COUNTED = 2000  # messages, or a fiftieth of all, beyond which a term is just "common"
COMMON_SHARE = 1 / 8  # of the messages, which a common term is taken to be in
SESSION_OCCURRENCES = 6000  # how many are read to score sessions, the rarest terms' first


class QueryTerms:
    """The terms of one query, in one index."""

    def __init__(self, query: Query, index: MessageIndex) -> None:
        self._query = query
        self._index = index
        self._size = index.keywords.size()
        limit = max(COUNTED, self._size // 50)
        common = max(limit, int(self._size * COMMON_SHARE))
        counts = index.keywords.counts(list(query.repeats), limit)
        self._counts = {term: common if count >= limit else count for term, count in counts.items()}

    @cached_property
    def searched(self) -> list[str]:
        """The terms to search for: all of them, or the rarest of a long query's."""
        repeats = self._query.repeats
        if len(repeats) <= MAX_SEARCHED:
            return list(repeats)
        known = [term for term in repeats if self._counts[term]]
        known.sort(key=lambda term: -self._rarity(term) * (1 + math.log(repeats[term])))
        return known[:MAX_SEARCHED]

    def best_messages(self, index: MessageIndex, count: int) -> Scores:
        """Return the best messages that hold any term, of this index or a narrower one."""
        if not self.searched:
            return {}
        scores = index.keywords.with_any(self.searched, count)
        if len(self._query.repeats) <= LONG_QUERY:
            return scores
        opening = [term for term in self._query.terms[:OPENING] if term in self.searched]
        again = index.keywords.with_any(opening, count) if opening else {}
        summed = {turn: scores.get(turn, 0) + again.get(turn, 0) for turn in scores | again}
        return best_scores(summed, count)

    def session_scores(self, sessions: Collection[int]) -> Scores:
        """Score sessions as if each were one text, from 0 to 1."""
        with_a_term = set[int]().union(*self._holders.values())  # any other session scores 0
        sizes = self._index.message_counts(with_a_term.intersection(sessions))
        total = self._index.session_count()
        holders = [
            (1 if term in self._counts else ranking.PAIR_WEIGHT, counts)
            for term, counts in self._holders.items()
        ]
        return ranking.whole_session_scores(holders, sizes, total, self._size / max(1, total))

    def strength(self, score: float) -> float:
        """Return a BM25 score on a scale that suits any query and index. About 1 is good."""
        return score / math.log(2 * self._size + 2) / math.sqrt(0.01 + self.weight)

    def evidence(self, score: float) -> WordEvidence:
        """Return the figures that tell whether the best message, with this BM25, matches well."""
        return WordEvidence(
            best_score=score,
            query_weight=self.weight,
            known_share=self.known_share,
            word_count=len(self._words),
            unknown_pairs=self._count_unknown_pairs(),
        )

    @property
    def unknown_words(self) -> list[str]:
        """The query's single words that no selected message holds."""
        return [word for word in self._words if not self._is_known(word)]

    @property
    def weight(self) -> float:
        """The sum of the words' rarities, where a word that no message holds counts about 1."""
        return sum(map(self._rarity, self._words)) / math.log(2 * self._size + 2)

    @property
    def known_share(self) -> float:
        """The share of that weight which comes from words that some selected message holds."""
        known = sum(self._rarity(word) for word in self._words if self._is_known(word))
        return known / (sum(map(self._rarity, self._words)) or 1)

    @cached_property
    def _words(self) -> list[str]:
        return [term for term in self._counts if " " not in term] or list(self._counts)

    @cached_property
    def _holders(self) -> dict[str, Counter[int]]:
        """For the rarer terms, and pairs of them, how many messages of each session hold it."""
        rare = []
        left = SESSION_OCCURRENCES
        for term in sorted(self.searched, key=self._counts.__getitem__):
            if (left := left - self._counts[term]) < 0:
                break
            if self._counts[term]:
                rare.append(term)
        pairs = [pair for pair in self._query.pairs if set(pair.split()).issubset(rare)]
        return self._index.keywords.sessions_with([*rare, *pairs])

    def _count_unknown_pairs(self) -> int:
        """Count the query's neighbouring words that are neighbours in no selected message.

        A pair with a very common word is not looked up, and is taken to be known.
        """
        unknown = set(self.unknown_words)
        return sum(
            not self._holders.get(pair, unknown.isdisjoint(pair.split()))
            for pair in self._query.pairs
        )

    def _is_known(self, term: str) -> bool:
        return bool(self._holders.get(term, self._counts[term]))

    def _rarity(self, term: str) -> float:
        return math.log((self._size + 1) / (min(self._counts[term], self._size) + 0.5))
