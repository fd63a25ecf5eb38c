"""Text between `<private>` and `</private>`, as opposed to text that only mentions those tags."""

import re
from bisect import bisect
from collections.abc import Iterator

from pipeline import lazy_regex
from pipeline.redaction import fields
from pipeline.redaction.fields import Span

TRIGGER = "<private>"
TAG = lazy_regex.pattern(r"<(/?)private>", re.IGNORECASE | re.ASCII)

_FENCE = lazy_regex.pattern(r"(?m)^[ \t]*```")
_TALKS_OF_TAG = lazy_regex.pattern(
    r" (?:tags?|spans?|blocks?|elements?|markers?|sections?)\b(?! ?<)"
)
_ONLY_JOINS_TAGS = lazy_regex.pattern(r"\W{0,8}(?:(?:and|or|to|with)\W{1,4})?")


def find_private_spans(text: str, is_typed: bool) -> Iterator[Span]:
    """Yield each span with its tags.

    In what a person typed, a tag that is never closed hides the rest of the text. In a file or a
    reply it does so only if it has a line to itself, as in a file that was cut short.
    """
    opened: list[re.Match[str]] = []
    for tag in TAG.finditer(text):
        if not tag[1]:
            if not _is_quoted(text, tag):
                opened.append(tag)
        elif opened and not (_is_quoted(text, tag) and _is_mention(text, opened[-1])):
            opening = opened.pop()
            if not _ONLY_JOINS_TAGS.fullmatch(text, opening.end(), tag.start()):
                yield opening.start(), tag.end()
    fences = [fence.start() for fence in _FENCE.finditer(text)] if opened else []
    for tag in opened:
        is_fenced = bisect(fences, tag.start()) % 2 == 1
        if not (is_fenced or _is_mention(text, tag)) and (is_typed or _has_own_line(text, tag)):
            yield tag.start(), len(text)
            return


def _is_quoted(text: str, tag: re.Match[str]) -> bool:
    """Does the tag open a span of backticks, or stand alone in quotes?"""
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
    if before == "`":
        return _is_in_backticks(text, tag) or after == "`"
    return before == after and before in ('"', "'")


def _is_mention(text: str, tag: re.Match[str]) -> bool:
    return _is_in_backticks(text, tag) or _TALKS_OF_TAG.match(text, tag.end()) is not None


def _is_in_backticks(text: str, tag: re.Match[str]) -> bool:
    opens = len(re.findall("`+", fields.line_before(text, tag.start()))) % 2 == 1
    end = fields.line_end(text, tag.end(), tag.end() + fields.MAX_JUDGED_CHARS)
    return opens and "`" in text[tag.end() : end]


def _has_own_line(text: str, tag: re.Match[str]) -> bool:
    is_first = re.fullmatch(r"[ \d\t→]*", fields.line_before(text, tag.start())) is not None
    return is_first and text.startswith(("\n", "\r\n"), tag.end())
