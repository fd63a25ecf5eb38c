"""Secrets that code hands to a call or falls back on.

For example `setenv("DB_PASSWORD", "x")`, `setPassword("x")` and `env.DB_PASSWORD || "x"`.
"""

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import QUOTE, Span
from pipeline.redaction.names import Name
from pipeline.redaction.values import is_random

_SECOND_ARGUMENT = lazy_regex.pattern(rf"{QUOTE}\s*+,\s*+(?:default\s?=\s?)?(?={QUOTE})")
_TAKES_NAME_AND_VALUE = lazy_regex.pattern(
    r"(?i)(?:set|put|define|env|environ\.get|fetch|property|header)\w*+\(\s*+\\*[\"']$"
)
_ONLY_ARGUMENT = lazy_regex.pattern(rf"\(\s*+(?={QUOTE})")
_SETTER = lazy_regex.pattern(
    r"(?:^|\.)(?:[sS]et|[wW]ith)|\.(?:password|secret|apiKey|token|accessToken|clientSecret)$"
)
_FALLBACK = lazy_regex.pattern(
    rf"{QUOTE}?[)\]]?[ ]*+(?:\|\||\?\?|\?:|<-|or[ ]|\.unwrap_or\(|\[\d*\][ ]=)[ ]*+(?={QUOTE})"
)
# A string in a constructor, as in `password = Secret("x")`, typed into the named field, or alone
# in a list.
_WRAPPED = lazy_regex.pattern(
    rf"""(?x) (?: {QUOTE}? (?: :[ ][\w.]{{1,40}}+ (?=[ ]=) )? [ ]?(?::?=|:)[ ]?
                  (?:new[ ]|\[\])? [\w.:]{{1,40}}+
                | \]? {QUOTE} \]? \) \. (?:fill|type|sendKeys|send_keys) )? \( b? (?={QUOTE})
      | {QUOTE}? [ ]?[=:][ ]? \[ (?= {QUOTE} [^\s,]{{1,200}} {QUOTE} \] )"""
)
_SHELL_DEFAULT = lazy_regex.pattern(r":[-=]?(?P<value>[^{}\s?+][^{}\s]{2,200}+)\}")
_DEFINITION = lazy_regex.pattern(r"(?:#define|ENV|setenv|setx|set -g?x|config set|configure set) $")


def find_in_call(text: str, name: Name) -> Span | None:
    """Return the secret that a call, a definition or a fallback gives for the name."""
    if second := _SECOND_ARGUMENT.match(text, name.end):
        return _second_argument(text, name, second.end())
    if (only := _ONLY_ARGUMENT.match(text, name.end)) and _SETTER.search(name.text):
        return name.given_string(text, only.end())
    if fallback := _FALLBACK.match(text, name.end):
        return name.given_string(text, fallback.end())
    if wrapped := _WRAPPED.match(text, name.end):
        span = name.given_string(text, wrapped.end())
        is_secret = name.takes_any_value and span and code.stands_out(text[slice(*span)])
        return span if is_secret else None
    if text.startswith(" ", name.end) and _DEFINITION.search(text, name.start - 16, name.start):
        before = fields.line_before(text, name.start)
        span = fields.argument_span(text, name.end + 1, before, name.end + fields.MAX_JUDGED_CHARS)
        return span if name.accepts(text[slice(*span)]) else None
    return None


def find_shell_default(text: str, name: Name) -> Span | None:
    """Return the default in `${NAME:-default}`."""
    default = _SHELL_DEFAULT.match(text, name.end)
    return default.span("value") if default and name.accepts(default["value"]) else None


def _second_argument(text: str, name: Name, at: int) -> Span | None:
    """Return the string after a name, unless it is only the next in a list of names."""
    if not (span := name.given_string(text, at)):
        return None
    value, before = text[slice(*span)], fields.line_before(text, name.start)
    if is_random(value) or (code.stands_out(value) and "(" in before[-3:]):
        return span
    is_set = name.is_variable and _TAKES_NAME_AND_VALUE.search(before)
    return span if is_set and not code.names_a_secret(value) else None
