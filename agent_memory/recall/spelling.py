"""Corrects a typing mistake with the history's own words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase

from pipeline.prompt_text import words_of
from sinks.index import MessageIndex

MAX_CORRECTED = 2  # a query with more unknown words is about something else
MIN_LETTERS = 4
MIN_LETTERS_FOR_ANY_EDIT = 6  # a shorter word is one letter away from too many others
MAX_LETTERS = 30
_COUNTED = 100
_READ = 50  # messages in which to look for a correction's spelling


def corrections(unknown: Sequence[str], index: MessageIndex) -> dict[str, str]:
    """Return the commonest word that is one edit away from each unknown word, if there is one."""
    found = {}
    for word in unknown if len(unknown) <= MAX_CORRECTED else ():
        if word.isascii() and word.isalpha() and MIN_LETTERS <= len(word) <= MAX_LETTERS:
            counts = index.keywords.counts(list(dict.fromkeys(_edits(word))), _COUNTED)
            likely = sorted(filter(counts.__getitem__, counts), key=lambda each: -counts[each])
            if correction := next((each for each in likely if _is_used(each, index)), None):
                found[word] = correction
    return found


def corrected(text: str, replacements: Mapping[str, str]) -> str:
    """Return a query with whole words replaced, in whatever case they were typed."""
    return re.sub(r"[^\W_]+", lambda word: replacements.get(word[0].lower(), word[0]), text)


def _is_used(word: str, index: MessageIndex) -> bool:
    """Return whether a message that the caller may see has this word, or its singular.

    The index counts stems, so it also matches non-words, such as "abouted" for "about".
    """
    texts = index.texts(index.keywords.containing_all([word], _READ))
    spellings = {word, word.removesuffix("s")}
    return any(not spellings.isdisjoint(words_of(text)) for text in texts.values())


def _edits(word: str) -> Iterator[str]:
    """Yield what may have been meant, the likeliest slips first. The first letter is kept."""
    cuts = [(word[:place], word[place:]) for place in range(1, len(word) + 1)]
    yield from (start + end[1] + end[0] + end[2:] for start, end in cuts if len(end) > 1)
    yield from (start + start[-1] + end for start, end in cuts)
    if len(word) >= MIN_LETTERS_FOR_ANY_EDIT:
        yield from (start + end[1:] for start, end in cuts if end)
        for start, end in cuts:
            yield from (start + letter + end for letter in ascii_lowercase)
            yield from (start + letter + end[1:] for letter in ascii_lowercase if end)
