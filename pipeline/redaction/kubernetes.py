"""The data of a Kubernetes Secret, all of which is secret whatever its keys are called."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline import lazy_regex
from pipeline.redaction import fields
from pipeline.redaction.fields import Span
from pipeline.redaction.values import is_plausible

TRIGGERS = ("kind: secret", 'kind": "secret"', 'kind":"secret"', 'kind: "secret"')

_MAX_CHARS = 20_000  # on either side of `kind`
_KIND = lazy_regex.pattern(r'kind"?: ?"?Secret\b')
_LINE = lazy_regex.pattern(
    r"""(?xm) ^ (?:[ ]*+\d++[\t→])? (?P<indent>[ +]*+) "?(?P<key>[\w.-]++(?="?:(?:\s|$)))?
    (?(key)"?:[ ]*+) (?P<value>[^\r\n]*+)"""
)
_COMPACT_DATA = lazy_regex.pattern(r'"(?:data|stringData)": ?\{(?P<entries>[^{}\n]*+)\}')
_COMPACT_VALUE = lazy_regex.pattern(r'": ?"((?:\\.|[^"\\])++)"')


class _Line(NamedTuple):
    indent: int
    key: str | None
    value: Span


def find_secret_data(text: str, at: int) -> Sequence[Span]:
    """Return the values under `data` and `stringData` in the object whose `kind` is at `at`."""
    if not _KIND.match(text, at):
        return ()
    start = max(text.rfind("kind", max(at - _MAX_CHARS, 0), at), at - _MAX_CHARS, 0)
    end = text.find("kind", at + 4, at + _MAX_CHARS)
    end = min(at + _MAX_CHARS, len(text)) if end < 0 else fields.line_end(text, end, end)
    if fields.line_before(text, at).rstrip('" ').endswith((",", "{")):
        spans = _compact_values(text, at, start, end)
    else:
        spans = _values(text, _object_at(text, at, start, end))
    return [*(span for span in spans if is_plausible(text[slice(*span)])), (at, at)]


def _compact_values(text: str, at: int, start: int, end: int) -> Iterator[Span]:
    start, end = max(start, text.rfind("\n", start, at)), fields.line_end(text, at, end)
    for data in _COMPACT_DATA.finditer(text, start, end):
        yield from (value.span(1) for value in _COMPACT_VALUE.finditer(text, *data.span("entries")))


def _object_at(text: str, at: int, start: int, end: int) -> list[_Line]:
    """Return the lines of the object, with indentation counted from that of its own fields."""
    matches = [line for line in _LINE.finditer(text, start, end) if line[0].strip()]
    own = next((n for n, line in enumerate(matches) if line.start() <= at < line.end()), None)
    if own is None:
        return []
    margin = len(matches[own]["indent"]) + (2 if matches[own]["value"].startswith("- ") else 0)

    def is_outside(line: re.Match[str]) -> bool:
        return len(line["indent"]) < margin or (not line["key"] and line["value"].rstrip() == "---")

    first = max((n + 1 for n in range(own) if is_outside(matches[n])), default=0)
    last = next((n for n in range(own + 1, len(matches)) if is_outside(matches[n])), len(matches))
    return [
        _Line(len(line["indent"]) - margin, line["key"], line.span("value"))
        for line in matches[first:last]
    ]


def _values(text: str, lines: list[_Line]) -> Iterator[Span]:
    is_data = False
    for line in lines:
        if line.indent <= 0:
            is_data = line.key in ("data", "stringData")
        elif is_data and not text.startswith("#", line.value[0]):
            yield fields.quoted_span(text, line.value[0]) or line.value
