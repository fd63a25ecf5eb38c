"""How candidates from the two indexes become one ordered list."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sinks.sqlite.index import Message
from sinks.sqlite.rows import ABANDONED, INHERITED

MEANING_WEIGHT = 0.5
FROM_PREVIOUS = 0.3  # an answer rarely repeats the words of its question
FROM_NEXT = 0.15
FROM_SESSION = 0.5
ABANDONED_FACTOR = 0.6

Scores = dict[int, float]  # by turn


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


def in_context(scores: Scores, messages: Mapping[int, Message]) -> Scores:
    """A message also earns from those around it, and from the best in its session."""
    best: dict[int, float] = defaultdict(float)
    for turn, message in messages.items():
        best[message.session] = max(best[message.session], scores.get(turn, 0))
    return {
        turn: (
            scores.get(turn, 0)
            + FROM_PREVIOUS * scores.get(message.previous or 0, 0)
            + FROM_NEXT * scores.get(message.next or 0, 0)
            + FROM_SESSION * best[message.session]
        )
        * (ABANDONED_FACTOR if message.flags & ABANDONED else 1)
        for turn, message in messages.items()
    }


def one_of_each(
    scores: Scores, messages: Mapping[int, Message], forks: Iterable[int]
) -> list[tuple[Message, float]]:
    """Best first, with a fork's copies standing aside for their original."""
    copies = defaultdict(list)
    for message in messages.values():
        copies[message.key, message.digest].append(message)
    forks = set(forks)

    def distance(copy: Message) -> tuple[int, bool, int]:
        return copy.flags & (ABANDONED | INHERITED), copy.session in forks, copy.ref

    ranked = [
        (min(group, key=distance), max(scores[copy.turn] for copy in group))
        for group in copies.values()
    ]
    return sorted(ranked, key=lambda entry: (-entry[1], -entry[0].at, entry[0].ref))
