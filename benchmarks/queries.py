"""Queries drawn from a history's own messages, so that each has something to find."""

import random
import re
from collections import Counter

from agent_memory.core.stop_words import STOP_WORDS

PER_KIND = 60
_WORD = re.compile(r"\b[a-z]{3,}\b")
_OPENINGS = ("why did we", "how do I", "what was the", "where is the", "when did you")


def queries(messages: list[str], seed: int) -> dict[str, list[str]]:
    """Return queries by kind: rare words, the commonest words, and questions."""
    rng = random.Random(seed)
    message_counts = Counter(word for text in messages for word in set(_WORD.findall(text.lower())))
    ranked = sorted(
        message_counts.keys() - STOP_WORDS, key=lambda word: (-message_counts[word], word)
    )
    rarest_third = ranked[-len(ranked) // 3 :]
    long_messages = [text for text in messages if text.count(" ") >= 20]
    return {
        "rare words": rng.choices(rarest_third, k=PER_KIND),
        "commonest words": ranked[:PER_KIND],
        "questions": [_question(text, rng) for text in rng.choices(long_messages, k=PER_KIND)],
    }


def _question(message: str, rng: random.Random) -> str:
    """Make a question from a random run of the message's words."""
    words = message.split()
    length = rng.randint(5, 12)
    start = rng.randint(0, max(0, len(words) - length))
    return f"{rng.choice(_OPENINGS)} {' '.join(words[start : start + length])[:200]}?"
