"""The part of a message that shows why it was found."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sinks.sqlite.words import UNSPACED

SNIPPET_BYTES = 250
MAX_MATCHES = 200
_LEAD = 50  # characters shown before the first match

_SUFFIX = re.compile(r"(?<=[a-z]{3})(ation|ing|ies|ied|ed|es|ly|s|e|y)$")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SPELLED_OUT = re.compile(r"^([cgf])(?:(plusplus)|sharp)$")
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?-i:(?<=[a-z0-9])(?=[A-Z])))"
_WORD_REST = r"(?-i:[a-z]{0,6})"


def term_pattern(terms: Iterable[str]) -> re.Pattern[str]:
    """Finds the terms in a message, roughly as the index would: stems, and parts of names."""
    patterns = [_term(term.split()) for term in sorted(terms, key=len, reverse=True)]
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _term(words: list[str]) -> str:
    start = "" if _UNSPACED.match(words[0]) else _WORD_START
    return start + r"[\W_]{0,3}".join(map(_word, words))


def _word(word: str) -> str:
    if name := _SPELLED_OUT.match(word):
        return name[1] + (r"\+\+" if name[2] else "#")
    if _UNSPACED.match(word):
        return word
    if len(word) < 3:
        return re.escape(word) + "(?-i:(?![a-z]))"
    return re.escape(_SUFFIX.sub("", word)) + _WORD_REST


class Matched(NamedTuple):
    """What a snippet is cut from. That takes time, and half the hits give way to others."""

    text: str
    pattern: re.Pattern[str] | None  # None if the text is a snippet already
    fallback: int = 0


def snippet(text: str, pattern: re.Pattern[str] | None, fallback: int = 0) -> str:
    """One line of the text: around the most distinct matches or, with none, from `fallback`."""
    if pattern is None:
        return text
    start = _best_start(text, pattern, fallback)
    window = " ".join(text[start : start + 2 * SNIPPET_BYTES].split())
    shown = window.encode()[:SNIPPET_BYTES].decode(errors="ignore")
    is_cut = shown != window or start + 2 * SNIPPET_BYTES < len(text)
    if is_cut and " " in shown[-20:]:
        shown = shown.rpartition(" ")[0]
    return ("…" if start else "") + shown + ("…" if is_cut else "")


def _best_start(text: str, pattern: re.Pattern[str], fallback: int) -> int:
    if len(text.encode()) <= SNIPPET_BYTES:
        return 0
    matches = [match for match, _ in zip(pattern.finditer(text), range(MAX_MATCHES), strict=False)]
    if not matches:
        return fallback
    # In characters, of which a snippet holds fewer where each takes several bytes.
    scale = len(text) / len(text.encode())
    reach, lead = int((SNIPPET_BYTES - _LEAD - 10) * scale), int(_LEAD * scale)

    def worth(first: int) -> int:
        end = matches[first].start() + reach
        found = {match[0].lower() for match in matches[first : first + 20] if match.end() <= end}
        return sum(map(len, found))

    at = matches[max(range(len(matches)), key=worth)].start()
    if at <= lead:
        return 0
    before = text[at - lead : at]
    breaks = list(re.finditer(r"[.!?:]\s+|[\n。]\s*", before))
    if breaks:
        return at - lead + breaks[-1].end()
    return at - lead + before.find(" ") + 1
