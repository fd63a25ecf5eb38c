"""Secrets known by the name that they are given. Each way of giving one has a module."""

from collections.abc import Sequence

from pipeline.redaction import lazy
from pipeline.redaction.assignments import find_assigned
from pipeline.redaction.calls import find_in_call, find_shell_default
from pipeline.redaction.fields import Span
from pipeline.redaction.names import Name, name_at
from pipeline.redaction.prose import find_in_sentence
from pipeline.redaction.records import find_in_record
from pipeline.redaction.tables import find_in_table
from pipeline.redaction.values import is_random

_LONG_WORD_FOLLOWS = lazy.pattern(
    r"""(?x) (?: :[ ]?[\w&' |]{1,24}= )? [^\w\n]{1,40}+ (?:(?:is|[bru])\W{1,3}+)? [\w+/.~%-]{20}
    | (?<=key[12])" | "?,?\s++"?value"""
)


def find_named(text: str, at: int) -> Sequence[Span]:
    """Return the secrets given to the name that has a trigger at `at`."""
    if not (name := name_at(text, at)):
        return ()
    # Most names promise little, such as `input_tokens`, and are dismissed here at little cost.
    is_worth_a_look = name.accepts is not is_random or _LONG_WORD_FOLLOWS.match(text, name.end)
    spans = _find(text, name) if is_worth_a_look else ()
    return spans or [(name.end, name.end)]  # past the name's other triggers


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
