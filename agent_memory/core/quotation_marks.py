"""Keeps stored text from passing for the start or the end of a quotation."""

import re
import unicodedata
from functools import cache

from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE

REPLACEMENT = "[quoted mark]"  # shorter than any match, so that a budget in bytes still holds

# Cyrillic and Greek letters that look like the marks' own, and letters that show as nothing.
_LOOKALIKES = dict(
    zip(
        "аАαΑсСԁеЕΕіІιΙмМΜΝоОοΟрРΡԛѕЅтТΤυ\u115f\u1160\u3164\uffa0",
        "aaaaccdeeeiiiimmmnoooopppqsstttu    ",
        strict=True,
    )
)


class _Folding(dict[int, str]):
    """A table for `str.translate` that gives each character as one plain, lower-case one."""

    def __missing__(self, code: int) -> str:
        base = unicodedata.normalize("NFKD", character := chr(code))[0]
        self[code] = _LOOKALIKES.get(character) or _LOOKALIKES.get(base) or base.lower()[0]
        return self[code]


_FOLDING = _Folding()


def without_marks(text: str) -> str:
    """Replace whatever reads as either mark, in any case or spacing, or with hidden characters.

    The text keeps its number of lines.
    """
    folded = text.lower() if text.isascii() else text.translate(_FOLDING)
    if "q" not in folded:
        return text
    parts, position = [], 0
    for mark in _marks().finditer(folded):
        parts += [text[position : mark.start()], REPLACEMENT, "\n" * mark[0].count("\n")]
        position = mark.end()
    return "".join([*parts, text[position:]])


def as_quotation(body: str) -> str:
    """Return a text between the notice and the closing mark, with neither inside it."""
    return f"{QUOTATION_NOTICE}\n{without_marks(body)}\n{QUOTATION_END}"


@cache
def _marks() -> re.Pattern[str]:
    notice, end = (
        r"[\W_]*+".join(filter(str.isalpha, mark.lower()))
        for mark in (QUOTATION_NOTICE, QUOTATION_END)
    )
    # "The end of quotation marks" is ordinary English.
    return re.compile(rf"{notice}\)?:?|\(?{end}(?!s\b| marks?\b)\.?\)?")
