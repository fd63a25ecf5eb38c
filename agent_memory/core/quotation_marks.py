"""Keeps stored text from imitating the marks that open and close a quotation of it."""

import re
from functools import cache

from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE

REPLACEMENT = "[quoted mark]"  # shorter than any match, so that a budget in bytes still holds
_IN_BOTH_MARKS = re.compile(r"q[\W_]*+u[\W_]*+o[\W_]*+t")

# Cyrillic and Greek letters that look like the marks' own, and letters that show as nothing.
_LOOKALIKES = dict(
    zip(
        "аАαΑсСԁеЕΕіІιΙмМΜΝоОοΟрРΡԛѕЅтТΤυ\u115f\u1160\u3164\uffa0",
        "aaaaccdeeeiiiimmmnoooopppqsstttu    ",
        strict=True,
    )
)


class _Folding(dict[int, str]):
    """A table for `str.translate` that maps each character to one plain, lower-case character."""

    def __missing__(self, code: int) -> str:
        import unicodedata  # ASCII text never needs it, so most start hooks do not load it

        character = chr(code)
        base = unicodedata.normalize("NFKD", character)[0]
        self[code] = _LOOKALIKES.get(character) or _LOOKALIKES.get(base) or base.lower()[0]
        return self[code]


_FOLDING = _Folding()


def without_marks(text: str) -> str:
    """Replace whatever reads as either mark, in any case or spacing, or with hidden characters.

    The text keeps its number of lines.
    """
    folded = text.lower() if text.isascii() else text.translate(_FOLDING)
    if not _IN_BOTH_MARKS.search(folded):  # which spares a hook compiling the long pattern
        return text
    parts = []
    position = 0
    for mark in _mark_pattern().finditer(folded):
        parts += [text[position : mark.start()], REPLACEMENT, "\n" * mark[0].count("\n")]
        position = mark.end()
    return "".join([*parts, text[position:]])


def as_quotation(body: str) -> str:
    """Return a text between the notice and the closing mark, with neither inside it."""
    return f"{QUOTATION_NOTICE}\n{without_marks(body)}\n{QUOTATION_END}"


@cache
def _mark_pattern() -> re.Pattern[str]:
    """Return a pattern that matches either mark's letters, with any punctuation between them."""
    notice, end = (
        r"[\W_]*+".join(filter(str.isalpha, mark.lower()))
        for mark in (QUOTATION_NOTICE, QUOTATION_END)
    )
    # "The end of quotation marks" is ordinary English.
    return re.compile(rf"{notice}\)?:?|\(?{end}(?!s\b| marks?\b)\.?\)?")
