"""How candidates from the two indexes become one ordered list. docs/search.md gives the reasons."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from agent_memory.core.query_dates import When
from sinks.index import Message, Neighbors
from sinks.rows import ABANDONED, INHERITED

MEANING_WEIGHT = 0.6

# The share of a message's score that goes to others. An answer rarely repeats its question's words.
TO_ANSWER = 0.4
TO_NEXT = 0.2
TO_PREVIOUS = 0.1
TO_TWO_AWAY = 0.15
TO_SESSION = 0.5  # from its best message to all

# The share that a message keeps for itself. Short ones are close to everything, and say little.
QUESTION_KEEPS = 0.7
SHORTEST_KEEPS = 0.5
SHORT_CHARS = 120

AT_NAMED_TIME = 3.0
WHEN_ABANDONED = 0.6
FREE_PER_SESSION = 4
EACH_FURTHER = 0.97

Scores = dict[int, float]  # by turn
Ranked = list[tuple[Message, float]]


def scaled(scores: Mapping[int, float], floor: float = 0) -> Scores:
    """From 0 at the floor to 1 at the best."""
    spread = max(scores.values(), default=floor) - floor
    return {turn: max(0, s - floor) / spread if spread > 0 else 1 for turn, s in scores.items()}


def fused(by_words: Scores, by_meaning: Scores) -> Scores:
    """A message that is not embedded yet is judged by its words alone."""
    return {
        turn: (1 - MEANING_WEIGHT) * by_words.get(turn, 0)
        + MEANING_WEIGHT * by_meaning.get(turn, by_words.get(turn, 0))
        for turn in by_words.keys() | by_meaning.keys()
    }


def shared(
    scores: Scores, messages: Mapping[int, Message], neighbors: Mapping[int, Neighbors]
) -> Scores:
    """What each message gets from the candidates around it."""
    received: Scores = defaultdict(float)
    for turn, around in neighbors.items():
        to_next = TO_ANSWER if messages[turn].asks else TO_NEXT
        shares = (TO_TWO_AWAY, TO_PREVIOUS, to_next, TO_TWO_AWAY)
        for neighbor, share in zip(around, shares, strict=True):
            if neighbor:
                received[neighbor] += share * scores[turn]
    return received


def final(
    scores: Scores, received: Scores, messages: Mapping[int, Message], when: When | None
) -> Scores:
    best: dict[int, float] = defaultdict(float)
    for turn, message in messages.items():
        best[message.session] = max(best[message.session], scores.get(turn, 0))

    def of(message: Message) -> float:
        kept = SHORTEST_KEEPS + (1 - SHORTEST_KEEPS) * min(1, message.length / SHORT_CHARS)
        score = scores.get(message.turn, 0) * kept * (QUESTION_KEEPS if message.asks else 1)
        score += received.get(message.turn, 0) + TO_SESSION * best[message.session]
        if when:
            score *= 1 + (AT_NAMED_TIME - 1) * when.closeness(message.at)
        return score * (WHEN_ABANDONED if message.flags & ABANDONED else 1)

    return {turn: of(message) for turn, message in messages.items()}


def one_of_each(scores: Scores, messages: Mapping[int, Message], forks: Collection[int]) -> Ranked:
    """A fork's copies stand aside for their original."""
    copies = defaultdict(list)
    for message in messages.values():
        copies[message.key, message.digest].append(message)

    def distance(copy: Message) -> tuple[int, bool, int]:
        return copy.flags & (ABANDONED | INHERITED), copy.session in forks, copy.ref

    return [
        (min(group, key=distance), max(scores[copy.turn] for copy in group))
        for group in copies.values()
    ]


def spread_out(ranked: Ranked) -> Ranked:
    """Best first, except that one long session cannot fill the top. Nothing is dropped."""
    seen: Counter[int] = Counter()
    adjusted = []
    for message, score in _best_first(ranked):
        seen[message.session] += 1
        further = max(0, seen[message.session] - FREE_PER_SESSION)
        adjusted.append((message, score * EACH_FURTHER**further))
    return _best_first(adjusted)


def _best_first(ranked: Ranked) -> Ranked:
    return sorted(ranked, key=lambda entry: (-entry[1], -entry[0].at, entry[0].ref))
