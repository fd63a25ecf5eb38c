"""Tests the pattern that finds a query's terms in a hit."""

import pytest

from agent_memory.recall.snippets import term_pattern


@pytest.mark.parametrize(
    ("terms", "text", "found"),
    [
        (["cart", "cart total"], "Cart.totals cart ox_cart", ["Cart.totals", "cart", "cart"]),
        (["header", "art"], "parseHeaders, subheader, a cart", ["Headers"]),
        (
            ["parsing", "use db", "db", "cache"],
            "use dbs DB parser cache",
            ["DB", "parser", "cache"],
        ),
        (["cplusplus", "缓 存", "été"], "C++ 的缓存 Été", ["C++", "缓存", "Été"]),
        (["^a", "]b", "-c"], "^a ]b -c d", ["^a", "]b", "-c"]),
        ([], "anything", []),
    ],
)
def test_terms_are_found_by_stem_where_a_word_starts(terms, text, found):
    assert term_pattern(terms).findall(text) == found
