"""From what someone typed to the terms to look for. Nothing in a query is syntax, but "quotes"."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from agent_memory.errors import UserError
from sinks.sqlite.words import UNSPACED, normalized, split_humps

MAX_QUERY_CHARS = 10_000
MAX_TERMS = 48

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been being but by can could did do does
    doing for from had has have he her here hers him his how i if in into is it its me my no not of
    on or our s she should so some t than that the their them then there these they this those to
    us was we were what when where which while who whom whose why will with would you
    your""".split()  # noqa: SIM905
)
_PHRASE = re.compile(r'(?<![\w(\[=])["“]([^"“”]+)["”]')
_CONTRACTION = re.compile(r"(?<=\w)['’](s|d|m|re|ve|ll)\b", re.IGNORECASE)
_SCRIPT_RUN = re.compile(f"([{UNSPACED}]+)|[^{UNSPACED}\\s]+")


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]  # each is a word, or words in a row; any may match
    phrases: tuple[str, ...]  # the terms that were quoted

    @property
    def words(self) -> list[str]:
        return [term for term in self.terms if " " not in term]


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARS:
        raise UserError(
            f"The query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}."
        )
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).strip()
    phrases = [" ".join(words) for quoted in _PHRASE.findall(text) if (words := _words(quoted))]
    loose = list(_terms(_CONTRACTION.sub("", _PHRASE.sub(" ", text))))
    telling = [term for term in loose if not STOP_WORDS.issuperset(term.split())]
    terms = list(dict.fromkeys(phrases + (telling if telling or phrases else loose)))
    return Query(text, tuple(terms[:MAX_TERMS]), tuple(phrases[:MAX_TERMS]))


def _terms(text: str) -> Iterator[str]:
    for run in _SCRIPT_RUN.finditer(text):
        words = _words(run[0])
        if words:
            yield " ".join(words)  # a path or a compound name counts most when it is found whole
        if run[1]:
            yield from map(" ".join, pairwise(words))  # most such words have two characters
            continue
        parts = _words(split_humps(run[0]))
        if len(parts) > 1:
            yield " ".join(parts)
            yield from words
        if "_" in run[0] and len(words) > 1:
            yield "".join(words)  # as it would be in camelCase


def _words(text: str) -> list[str]:
    """As the index's tokenizer splits them."""
    runs = groupby(normalized(text).lower(), lambda char: unicodedata.category(char)[0] in "LNM")
    return ["".join(chars) for is_word, chars in runs if is_word]
