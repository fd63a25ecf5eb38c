"""Secrets known by the name that they are given. Each way of giving one has a module."""

from collections.abc import Sequence

from pipeline import lazy_regex
from pipeline.redaction.assignments import find_assigned
from pipeline.redaction.calls import find_in_call, find_shell_default
from pipeline.redaction.fields import MAX_JUDGED_CHARS, Span
from pipeline.redaction.names import Name, name_at
from pipeline.redaction.prose import find_in_sentence
from pipeline.redaction.records import find_in_record
from pipeline.redaction.tables import find_in_table
from pipeline.redaction.values import is_random

_LONG_WORD_FOLLOWS = lazy_regex.pattern(
    r"""(?x) (?: :[ ]?[\w&' |]{1,24}= )? [^\w\n]{1,40}+ (?:(?:is|[bru])\W{1,3}+)? [\w+/.~%-]{20}
    | (?<=key[12])" | "?,?\s++"?value"""
)
# A digit or symbol within a word, or a case that changes too often for a name.
_UNLIKE_A_WORD = lazy_regex.pattern(
    r"""(?x) [0-9A-Z!@\#$%^&*+~]
    (?: (?<=[A-Za-z_.-][0-9]) | (?<=[0-9]) (?:[A-Za-z]|[0-9]{5}) | (?<=\w[!@\#$%^&*+~]) \w
      | (?<=[A-Z][a-z][A-Z]) | (?<=[a-z][A-Z]) [A-Z] )"""
)
_REACH_CHARS = 100
_COLOUR = lazy_regex.pattern(r"\x1b\[[\d;]*+[mK]")
_COLOUR_REACH_CHARS = 5


def find_named(text: str, at: int) -> Sequence[Span]:
    """Return the secrets given to the name that has a trigger at `at`."""
    if not (name := name_at(text, at)):
        return ()
    if "\x1b" in text[name.end : name.end + _COLOUR_REACH_CHARS] and (
        coloured := _find_coloured(text, name)
    ):
        return coloured
    spans = _find(text, name) if _may_have_value(text, name) else ()
    return spans or [(name.end, name.end)]  # past the name's other triggers


def _find_coloured(text: str, name: Name) -> Sequence[Span]:
    """Look at the name's line without a terminal's colour codes."""
    line = text[name.start : name.end + MAX_JUDGED_CHARS].partition("\n")[0]
    plain = _COLOUR.sub("", line)
    if not (span := find_assigned(plain, name._replace(start=0, end=len(name.text)))):
        return ()
    start, end = span
    for colour in _COLOUR.finditer(line):
        start += len(colour[0]) if colour.start() <= start else 0
        end += len(colour[0]) if colour.start() < end else 0
    return [(name.start + start, name.start + end)]


def _may_have_value(text: str, name: Name) -> bool:
    """Dismiss cheaply the many names, such as `token`, that have nothing like a secret nearby."""
    if name.accepts is is_random:
        return _LONG_WORD_FOLLOWS.match(text, name.end) is not None
    if name.takes_any_value or name.is_variable or name.is_flag:
        return True
    return _UNLIKE_A_WORD.search(text, name.end, name.end + _REACH_CHARS) is not None


def _find(text: str, name: Name) -> Sequence[Span]:
    if text.endswith("${", 0, name.start):
        span = find_shell_default(text, name)
    else:
        span = (
            find_assigned(text, name)
            or find_in_call(text, name)
            or find_in_record(text, name)
            or find_in_sentence(text, name)
        )
    return [span] if span else find_in_table(text, name)
