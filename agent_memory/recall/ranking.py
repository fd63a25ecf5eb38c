"""How a hit is ranked: the weights, and the steps from candidates to one ordered list.

`search.Search` finds the candidates and applies these steps in the order in which they appear
here. docs/internals/ranking.md gives the reasons. In a team, `team/result_merge.py` then
makes the scores of several stores comparable. Memories have their own weights, in
`memory/search.py`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from agent_memory.core.query_dates import When
from sinks.index import Message, Neighbors
from sinks.rows import ABANDONED, INHERITED

# The share of a hybrid score that comes from meaning. The rest comes from keywords.
MEANING_WEIGHT = 0.44
# Words count less beside meaning when even the best message holds little of the query, as when it
# is a paraphrase. They count in full from this strength, which `QueryTerms.strength` gives.
FULL_STRENGTH = 1.05
WORDS_KEEP = 0.3  # at least
LATER_CHUNK = 0.6  # factor for a message whose nearest chunk is not its first: it had many chances

# Added to a hybrid score. The model has a nearest neighbour even for a made-up name, so a message
# that holds the very words deserves more.
PHRASE_BONUS = 1.0  # for holding every quoted phrase
EXACT_BONUS = 0.6  # for holding every term as it was typed
MAX_EXACT_MATCHES = 5  # if more messages than this hold every term, none gets EXACT_BONUS
MAX_EXACT_TERMS = 2  # nor for a query with more terms, which long messages hold by chance

# The share of a message's score that goes to others. An answer rarely repeats its question's words.
TO_ANSWER = 0.4
TO_NEXT = 0.17
TO_PREVIOUS = 0.15
TO_TWO_AWAY = 0.2

# What every message of a session gets from the session.
FROM_BEST_MESSAGES = 0.45
BEST_MESSAGES_POWER = 6  # the best counts in full, and others add to it only if they come close
BEST_MESSAGES_LIMIT = 1.3  # times the best, so that length alone does not win
FROM_LAST_MESSAGE = 0.2  # which usually sums up what was done
FROM_WHOLE_SESSION = 0.4  # from its words, as if it were one text
PAIR_WEIGHT = 0.5  # there, of two words that are neighbours as in the query
K1 = 1.2  # and BM25's usual parameters
B = 0.75
FROM_COMMIT = 1.5  # if the session made a commit with the query as its message
BESIDE_COMMIT = 0.5  # the score of the message after that commit, if none of the session's match

# The share that a message keeps for itself. Short ones are close to everything, and say little.
QUESTION_KEEPS = 0.55
SHORTEST_KEEPS = 0.3
SHORT_CHARS = 190
NARRATION_KEEPS = 0.5  # and it passes on no more than that

# Added for messages that are likelier to be wanted, whatever the query.
FOR_OPENING = 0.14  # a session's first message, which says what the session is for
FOR_LENGTH = 0.14  # in proportion, up to FULL_CHARS
FULL_CHARS = 400

# Factors on the final score.
AT_NAMED_TIME = 3.4  # for a message from the time that the query names
WHEN_ABANDONED = 0.6  # for a message that the user rewound
FREE_PER_SESSION = 3  # how many of a session's hits escape EACH_FURTHER
EACH_FURTHER = 0.95  # applied once more to each further hit of that session

# A memory that answers the whole query scores this many times the best possible turn.
MEMORY_BOOST = 1.25

Scores = dict[int, float]  # by turn, or by session
Ranked = list[tuple[Message, float]]


def normalize(scores: Mapping[int, float], floor: float = 0) -> Scores:
    """Scale scores so that `floor` becomes 0 and the best becomes 1."""
    spread = max(scores.values(), default=floor) - floor
    if spread <= 0:
        return dict.fromkeys(scores, 1)
    return {turn: max(0, score - floor) / spread for turn, score in scores.items()}


def trust_in_words(strength: float, full: float = FULL_STRENGTH) -> float:
    """Return the factor on keyword scores in a hybrid search."""
    return min(1, max(WORDS_KEEP, strength / full))


def scale(scores: Scores, factor: float) -> Scores:
    """Return the scores multiplied by a factor."""
    return {key: score * factor for key, score in scores.items()}


def blend(by_words: float, by_meaning: float) -> float:
    """Return the hybrid score for one keyword score and one semantic score."""
    return (1 - MEANING_WEIGHT) * by_words + MEANING_WEIGHT * by_meaning


def fuse(by_words: Scores, by_meaning: Scores) -> Scores:
    """Blend keyword and semantic scores. A message not yet embedded is judged by words alone."""
    return {
        turn: blend(by_words.get(turn, 0), by_meaning.get(turn, by_words.get(turn, 0)))
        for turn in by_words.keys() | by_meaning.keys()
    }


def match_bonuses(with_phrases: Iterable[int], with_exact_terms: Iterable[int]) -> Scores:
    """Return the bonus of each message that holds the quoted phrases or the exact terms."""
    bonuses = dict.fromkeys(with_phrases, PHRASE_BONUS)
    return bonuses | {turn: bonuses.get(turn, 0) + EXACT_BONUS for turn in with_exact_terms}


def hold_back_narration(scores: Scores, messages: Mapping[int, Message]) -> Scores:
    """Return the scores of the messages, reduced for those that only announce a next step."""
    return {
        turn: scores[turn] * (NARRATION_KEEPS if message.narrates else 1)
        for turn, message in messages.items()
    }


def whole_session_scores(
    terms: Iterable[tuple[float, Mapping[int, int]]],
    sizes: Mapping[int, int],
    total: int,
    mean_size: float,
) -> Scores:
    """Score the sessions in `sizes` by BM25, from 0 to 1, counting messages in place of words.

    Each term is its weight, and the number of messages that hold it in each of all the sessions.
    """
    damping = {id: K1 * (1 - B + B * size / (mean_size or 1)) for id, size in sizes.items()}
    scores = dict.fromkeys(sizes, 0.0)
    for weight, counts in terms:
        rarity = math.log((total + 1) / (len(counts) + 0.5))
        for id in counts.keys() & sizes.keys():
            scores[id] += weight * rarity * counts[id] / (counts[id] + damping[id])
    return normalize(scores) if any(scores.values()) else {}


def neighbor_scores(
    scores: Scores, messages: Mapping[int, Message], neighbors: Mapping[int, Neighbors]
) -> Scores:
    """Return what each message receives from the candidates around it."""
    received: Scores = defaultdict(float)
    for turn, around in neighbors.items():
        to_next = TO_ANSWER if messages[turn].asks else TO_NEXT
        shares = (TO_TWO_AWAY, TO_PREVIOUS, to_next, TO_TWO_AWAY)
        for neighbor, share in zip(around, shares, strict=True):
            if neighbor:
                received[neighbor] += share * scores[turn]
    return received


def session_scores(
    scores: Scores,
    messages: Mapping[int, Message],
    neighbors: Mapping[int, Neighbors],
    whole_sessions: Scores,
    committers: Collection[int],
) -> Scores:
    """Return what each session adds to the score of all its messages."""
    by_session = defaultdict(list)
    for turn, message in messages.items():
        by_session[message.session].append(scores.get(turn, 0))
    last = {
        messages[turn].session: scores[turn]
        for turn, (_, _, following, _) in neighbors.items()
        if not following
    }
    return {
        id: FROM_BEST_MESSAGES * _best_together(own)
        + FROM_LAST_MESSAGE * last.get(id, 0)
        + FROM_WHOLE_SESSION * whole_sessions.get(id, 0)
        + (FROM_COMMIT if id in committers else 0)
        for id, own in by_session.items()
    }


def final_scores(
    scores: Scores,
    received: Scores,
    from_session: Scores,
    messages: Mapping[int, Message],
    neighbors: Mapping[int, Neighbors],
    when: When | None,
) -> Scores:
    """Combine each message's own score with its neighbours', its session's and its time."""
    openings = {turn for turn, (_, previous, _, _) in neighbors.items() if not previous}

    def score_of(message: Message) -> float:
        kept = SHORTEST_KEEPS + (1 - SHORTEST_KEEPS) * min(1, message.length / SHORT_CHARS)
        score = scores.get(message.turn, 0) * kept * (QUESTION_KEEPS if message.asks else 1)
        score += received.get(message.turn, 0) + from_session[message.session]
        score += FOR_LENGTH * min(1, message.length / FULL_CHARS)
        if message.turn in openings:
            score += FOR_OPENING
        if when:
            score *= 1 + (AT_NAMED_TIME - 1) * when.closeness(message.at)
        return score * (WHEN_ABANDONED if message.flags & ABANDONED else 1)

    return {turn: score_of(message) for turn, message in messages.items()}


def drop_fork_copies(
    scores: Scores, messages: Mapping[int, Message], forks: Collection[int]
) -> Ranked:
    """Keep the original of each message that forks have copied, with the best of their scores."""
    copies = defaultdict(list)
    for message in messages.values():
        copies[message.key, message.digest].append(message)

    def original_first(copy: Message) -> tuple[int, bool, int]:
        return copy.flags & (ABANDONED | INHERITED), copy.session in forks, copy.ref

    return [
        (min(group, key=original_first), max(scores[copy.turn] for copy in group))
        for group in copies.values()
    ]


def diversify(ranked: Ranked) -> Ranked:
    """Sort best first, except that one long session cannot fill the top. Nothing is dropped."""
    seen: Counter[int] = Counter()
    adjusted = []
    for message, score in _best_first(ranked):
        seen[message.session] += 1
        further = max(0, seen[message.session] - FREE_PER_SESSION)
        adjusted.append((message, score * EACH_FURTHER**further))
    return _best_first(adjusted)


def memory_score(relevance: float, perfect_turn_score: float) -> float:
    """Return the score with which a memory ranks among turns."""
    return round(MEMORY_BOOST * perfect_turn_score * relevance, 4)


def _best_together(scores: list[float]) -> float:
    """Return the best score, raised a little by others that come close to it."""
    norm = math.pow(sum(score**BEST_MESSAGES_POWER for score in scores), 1 / BEST_MESSAGES_POWER)
    return min(norm, BEST_MESSAGES_LIMIT * max(scores))


def _best_first(ranked: Ranked) -> Ranked:
    def order(entry: tuple[Message, float]) -> tuple[float, int, int]:
        message, score = entry
        return -score, -message.at, message.ref

    return sorted(ranked, key=order)
