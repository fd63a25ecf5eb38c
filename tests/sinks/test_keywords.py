"""The short cuts that keep SQLite's keyword search quick for common words."""

import random
from contextlib import closing

import pytest

from sinks.sqlite import keywords
from sinks.sqlite.database import connect_empty
from sinks.sqlite.keywords import Keywords

WORDS = [f"w{rank}" for rank in range(1, 400)]
ZIPF = [1 / rank for rank in range(1, 400)]


@pytest.fixture
def db(monkeypatch):
    """An index with a tenth of the messages at which short cuts begin, and limits to match."""
    for name, value in {"EXACT": 800, "SCORED": 250, "PASSED_OVER": 6000, "SAMPLE": 800}.items():
        monkeypatch.setattr(keywords, name, value)
    rng = random.Random(1)
    texts = [(n, " ".join(rng.choices(WORDS, ZIPF, k=rng.randint(5, 25)))) for n in range(1, 6001)]
    with closing(connect_empty()) as db:
        db.executemany("INSERT INTO messages VALUES (?, '', ?)", texts)
        db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
        db.execute(
            """INSERT INTO turns (id, session, position, key, ref, kind, at, flags, digest, block,
                                  start, size, call, seq)
               SELECT turn, 1, turn, turn, turn, 'user', 0, 0, 0, 0, 0, 0, 0, 0 FROM messages"""
        )
        yield db


def exact_ranking(db, terms):
    """Return every message with any of the terms, best first by BM25."""
    sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words)"
    return [turn for (turn,) in db.execute(sql, (" OR ".join(terms),))]


def test_the_short_cuts_find_nearly_all_of_the_exact_top_ten(db):
    rng = random.Random(2)
    found = 0
    statements = []
    db.set_trace_callback(statements.append)
    for _ in range(50):
        terms = list(dict.fromkeys(rng.choices(WORDS[4:], ZIPF[4:], k=rng.randint(3, 7))))
        scores = Keywords(db, "", ()).with_any(terms, 20)
        found += len({*sorted(scores, key=scores.get)[-10:]} & {*exact_ranking(db, terms)[:10]})
    assert sum(") AND (" in statement for statement in statements) > 30
    assert found >= 450


def test_a_limit_is_filled_even_where_the_short_cuts_find_too_few(db):
    terms = ["w5", "w6", "w7", "w300"]
    assert Keywords(db, "", ()).with_any(terms, 6000).keys() == set(exact_ranking(db, terms))
    few = Keywords(db, "id < ?", [30]).with_any(terms, 40)
    assert few.keys() == {turn for turn in exact_ranking(db, terms) if turn < 30}
