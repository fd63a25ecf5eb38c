"""Splits text into stemmed words, and formats them for PostgreSQL's full-text index.

PostgreSQL's own parser keeps a path or an address whole, and depends on the database's locale. So
an in-memory FTS5 table splits and stems the words, and a query finds the same in both databases.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from sinks.tokenizer import TOKENIZER

# A TSVECTOR holds less than 16,384 positions, 256 for one word, and a megabyte.
MAX_WORDS = 10_000
MAX_REPEATS = 255
MAX_WORD_BYTES = 64
OVERLAP = 30  # words, so that a phrase is not lost to a cut

_RUN = re.compile("[0-9A-Za-z\x80-\U0010ffff]+")  # no word reaches beyond one


def stems(texts: Iterable[str]) -> list[list[str]]:
    """Return the stemmed words of each text, in order."""
    runs = [_RUN.findall(text) for text in texts]
    stems_of: dict[str, list[str]] = {run: [] for run in chain.from_iterable(runs)}
    numbered = list(stems_of.values())
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(
            f"""CREATE VIRTUAL TABLE runs
                USING fts5 (text, content = '', columnsize = 0, tokenize = "{TOKENIZER}")"""
        )
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (runs, instance)")
        db.executemany("INSERT INTO runs (rowid, text) VALUES (?, ?)", enumerate(stems_of))
        for number, stem in db.execute("SELECT doc, CAST(term AS BLOB) FROM stems ORDER BY offset"):
            # The stemmer, like this cut, may end a word within a character.
            numbered[number].append(stem[:MAX_WORD_BYTES].decode(errors="ignore") or "\ufffd")
    return [list(chain.from_iterable(map(stems_of.__getitem__, text_runs))) for text_runs in runs]


def passages(words: list[str]) -> Iterator[list[str]]:
    """Split a message's words into as few overlapping passages as each fit in a TSVECTOR."""
    if len(words) <= MAX_REPEATS:
        yield words
        return
    start = 0
    repeats = Counter[str]()
    for end, word in enumerate(words):
        if end - start == MAX_WORDS or repeats[word] == MAX_REPEATS:
            yield words[start:end]
            start = end - OVERLAP
            repeats = Counter(words[start:end])
        repeats[word] += 1
    yield words[start:]


def tsvector(words: Sequence[str]) -> str:
    """Return a TSVECTOR literal. No stem has a quote or a backslash, so nothing is escaped."""
    return " ".join([f"'{word}':{position}" for position, word in enumerate(words, 1)])


def tsquery(words: Sequence[str], operator: str = "<->") -> str:
    """Return a TSQUERY literal that joins the words with an operator, by default as a phrase."""
    return "(" + f" {operator} ".join(f"'{word}'" for word in words) + ")"
