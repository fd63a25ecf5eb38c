"""Runs one search of turns: finds candidates by words and by meaning, and has them ranked.

The weights and the ranking steps are in `ranking.py`.
"""

import heapq
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from agent_memory.core.query import Query
from agent_memory.recall import ranking, weak
from agent_memory.recall.committers import sessions_that_committed
from agent_memory.recall.memory_hits import MemoryHit
from agent_memory.recall.plan_copies import copy_key, drop_plan_copies
from agent_memory.recall.prompts import PARENT_AGENT, prompts_from_parent, question_for
from agent_memory.recall.query_terms import QueryTerms
from agent_memory.recall.ranking import Ranked, Scores
from agent_memory.recall.snippets import SnippetSource, term_pattern
from agent_memory.recall.task_hits import TaskHit
from agent_memory.recall.tools.facts import ToolFacts
from pipeline.kinds import Kind
from pipeline.refs import format_ref
from sinks.history import History
from sinks.index import Message, MessageIndex
from sinks.rows import ABANDONED, INHERITED, SessionRow

if TYPE_CHECKING:
    from agent_memory.recall.semantic import QueryEmbedding

Mode = Literal["hybrid", "keyword", "semantic"]
Suggestion = Literal["tools", "scan"]  # a search of tool use, or a scan of it

POOL = 200  # how many candidates to take from each index; a keyword search takes half as many
MAX_GUESSES = 3  # how many hits are shown when none matches well
MUCH_UNEMBEDDED = 0.2  # the share of the history from which a result says so


class ScoreParts(NamedTuple):
    """What a message scored by itself, from which the scores of several stores are compared."""

    score: float = 0  # before its neighbours added to it
    bonus: float = 0  # the part of that score that came from phrases and exact terms
    cosine: float | None = None


class CosineRange(NamedTuple):
    """The cosines of the last and the first candidate by meaning."""

    floor: float = 0
    best: float = 0


@dataclass(frozen=True)
class Hit:
    """A turn that a search found."""

    ref: str
    session: SessionRow
    kind: Kind
    at: int
    source: SnippetSource
    score: float
    abandoned: bool
    inherited: bool
    copy_key: tuple[int, int]  # shared by its copies in forks, and by a plan and its prompt
    parts: ScoreParts
    question: str | None = None  # what it answers, if it cannot be read without that
    from_parent: bool = False  # it is a sub-agent's task, which no person wrote
    is_own: bool = False  # it is from the caller's own session
    use: ToolFacts | None = None  # of a tool call or result

    @property
    def snippet(self) -> str:
        return self.source.snippet()

    @property
    def quotation(self) -> str:
        """The snippet, after the question that it answers unless it quotes that itself."""
        snippet = self.snippet
        if self.use:
            return "\n".join(self.use.lines(snippet))
        if self.question and not snippet.startswith("> "):
            return f"{self.question} → {snippet}"
        return snippet

    @property
    def label(self) -> str:
        """Who said it, whether it was rewound, and whether it is the caller's own."""
        speaker = PARENT_AGENT if self.from_parent else self.kind
        if self.use and self.use.failed:
            speaker += " (failed)"
        label = f"{speaker} (abandoned)" if self.abandoned else speaker
        return f"{label} (earlier in this session)" if self.is_own else label


@dataclass(frozen=True)
class Results:
    """The turns and memories that a search found, and how it found them."""

    mode: Mode  # the mode that ran, which may not be the one asked for
    hits: list[Hit]
    highlight: re.Pattern[str]
    notice: str | None = None
    memories: Sequence[MemoryHit] = ()
    perfect_score: float = 1  # what a turn that was first by both words and meaning would score
    model: str | None = None
    cosines: CosineRange = field(default_factory=CosineRange)
    terms_held: Sequence[Sequence[int]] = ()  # the query's terms in each leading hit, for merging
    weak: bool = False  # nothing matches well, so the hits are guesses
    corrections: Mapping[str, str] = field(default_factory=dict)  # of words that nothing holds
    unembedded: float = 0  # the share of the history that could be searched only by keyword
    suggestion: Suggestion | None = None  # what may find more
    tasks: Sequence[TaskHit] = ()  # not ranked with the rest, and shown before it

    @property
    def ranked(self) -> list[Hit | MemoryHit]:
        """Turns and memories together, best first."""
        both: list[Hit | MemoryHit] = [*self.memories, *self.hits]
        return sorted(both, key=lambda hit: -hit.score)

    @property
    def shown(self) -> list[Hit | MemoryHit]:
        """The hits to show to a reader, who has no use for a page of guesses."""
        return self.ranked[:MAX_GUESSES] if self.weak else self.ranked

    @property
    def warning(self) -> str | None:
        """What to say before the hits, if they are guesses or are for other words."""
        if self.weak and (self.hits or self.memories):
            return "Nothing matches well. These are only guesses."
        changes = [f'"{meant}" in place of "{typed}"' for typed, meant in self.corrections.items()]
        return f"Searched for {' and '.join(changes)}." if changes else None

    def top(self, limit: int) -> "Results":
        """Return these results with only the best `limit` of turns and memories together."""
        kept = self.ranked[:limit]
        return replace(
            self,
            hits=[hit for hit in kept if isinstance(hit, Hit)],
            memories=[hit for hit in kept if isinstance(hit, MemoryHit)],
        )


def unembedded_notice(results: Results, history: str = "the history") -> str | None:
    """Return a sentence that says how much of a history is not embedded, if much is not."""
    if results.unembedded < MUCH_UNEMBEDDED:
        return None
    share = min(results.unembedded, 0.99)
    return f"{share:.0%} of {history} is not embedded yet, so only keywords can find it."


@dataclass(frozen=True)
class _Candidates:
    """The messages that the indexes offer, each scored by itself. The keys are turns' ids."""

    scores: Scores
    is_exhausted: bool  # a larger pool would find no more
    bonuses: Scores = field(default_factory=dict)
    cosines: Scores = field(default_factory=dict)
    cosine_range: CosineRange = field(default_factory=CosineRange)
    chunk_starts: dict[int, int] = field(default_factory=dict)  # of each one's nearest chunk
    best_by_words: tuple[int, float] = (0, 0)  # the turn, and its BM25
    has_phrases: bool = False  # some message holds every quoted phrase
    trust_in_words: float = 1
    agreement: float = 1  # below 1 if no turn was first by both words and meaning

    def parts_of(self, turn: int) -> ScoreParts:
        return ScoreParts(
            score=self.scores.get(turn, 0),
            bonus=self.bonuses.get(turn, 0),
            cosine=self.cosines.get(turn),
        )


@dataclass(frozen=True)
class Search:
    """One query against the messages that `index` selects."""

    query: Query
    history: History
    index: MessageIndex
    mode: Mode
    embedding: "QueryEmbedding | None"  # None in keyword mode

    @cached_property
    def terms(self) -> QueryTerms:
        return QueryTerms(self.query, self.index)

    @cached_property
    def _committers(self) -> dict[int, int]:
        if self.mode == "semantic":
            return {}
        return sessions_that_committed(self.query.text, self.history, self.index.selection)

    @cached_property
    def _prompts_from_parent(self) -> dict[int, set[int]]:
        """By session, as far as they have been looked up. Each takes a reading of all its turns."""
        return {}

    def run(self, limit: int) -> Results:
        """Return the best `limit` turns."""
        pool = max(POOL if self.embedding else POOL // 2, limit)
        while True:
            candidates = self._find_candidates(pool)
            ranked = self._rank(candidates, pool)
            if self.index.selection.kind == "user":
                ranked = self._without_parents_prompts(ranked)
            ranked, texts = self._best_distinct(ranked, limit)
            if len(ranked) >= limit or candidates.is_exhausted:
                break
            pool *= 4  # forks' copies or sub-agents' tasks filled it
        highlight = term_pattern(self.terms.searched)
        sessions = self._sessions_of(ranked)
        hits = [
            self._hit(
                message,
                sessions[message.session],
                SnippetSource(
                    texts[message.turn], highlight, candidates.chunk_starts.get(message.turn, 0)
                ),
                score,
                candidates.parts_of(message.turn),
            )
            for message, score in ranked
        ]
        return Results(
            mode=self.mode,
            hits=hits,
            highlight=highlight,
            perfect_score=hits[0].score / candidates.agreement if hits else 1,
            model=self.embedding.model if self.embedding else None,
            cosines=candidates.cosine_range,
            weak=not (hits and self._matches_well(candidates)),
            unembedded=self._unembedded_share(),
        )

    def _matches_well(self, candidates: _Candidates) -> bool:
        """Return whether some candidate is more than the least bad of the messages."""
        size = self.index.keywords.size()
        turn, score = candidates.best_by_words
        floor, best = candidates.cosine_range
        if self.embedding and self.mode == "semantic":
            return weak.matches_by_meaning(self.embedding.model, best, size)
        if candidates.has_phrases or self._committers:
            return True
        words = self.terms.evidence(score)
        if self._awaits_vector(turn, candidates) and weak.matches_by_words(words, size):
            return True
        if self.embedding:
            of_keyword_hit = max(floor, candidates.cosines.get(turn, floor))
            if weak.matches_by_both(self.embedding.model, best, of_keyword_hit, words, size):
                return True
        enough = weak.terms_that_suffice(self.query.typed, self.terms.unknown_words, words, size)
        return bool(score and enough and self.index.keywords.containing_all(enough, 1))

    def _awaits_vector(self, turn: int, candidates: _Candidates) -> bool:
        """Return whether only words can judge a message. Narration is never embedded."""
        if self.embedding is None:
            return True
        if turn in candidates.cosines:
            return False
        return any(not message.narrates for message in self.index.messages([turn]).values())

    def _unembedded_share(self) -> float:
        waiting = self.index.unembedded() if self.embedding else 0
        return min(1, waiting / max(1, self.index.keywords.size()))

    def _best_distinct(self, ranked: Ranked, limit: int) -> tuple[Ranked, dict[int, str]]:
        """Return the best `limit` messages, with no plan twice, and their texts."""
        best: Ranked = []
        texts: dict[int, str] = {}
        while ranked and (wanted := limit - len(best)):
            more, ranked = ranked[:wanted], ranked[wanted:]
            texts |= self.index.texts(message.turn for message, _ in more)
            best = drop_plan_copies(best + more, texts)
        return best, texts

    def _sessions_of(self, ranked: Ranked) -> dict[int, SessionRow]:
        return self.history.sessions_by_id({message.session for message, _ in ranked})

    def _without_parents_prompts(self, ranked: Ranked) -> Ranked:
        sessions = self._sessions_of(ranked)
        return [
            (message, score)
            for message, score in ranked
            if not self._is_from_parent(message, sessions[message.session])
        ]

    def _is_from_parent(self, message: Message, session: SessionRow) -> bool:
        if message.kind != "user":
            return False
        known = self._prompts_from_parent
        if session.id not in known:
            known[session.id] = prompts_from_parent(self.history, session)
        return message.ref in known[session.id]

    def _hit(
        self,
        message: Message,
        session: SessionRow,
        source: SnippetSource,
        score: float,
        parts: ScoreParts,
    ) -> Hit:
        question = None
        if message.kind == "user":
            question = question_for(self.history, session, message.turn, source.text)
        return Hit(
            ref=format_ref(session.tag, message.ref),
            session=session,
            kind=message.kind,
            at=message.at,
            source=source,
            score=round(score, 4),
            abandoned=bool(message.flags & ABANDONED),
            inherited=bool(message.flags & INHERITED),
            copy_key=copy_key(message, source.text),
            parts=parts,
            question=question.text if question else None,
            from_parent=self._is_from_parent(message, session),
        )

    def _find_candidates(self, pool: int) -> _Candidates:
        with_phrases, by_words = self._match_keywords(pool)
        by_keyword = _Candidates(
            scores=ranking.normalize(by_words),
            is_exhausted=len(by_words) < pool,
            best_by_words=max(by_words.items(), key=itemgetter(1), default=(0, 0)),
            has_phrases=bool(with_phrases),
        )
        if self.embedding is None:
            return by_keyword

        found = self.embedding.nearest(pool + 1)
        nearest = sorted(found, key=lambda turn: -found[turn].cosine)[: pool + 1]
        matches = {turn: found[turn] for turn in nearest}
        matches |= self.embedding.compare([*by_words, *with_phrases])
        cosine_range = CosineRange()
        if nearest:
            cosine_range = CosineRange(found[nearest[-1]].cosine, found[nearest[0]].cosine)
        cosines = {turn: match.cosine for turn, match in matches.items()}
        by_meaning = replace(
            by_keyword,
            scores={
                turn: score * (ranking.LATER_CHUNK if matches[turn].start else 1)
                for turn, score in ranking.normalize(cosines, cosine_range.floor).items()
            },
            is_exhausted=len(by_words) < pool and len(nearest) <= pool,
            cosines=cosines,
            cosine_range=cosine_range,
            chunk_starts={turn: match.start for turn, match in matches.items()},
        )
        if self.mode != "hybrid":
            return by_meaning

        _, best = by_keyword.best_by_words
        trust = ranking.trust_in_words(self.terms.strength(best))
        fused = ranking.fuse(ranking.scale(by_keyword.scores, trust), by_meaning.scores)
        bonuses = ranking.match_bonuses(with_phrases, self._exact_matches() if by_words else [])
        return replace(
            by_meaning,
            scores=fused | {turn: fused.get(turn, 0) + bonus for turn, bonus in bonuses.items()},
            bonuses=bonuses,
            trust_in_words=trust,
            agreement=max(fused.values(), default=0) or 1,
        )

    def _exact_matches(self) -> list[int]:
        """Return the messages that hold a name or two as they were typed, if only a few do."""
        if len(self.query.typed) > ranking.MAX_EXACT_TERMS:
            return []
        found = self.index.keywords.containing_all(self.query.typed, ranking.MAX_EXACT_MATCHES + 1)
        return found if len(found) <= ranking.MAX_EXACT_MATCHES else []

    def _match_keywords(self, pool: int) -> tuple[Scores, Scores]:
        """Return the messages that hold all the quoted phrases, and the best by any term."""
        query = self.query
        if self.mode == "semantic" or not query.terms:
            return {}, {}
        keywords = self.index.keywords
        with_phrases = keywords.with_all(query.phrases, query.terms, pool) if query.phrases else {}
        if with_phrases and self.mode == "keyword":
            return with_phrases, with_phrases
        best = self.terms.best_messages(self.index, pool)
        if query.when and len(best) >= pool:  # the best of all time may leave none from that time
            at_that_time = self.history.index(self.index.selection.within(*query.when.latest))
            best |= self.terms.best_messages(at_that_time, pool // 4)
        return with_phrases, best

    def _beside_commits(self, with_candidates: set[int]) -> dict[int, Message]:
        """Return a message for each session that made the commit, but never talked about it."""
        turns = [turn for id, turn in self._committers.items() if id not in with_candidates]
        if not turns:
            return {}
        nearest = (after or before for _, before, after, _ in self.index.neighbors(turns).values())
        return self.index.messages([turn for turn in nearest if turn])

    def _rank(self, candidates: _Candidates, pool: int) -> Ranked:
        """Return the candidates and their neighbours in order."""
        index = self.index
        messages = index.messages(candidates.scores)
        beside_commits = self._beside_commits({each.session for each in messages.values()})
        messages |= beside_commits
        own = candidates.scores | dict.fromkeys(beside_commits, ranking.BESIDE_COMMIT)
        scores = ranking.hold_back_narration(own, messages)
        neighbors = index.neighbors(messages)
        received = ranking.neighbor_scores(scores, messages, neighbors)
        if self.embedding:  # in keyword mode, a neighbour that holds no keyword is no hit
            others = received.keys() - messages.keys()
            messages |= index.messages(heapq.nlargest(pool // 2, others, received.__getitem__))
        sessions = {each.session for each in messages.values()}
        forks = self.history.with_parents(sessions)
        if copies := [each for each in messages.values() if each.session in forks]:
            messages |= index.messages(index.originals(copies))
            sessions = {each.session for each in messages.values()}
            forks = self.history.with_parents(sessions)
        whole_sessions = {} if self.mode == "semantic" else self.terms.session_scores(sessions)
        whole_sessions = ranking.scale(whole_sessions, candidates.trust_in_words)
        from_session = ranking.session_scores(
            scores, messages, neighbors, whole_sessions, self._committers
        )
        final = ranking.final_scores(
            scores, received, from_session, messages, neighbors, self.query.when
        )
        return ranking.diversify(ranking.drop_fork_copies(final, messages, forks))
