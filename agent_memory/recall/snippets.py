"""Cuts a hit's snippet: the part of a message that shows why it was found."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby, islice
from typing import NamedTuple

from sinks.tokenizer import starts_unspaced

SNIPPET_BYTES = 250
MAX_MATCHES = 200
_LEAD = 50  # characters shown before the first match

_SUFFIX = re.compile(r"(?<=[a-z]{3})(ation|ing|ies|ied|ed|es|ly|s|e|y)$")
_SPELLED_OUT = re.compile(r"^([cgf])(?:(plusplus)|sharp)$")
_WORD_START = r"(?-i:(?<![A-Za-z0-9])|(?=[A-Z])(?<=[a-z0-9]))"
_WORD_REST = r"(?-i:[a-z]{0,6})"


def term_pattern(terms: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that finds the terms roughly as the index does: by stem, and in names."""
    spaced: list[str] = []
    unspaced: list[str] = []
    initials = set()
    for term in sorted(filter(None, terms), key=len, reverse=True):
        regex = r"[\W_]{0,3}".join(map(_word_regex, term.split()))
        if starts_unspaced(term):
            unspaced.append(regex)
        else:
            spaced.append(regex)
            initials.add(term[0])
    # The first letter and the start of a word are tested once for all terms, which is far quicker.
    start = f"(?=[{re.escape(''.join(sorted(initials)))}]){_WORD_START}"
    either = [f"{start}(?:{_any_of(spaced)})"] if spaced else []
    return re.compile("|".join([*either, *unspaced]) or "(?!)", re.IGNORECASE)


def _any_of(regexes: list[str]) -> str:
    """Join alternatives. Neighbours share their ending, which halves the time to compile them."""
    runs = groupby(regexes, lambda regex: _WORD_REST if regex.endswith(_WORD_REST) else "")
    return "|".join(
        f"(?:{'|'.join(regex.removesuffix(ending) for regex in run)}){ending}"
        for ending, run in runs
    )


def _word_regex(word: str) -> str:
    if name := _SPELLED_OUT.match(word):
        return name[1] + (r"\+\+" if name[2] else "#")
    if starts_unspaced(word):
        return word
    if len(word) < 3:
        return re.escape(word) + "(?-i:(?![a-z]))"
    return re.escape(_SUFFIX.sub("", word)) + _WORD_REST


class SnippetSource(NamedTuple):
    """The text that a snippet is cut from. Cutting takes time, so it waits until a hit is shown."""

    text: str
    pattern: re.Pattern[str] | None  # None if the text is a snippet already
    fallback: int = 0  # where to start if the pattern matches nothing

    def start(self) -> int:
        """Return where in the text the snippet starts."""
        return _best_start(self.text, self.pattern, self.fallback) if self.pattern else 0

    def snippet(self) -> str:
        """Return one line of the text, from where the most distinct terms match."""
        if self.pattern is None:
            return self.text
        start = self.start()
        end = start + 2 * SNIPPET_BYTES
        window = " ".join(self.text[start:end].split())
        shown = window.encode()[:SNIPPET_BYTES].decode(errors="ignore")
        is_cut = shown != window or end < len(self.text)
        if is_cut and " " in shown[-20:]:
            shown = shown[: shown.rindex(" ")]
        return ("…" if start else "") + shown + ("…" if is_cut else "")


def _best_start(text: str, pattern: re.Pattern[str], fallback: int) -> int:
    """Return where the snippet starts: at a sentence or a word shortly before the best matches."""
    if len(text.encode()) <= SNIPPET_BYTES:
        return 0
    matches = list(islice(pattern.finditer(text), MAX_MATCHES))
    if not matches:
        return fallback
    # In characters, of which a snippet holds fewer where each takes several bytes.
    scale = len(text) / len(text.encode())
    reach = int((SNIPPET_BYTES - _LEAD - 10) * scale)
    lead = int(_LEAD * scale)

    words = [match[0].lower() for match in matches]
    ends = [match.end() for match in matches]

    def matched_length(first: int) -> int:
        last = bisect_right(ends, matches[first].start() + reach)
        return sum(map(len, set(words[first:last])))

    at = matches[max(range(len(matches)), key=matched_length)].start()
    if at <= lead:
        return 0
    before = text[at - lead : at]
    breaks = list(re.finditer(r"[.!?:]\s+|[\n。]\s*", before))
    if breaks:
        return at - lead + breaks[-1].end()
    return at - lead + before.find(" ") + 1
