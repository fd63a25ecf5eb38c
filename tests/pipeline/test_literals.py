"""Both finders of literals give the same matches, in the same order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.literals import (
    first_match_finder,
    literal_finder,
    regex_finder,
    regex_first_match_finder,
)


def texts(min_size, max_size):
    return st.text("ab.\n", min_size=min_size, max_size=max_size).map(str.encode)


@pytest.mark.parametrize("finder", [literal_finder, regex_finder])
@given(literals=st.lists(texts(1, 4), max_size=8), text=texts(0, 40))
def test_every_occurrence_is_found_in_the_order_of_its_end(finder, literals, text):
    expected = [
        (index, start, end)
        for end in range(len(text) + 1)
        for start in range(end)
        for index, literal in enumerate(literals)
        if text[start:end] == literal
    ]
    assert finder(literals)(text) == expected


@given(literals=st.lists(texts(1, 4), min_size=1, max_size=8), text=texts(0, 40))
def test_first_matches_are_those_of_a_regular_expression(literals, text):
    assert first_match_finder(literals)(text) == regex_first_match_finder(literals)(text)
