"""Completes the last word of a query from the history's own words, for search as you type."""

import re
from collections import Counter

from agent_memory.core.stop_words import STOP_WORDS
from sinks.index import MessageIndex

MIN_LETTERS = 3
MESSAGES_TRIED = 20
LONGEST_ENDING = 5  # the most letters that stemming takes off a word

_LAST_WORD = re.compile(rf"(?<![^\W\d_])[^\W\d_]{{{MIN_LETTERS},30}}\Z")


def complete_last_word(text: str, index: MessageIndex) -> str:
    """Replace the text's last word with the commonest longer word that starts with it.

    The text stays as it is if a message has the word itself, or none has a longer one.
    """
    last = _LAST_WORD.search(text)
    if not last:
        return text
    typed = last[0].lower()
    if typed in STOP_WORDS or index.keywords.has(typed):
        return text
    longer = re.compile(rf"(?<![^\W_]){re.escape(typed)}[^\W_]{{1,30}}")
    # The index holds stems, and what was typed may already reach past one.
    for length in range(len(typed), max(MIN_LETTERS, len(typed) - LONGEST_ENDING) - 1, -1):
        texts = index.texts(index.keywords.starting_with(typed[:length], MESSAGES_TRIED))
        if words := Counter[str](longer.findall(" ".join(texts.values()).lower())):
            [(commonest, _)] = words.most_common(1)
            return text[: last.start()] + commonest
    return text
