"""Queries drawn from a history's own messages, so that each has something to find."""

import random
import re
from collections import Counter

from agent_memory.core.stop_words import STOP_WORDS

PER_KIND = 60
_WORD = re.compile(r"\b[a-z]{3,}\b")
_OPENINGS = ("why did we", "how do I", "what was the", "where is the", "when did you")


def queries(messages: list[str], seed: int) -> dict[str, list[str]]:
    """By kind."""
    choose = random.Random(seed)
    holding = Counter(word for text in messages for word in set(_WORD.findall(text.lower())))
    ranked = sorted(holding.keys() - STOP_WORDS, key=lambda word: (-holding[word], word))
    rarest_third = ranked[-len(ranked) // 3 :]
    wordy = [text for text in messages if text.count(" ") >= 20]
    return {
        "rare words": choose.choices(rarest_third, k=PER_KIND),
        "commonest words": ranked[:PER_KIND],
        "questions": [_question(text, choose) for text in choose.choices(wordy, k=PER_KIND)],
    }


def _question(message: str, choose: random.Random) -> str:
    words, length = message.split(), choose.randint(5, 12)
    start = choose.randint(0, max(0, len(words) - length))
    return f"{choose.choice(_OPENINGS)} {' '.join(words[start : start + length])[:200]}?"
