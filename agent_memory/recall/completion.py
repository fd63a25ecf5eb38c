"""Finishing the last word of a query from the history's own words, for search as you type."""

import re
from collections import Counter

from agent_memory.core.stop_words import STOP_WORDS
from sinks.index import MessageIndex

SHORTEST = 3
MESSAGES_TRIED = 20
LONGEST_ENDING = 5  # that stemming takes off

_LAST_WORD = re.compile(rf"(?<![^\W\d_])[^\W\d_]{{{SHORTEST},30}}\Z")


def completed(text: str, index: MessageIndex) -> str:
    """The text as it is, unless no message has its last word and some have a longer one."""
    last = _LAST_WORD.search(text)
    if not last or (typed := last[0].lower()) in STOP_WORDS:
        return text
    if index.keywords.has(typed):
        return text
    longer = re.compile(rf"(?<![^\W_]){re.escape(typed)}[^\W_]{{1,30}}")
    # The index holds stems, and what was typed may already reach past one.
    for length in range(len(typed), max(SHORTEST, len(typed) - LONGEST_ENDING) - 1, -1):
        texts = index.texts(index.keywords.starting_with(typed[:length], MESSAGES_TRIED))
        if words := Counter[str](longer.findall(" ".join(texts.values()).lower())):
            return text[: last.start()] + words.most_common(1)[0][0]
    return text
