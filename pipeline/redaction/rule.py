"""The `Rule` type, and two ways to make a rule from a regular expression.

One scan finds every rule's triggers, in any case, and each rule then looks at the text around its
trigger. Every hit costs a Python call, so triggers should be rare in ordinary code. To stay
linear, a rule that finds nothing must stop at a fixed distance or at its next trigger, or else
report how far it read.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline import lazy_regex
from pipeline.redaction.fields import Span


class Rule(NamedTuple):
    """One kind of secret, with the strings that trigger a look for it.

    `find(text, offset of a trigger)` returns the spans to remove. The rule then skips its triggers
    up to the end of the last span, which may be empty.
    """

    kind: str
    triggers: Sequence[str]
    find: Callable[[str, int], Sequence[Span]]


# Escapes (\n, \u003d, %3D) and colour codes end in a letter or digit, yet a new word follows.
WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=[\d\[][mK]))"
)


def context_rule(
    kind: str, triggers: Sequence[str], pattern: str, accept: Callable[[str], bool] = bool
) -> Rule:
    """Return a rule that removes the pattern's group `secret`, if `accept` agrees."""
    compiled = lazy_regex.pattern(pattern, re.ASCII)

    def find(text: str, at: int) -> Sequence[Span]:
        if not (match := compiled.match(text, at)):
            return ()
        if match["secret"] and accept(match["secret"]):
            return [match.span("secret")]
        return [(match.end(), match.end())]

    return Rule(kind, triggers, find)


def token_rule(kind: str, prefixes: str, rest: str) -> Rule:
    """Return a rule that removes one of the space-separated prefixes, followed by `rest`."""
    prefix = "|".join(map(re.escape, prefixes.split()))
    return context_rule(kind, prefixes.split(), rf"{WORD_START}(?P<secret>(?:{prefix}){rest})")
