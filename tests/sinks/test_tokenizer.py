"""Text is prepared as the released version prepared it, or removing it would corrupt the index."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from sinks.tokenizer import normalize_text, prepare_for_index, split_camel_case

NAME = re.compile(r"[A-Za-z0-9]+")
INNER_WORD = re.compile(r"(?<=[a-z0-9])[A-Z]|(?<=[A-Z])[A-Z](?=[a-z]{2})")


@given(st.text("abXY1_ é→\n", max_size=30))
@example("parseHTTPHeader " + "a" * 50 + "Bc")
def test_the_words_of_each_camel_case_name_are_added(text):
    plain = normalize_text(text)
    names = [
        split_camel_case(name[max(0, word.start() - 40) :])
        for name in NAME.findall(plain)
        if (word := INNER_WORD.search(name))
    ]
    assert prepare_for_index(text) == "\n".join([plain, *names])
