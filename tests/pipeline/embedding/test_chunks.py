"""How a message is split into chunks."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.embedding.chunks import CHUNK_CHARS, MAX_MESSAGE_CHARS, chunks


@given(
    st.lists(st.sampled_from(["word ", "End. ", "\n\n", "語", "x" * 90]), max_size=400).map("".join)
)
def test_chunks_are_short_and_join_up_to_the_text(text):
    pieces = chunks(text)
    assert "".join(piece for _, piece in pieces) == text[:MAX_MESSAGE_CHARS]
    assert all(len(piece) <= CHUNK_CHARS and text.startswith(piece, at) for at, piece in pieces)


def test_a_text_just_too_long_is_halved_at_a_sentence():
    first, second = chunks("This is a sentence. " * 26)
    assert first[1].endswith(". ")
    assert min(len(first[1]), len(second[1])) > 200
