"""Parses a query into the terms to look for. Only "quotes" are syntax; the rest is words."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

from agent_memory.core.errors import UserError
from agent_memory.core.query_dates import When, find_when
from agent_memory.core.stop_words import STOP_WORDS
from pipeline import lazy_regex
from pipeline.text import storable
from sinks.tokenizer import UNSPACED, normalize_text, split_camel_case, starts_unspaced

MAX_QUERY_CHARS = 10_000
MAX_TERMS = 48

_PHRASE = re.compile(r'(?<![\w(\[=])["“]([^"“”]+)["”]')
_CONTRACTION = re.compile(r"(?<=\w)['’](s|d|m|re|ve|ll)\b", re.IGNORECASE)
_SCRIPT_RUN = lazy_regex.pattern(f"[{UNSPACED}]+|[^{UNSPACED}\\s]+")


@dataclass(frozen=True)
class Query:
    """A parsed query."""

    text: str
    terms: tuple[str, ...]  # each is a word, or words in a row; any may match
    phrases: tuple[str, ...]  # the terms that were quoted
    typed: tuple[str, ...]  # the terms as they were typed, without their parts and variants
    when: When | None


def parse_query(text: str, now: int) -> Query:
    """Parse what the user typed. `now` is the time from which "last week" is counted."""
    if len(text) > MAX_QUERY_CHARS:
        raise UserError(
            f"The query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}."
        )
    text = unicodedata.normalize("NFKC", storable(text)).strip()
    phrases = [" ".join(words) for words in map(_words, _PHRASE.findall(text)) if words]
    loose = _CONTRACTION.sub("", _PHRASE.sub(" ", text))
    when = find_when(text, now)
    dates = []
    if when and when.is_one_day and any(map(str.isdigit, when.words)) and when.words in loose:
        loose = loose.replace(when.words, " ")  # its numbers would match any others
        dates = [[" ".join(_words(when.words))]]
    runs = loose.split() if loose.isascii() else _SCRIPT_RUN.findall(loose)  # slow to compile
    unquoted = [list(_term_forms(run)) for run in runs] + dates
    significant = [list(filter(_is_significant, forms)) for forms in unquoted]
    if phrases or any(significant):  # else the stop words are all that there is to look for
        unquoted = significant
    return Query(
        text=text,
        terms=_distinct([*phrases, *chain.from_iterable(unquoted)]),
        phrases=_distinct(phrases),
        typed=_distinct([*phrases, *(forms[0] for forms in unquoted if forms)]),
        when=when,
    )


def _distinct(terms: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(terms))[:MAX_TERMS]


def _is_significant(term: str) -> bool:
    return not STOP_WORDS.issuperset(term.split())


def _term_forms(run: str) -> Iterator[str]:
    """Yield the forms in which to look for a run of characters, the typed form first.

    A path or a compound name counts most when it is found whole, but its parts count too.
    """
    if words := _words(run):
        yield " ".join(words)
    if starts_unspaced(run):
        # In scripts that are written without spaces, most words have two characters.
        yield from map(" ".join, pairwise(words))
        return
    parts = _words(split_camel_case(run))
    if len(parts) > 1:
        yield " ".join(parts)
        yield from words
    if "_" in run and len(words) > 1:
        yield "".join(words)  # as it would be in camelCase


def _words(text: str) -> list[str]:
    """Split a text into words as the index's tokenizer does."""
    runs = groupby(
        normalize_text(text).lower(), lambda char: unicodedata.category(char)[0] in "LNM"
    )
    return ["".join(chars) for is_word, chars in runs if is_word]
