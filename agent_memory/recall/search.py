"""One search: candidates by words and by meaning, ranked together."""

import heapq
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agent_memory.core.query import Query
from agent_memory.recall import ranking
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.semantic import QueryEmbedding
from agent_memory.recall.snippets import Matched, snippet, term_pattern
from pipeline.kinds import Kind
from pipeline.refs import format_ref
from sinks.history import History
from sinks.index import MessageIndex
from sinks.rows import ABANDONED, INHERITED, SessionRow

Mode = Literal["hybrid", "keyword", "semantic"]

POOL = 200  # candidates from each side; half as many do where there is only one
PHRASE_BONUS = 1.0
EXACT_BONUS = 0.6
FEW = 5


class Evidence(NamedTuple):
    """What a message had for itself, from which one store's scores are set against another's."""

    score: float = 0  # before its neighbours had their say
    bonus: float = 0  # as a part of that
    cosine: float | None = None


@dataclass(frozen=True)
class Hit:
    ref: str
    session: SessionRow
    kind: Kind
    at: int
    matched: Matched
    score: float
    abandoned: bool
    inherited: bool
    said: tuple[int, int]  # its key and digest, which its copies share
    evidence: Evidence

    @property
    def snippet(self) -> str:
        return snippet(*self.matched)


@dataclass(frozen=True)
class Results:
    mode: Mode  # the one that ran
    hits: list[Hit]
    highlight: re.Pattern[str]
    notice: str | None = None
    memories: Sequence[MemoryHit] = ()
    perfect: float = 1  # what a turn that was first by both words and meaning would score
    model: str | None = None
    cosines: tuple[float, float] = (0, 0)  # those of the last and the first candidate
    terms_held: Sequence[Sequence[int]] = ()  # by each of the first hits, for merging

    @property
    def ranked(self) -> list[Hit | MemoryHit]:
        """Turns and memories together."""
        both: list[Hit | MemoryHit] = [*self.memories, *self.hits]
        return sorted(both, key=lambda hit: -hit.score)


@dataclass
class Search:
    query: Query
    history: History
    index: MessageIndex
    mode: Mode
    meaning: QueryEmbedding | None  # None in keyword mode
    cosines: tuple[float, float] = (0, 0)  # after a run, those of the last and the first candidate
    agreement: float = 1  # after a run, below 1 where no turn was first by both words and meaning
    _bonuses: ranking.Scores = field(default_factory=dict)
    _cosine_of: ranking.Scores = field(default_factory=dict)

    def run(self, limit: int) -> tuple[list[Hit], re.Pattern[str]]:
        pool = max(POOL if self.meaning else POOL // 2, limit)
        while True:
            scores, starts, is_exhausted = self._candidates(pool)
            ranked, sessions = self._rank(scores, pool)
            if len(ranked) >= limit or is_exhausted:  # else forks' copies filled the pool
                break
            pool *= 4
        ranked = ranked[:limit]
        texts = self.index.texts(message.turn for message, _ in ranked)
        pattern = term_pattern(self.query.terms)
        hits = [
            Hit(
                format_ref(sessions[message.session].tag, message.ref),
                sessions[message.session],
                message.kind,
                message.at,
                Matched(texts[message.turn], pattern, starts.get(message.turn, 0)),
                round(score, 4),
                bool(message.flags & ABANDONED),
                bool(message.flags & INHERITED),
                (message.key, message.digest),
                self._evidence(message.turn, scores),
            )
            for message, score in ranked
        ]
        return hits, pattern

    def _evidence(self, turn: int, scores: ranking.Scores) -> Evidence:
        return Evidence(scores.get(turn, 0), self._bonuses.get(turn, 0), self._cosine_of.get(turn))

    def _candidates(self, pool: int) -> tuple[ranking.Scores, dict[int, int], bool]:
        """Each one's score, where its best chunk starts, and whether there are no more."""
        quoted, by_words = self._by_words(pool)
        if self.meaning is None:
            return ranking.scaled(by_words), {}, len(by_words) < pool
        found = self.meaning.nearest(pool + 1)
        nearest = sorted(found, key=lambda turn: -found[turn].cosine)[: pool + 1]
        matches = {turn: found[turn] for turn in nearest} | self.meaning.of([*by_words, *quoted])
        floor = found[nearest[-1]].cosine if nearest else 0
        self.cosines = floor, found[nearest[0]].cosine if nearest else 0
        self._cosine_of = {turn: each.cosine for turn, each in matches.items()}
        scores = ranking.scaled(self._cosine_of, floor)
        if self.mode == "hybrid":
            scores = ranking.fused(ranking.scaled(by_words), scores)
            self.agreement = max(scores.values(), default=0) or 1
            self._bonuses = bonuses = dict.fromkeys(quoted, PHRASE_BONUS)
            # The model has a nearest neighbour even for a made-up name. Words know better there.
            exact = self.index.keywords.holding_all(self.query.typed, FEW) if by_words else []
            bonuses |= {turn: bonuses.get(turn, 0) + EXACT_BONUS for turn in exact}
            scores |= {turn: scores.get(turn, 0) + bonus for turn, bonus in bonuses.items()}
        starts = {turn: match.start for turn, match in matches.items()}
        return scores, starts, len(by_words) < pool and len(nearest) <= pool

    def _by_words(self, pool: int) -> tuple[ranking.Scores, ranking.Scores]:
        """The messages with all the quoted phrases, and the best by words."""
        query, index = self.query, self.index
        if self.mode == "semantic" or not query.terms:
            return {}, {}
        quoted = index.keywords.with_all(query.phrases, query.terms, pool) if query.phrases else {}
        if quoted and self.mode == "keyword":
            return quoted, quoted
        best = index.keywords.with_any(query.terms, pool)
        if query.when and len(best) >= pool:  # the best of all time may leave none from that time
            then = self.history.index(index.selection.within(*query.when.latest))
            best |= then.keywords.with_any(query.terms, pool // 4)
        return quoted, best

    def _rank(
        self, scores: ranking.Scores, pool: int
    ) -> tuple[ranking.Ranked, dict[int, SessionRow]]:
        index = self.index
        messages = index.messages(scores)
        received = ranking.shared(scores, messages, index.neighbors(messages))
        if self.meaning:  # in keyword mode, every hit holds a keyword
            others = received.keys() - messages.keys()
            messages |= index.messages(heapq.nlargest(pool // 2, others, received.__getitem__))
        sessions = self.history.sessions_by_id({each.session for each in messages.values()})
        if copies := [each for each in messages.values() if sessions[each.session].parent]:
            messages |= index.messages(index.originals(copies))
            sessions = self.history.sessions_by_id({each.session for each in messages.values()})
        forks = {id for id, session in sessions.items() if session.parent}
        final = ranking.final(scores, received, messages, self.query.when)
        return ranking.spread_out(ranking.one_of_each(final, messages, forks)), sessions
