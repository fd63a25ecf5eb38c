"""One search: candidates by words and by meaning, ranked together."""

import re
from dataclasses import dataclass
from typing import Literal

from agent_memory.recall import ranking
from agent_memory.recall.meaning import Meaning
from agent_memory.recall.query import Query
from agent_memory.recall.snippets import snippet, term_pattern
from pipeline.model import Kind
from pipeline.refs import format_ref
from sinks.sqlite.history import History
from sinks.sqlite.index import Message, MessageIndex
from sinks.sqlite.rows import ABANDONED, SessionRow

Mode = Literal["hybrid", "keyword", "semantic"]

POOL = 100  # candidates from each side
PHRASE_BONUS = 1.0


@dataclass(frozen=True)
class Hit:
    ref: str
    session: SessionRow
    kind: Kind
    at: int
    snippet: str
    score: float
    abandoned: bool


@dataclass(frozen=True)
class Results:
    mode: Mode  # the one that ran
    hits: list[Hit]
    highlight: re.Pattern[str]
    notice: str | None = None


@dataclass
class Search:
    query: Query
    history: History
    index: MessageIndex
    mode: Mode
    meaning: Meaning | None  # None in keyword mode

    def run(self, limit: int) -> tuple[list[Hit], re.Pattern[str]]:
        pool = max(POOL, limit)
        while True:
            scores, starts, is_exhausted = self._candidates(pool)
            ranked, sessions = self._rank(scores)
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
                snippet(texts[message.turn], pattern, starts.get(message.turn, 0)),
                round(score, 4),
                bool(message.flags & ABANDONED),
            )
            for message, score in ranked
        ]
        return hits, pattern

    def _candidates(self, pool: int) -> tuple[ranking.Scores, dict[int, int], bool]:
        """Each one's score, where its best chunk starts, and whether there are no more."""
        query = self.query
        quoted = self.index.matching(query.terms, query.phrases, pool) if query.phrases else {}
        by_words = quoted if quoted and self.mode == "keyword" else self._by_words(pool)
        if self.meaning is None:
            return ranking.scaled(by_words), {}, len(by_words) < pool
        found = self.meaning.nearest(pool + 1)
        nearest = sorted(found, key=lambda turn: -found[turn].cosine)[: pool + 1]
        matches = {turn: found[turn] for turn in nearest} | self.meaning.of([*by_words, *quoted])
        floor = found[nearest[-1]].cosine if nearest else 0
        by_meaning = ranking.scaled({turn: each.cosine for turn, each in matches.items()}, floor)
        is_hybrid = self.mode == "hybrid"
        scores = ranking.fused(ranking.scaled(by_words), by_meaning) if is_hybrid else by_meaning
        for turn in quoted if is_hybrid else ():
            scores[turn] = scores.get(turn, 0) + PHRASE_BONUS
        starts = {turn: match.start for turn, match in matches.items()}
        return scores, starts, len(by_words) < pool and len(nearest) <= pool

    def _by_words(self, pool: int) -> ranking.Scores:
        if self.mode == "semantic" or not self.query.terms:
            return {}
        return self.index.matching(self.query.terms, (), pool)

    def _rank(
        self, scores: ranking.Scores
    ) -> tuple[list[tuple[Message, float]], dict[int, SessionRow]]:
        messages = self.index.messages(scores)
        if self.meaning:  # in keyword mode, every hit holds a keyword
            around = {turn for each in messages.values() for turn in (each.previous, each.next)}
            messages |= self.index.messages(t for t in around - messages.keys() if t)
        sessions = self.history.sessions_by_id({each.session for each in messages.values()})
        if copies := [each for each in messages.values() if sessions[each.session].parent]:
            messages |= self.index.messages(self.index.originals(copies))
            sessions = self.history.sessions_by_id({each.session for each in messages.values()})
        forks = (id for id, session in sessions.items() if session.parent)
        return ranking.one_of_each(ranking.in_context(scores, messages), messages, forks), sessions
