"""From what someone typed to the terms to look for. Nothing in a query is syntax, but "quotes"."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

from agent_memory.core.errors import UserError
from agent_memory.core.query_dates import When, find_when
from agent_memory.core.stop_words import STOP_WORDS
from pipeline.text import storable
from sinks.sqlite.words import UNSPACED, normalized, split_humps

MAX_QUERY_CHARS = 10_000
MAX_TERMS = 48

_PHRASE = re.compile(r'(?<![\w(\[=])["“]([^"“”]+)["”]')
_CONTRACTION = re.compile(r"(?<=\w)['’](s|d|m|re|ve|ll)\b", re.IGNORECASE)
_SCRIPT_RUN = re.compile(f"([{UNSPACED}]+)|[^{UNSPACED}\\s]+")


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]  # each is a word, or words in a row; any may match
    phrases: tuple[str, ...]  # the terms that were quoted
    typed: tuple[str, ...]  # the terms as they were typed, without their parts and variants
    when: When | None


def parse_query(text: str, now: int) -> Query:
    if len(text) > MAX_QUERY_CHARS:
        raise UserError(
            f"The query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}."
        )
    text = unicodedata.normalize("NFKC", storable(text)).strip()
    phrases = [" ".join(words) for quoted in _PHRASE.findall(text) if (words := _words(quoted))]
    runs = _SCRIPT_RUN.finditer(_CONTRACTION.sub("", _PHRASE.sub(" ", text)))
    loose = [forms for run in runs if (forms := list(_forms(run)))]
    telling = [kept for forms in loose if (kept := list(filter(_is_telling, forms)))]
    loose = telling if telling or phrases else loose
    terms = [*phrases, *chain(*loose)]
    typed = [*phrases, *(forms[0] for forms in loose)]
    return Query(text, _first(terms), _first(phrases), _first(typed), find_when(text, now))


def _first(terms: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(terms))[:MAX_TERMS]


def _is_telling(term: str) -> bool:
    return not STOP_WORDS.issuperset(term.split())


def _forms(run: re.Match[str]) -> Iterator[str]:
    """A path or a compound name counts most when it is found whole, but its parts count too."""
    if words := _words(run[0]):
        yield " ".join(words)
    if run[1]:
        # In these scripts, most words have two characters.
        yield from map(" ".join, pairwise(words))
        return
    if len(parts := _words(split_humps(run[0]))) > 1:
        yield " ".join(parts)
        yield from words
    if "_" in run[0] and len(words) > 1:
        yield "".join(words)  # as it would be in camelCase


def _words(text: str) -> list[str]:
    """As the index's tokenizer splits them."""
    runs = groupby(normalized(text).lower(), lambda char: unicodedata.category(char)[0] in "LNM")
    return ["".join(chars) for is_word, chars in runs if is_word]
