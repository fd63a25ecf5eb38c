"""Parses a query into the terms to look for. Only "quotes" are syntax; the rest is words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise

from agent_memory.core.errors import UserError
from agent_memory.core.query_dates import When, find_when
from agent_memory.core.stop_words import STOP_WORDS
from pipeline import lazy_regex
from pipeline.text import storable
from sinks.tokenizer import UNSPACED, normalize_text, split_camel_case, starts_unspaced

MAX_QUERY_CHARS = 10_000
MAX_TERMS = 48  # a query with more is a pasted text
MAX_LOOKED_UP = 400
MAX_PAIRS = 12

_PAIRED_CHARS = 300
_ASCII_WORD = re.compile("[0-9a-z]+")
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
    repeats: Mapping[str, int]  # how often each term occurs, even far beyond those in `terms`
    pairs: tuple[str, ...]  # neighbouring words that are no term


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
    unquoted = [list(_term_forms(run)) for run in _runs(loose)] + dates
    significant = [list(filter(_is_significant, forms)) for forms in unquoted]
    if phrases or any(significant):  # else the stop words are all that there is to look for
        unquoted = significant
    repeats = Counter([*phrases, *chain.from_iterable(map(dict.fromkeys, unquoted))])
    if len(repeats) > MAX_TERMS:  # its quotation marks and dates are not the searcher's
        repeats = Counter(filter(_is_significant, _forms_in(text))) or repeats
        phrases, when = [], None
    return Query(
        text=text,
        terms=tuple(islice(repeats, MAX_TERMS)),
        phrases=_distinct(phrases),
        typed=_distinct([*phrases, *(forms[0] for forms in unquoted if forms)]),
        when=when,
        repeats=dict(islice(repeats.items(), MAX_LOOKED_UP)),
        pairs=tuple(pair for pair in _pairs(loose) if pair not in repeats)[:MAX_PAIRS],
    )


def _runs(text: str) -> list[str]:
    """Split a text at white space, and where a script that is written without spaces starts."""
    return text.split() if text.isascii() else _SCRIPT_RUN.findall(text)  # slow to compile


def _forms_in(text: str) -> Iterator[str]:
    for run in _runs(_CONTRACTION.sub("", text)):
        yield from dict.fromkeys(_term_forms(run))


def _pairs(text: str) -> list[str]:
    """Return the distinct pairs of neighbouring words near the start of a text."""
    pairs = pairwise(_words(text[:_PAIRED_CHARS]))
    return list(dict.fromkeys(" ".join(pair) for pair in pairs if STOP_WORDS.isdisjoint(pair)))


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
    text = normalize_text(text).lower()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    runs = groupby(text, lambda char: unicodedata.category(char)[0] in "LNM")
    return ["".join(chars) for is_word, chars in runs if is_word]
