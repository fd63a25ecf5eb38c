"""Secrets whose name is in another field of the same record, in JSON, YAML, XML or HCL.

For example `{"name": "DB_PASSWORD", "value": "x"}` and `variable "password" { default = "x" }`.
"""

import re

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import MAX_JUDGED_CHARS, QUOTE, Span
from pipeline.redaction.names import Name

_NAME_FIELD = lazy_regex.pattern(
    rf"""(?xi) (?: (?:name|key|\bid|\btype) (?: {QUOTE}?[ ]*+[:=][ ]*+ | [ ] ) {QUOTE}?
                 | <(?:name|key)> ) [\w./:-]*+ $"""
)
_ENDS_FIELD = lazy_regex.pattern(r"""[\\"'<,\r\n]|[ ]+[-#]""")
_VALUE_FIELD = rf"""(?:
    (?<![a-z_]) (?i: (?:parameter|secret|string)?_?value | default ) {QUOTE}? [ ]*+ [:=] [ ]*+
    | --value[ =] | <(?:value|string)> )"""
_NEXT_RECORD = r"""(?: \n\s*+-[ ] | \n\s*+\n | /> | (?<!/)\b(?i:name|key)["']?[:=>] )"""
_VALUE_AFTER = lazy_regex.pattern(
    rf"(?x) (?: \{{[^{{}}]{{0,100}}+\}} | (?!{_NEXT_RECORD})[^{{}}] ){{0,300}}? {_VALUE_FIELD}"
)
_VALUE_BEFORE = lazy_regex.pattern(
    rf"(?x) (?: \{{ | -[ ] | <\w++[ ] ) [^{{}}<]{{0,80}}? {_VALUE_FIELD}"
)
_RECORD_BOUNDARY = lazy_regex.pattern(r"[{}<>]|\n\s*- ")
_OPENS_OBJECT = lazy_regex.pattern(rf"{QUOTE}?[ ]*+[:=]?[ ]*+\{{")
_VALUE_BELOW = lazy_regex.pattern(
    rf"(?x) {QUOTE}? :[ ]*+\r?\n (?:[^\n]{{0,80}}+\n){{0,3}}? [^\n]{{0,40}}? {_VALUE_FIELD}"
)


def find_in_record(text: str, name: Name) -> Span | None:
    """Return the value field of the record that has this name, or that the name opens."""
    if opening := _OPENS_OBJECT.match(text, name.end):
        field = _VALUE_AFTER.match(text, opening.end())
    elif field := _VALUE_BELOW.match(text, name.end):
        field = field if _is_nested(text, name, field.end()) else None
    elif _ENDS_FIELD.match(text, name.end) and _NAME_FIELD.search(
        text, name.start - 60, name.start
    ):
        field = _VALUE_AFTER.match(text, name.end)
        if not field:
            return _earlier_value(text, name)
    return _value_of(text, field, name) if field else None


def _earlier_value(text: str, name: Name) -> Span | None:
    earlier = list(_VALUE_BEFORE.finditer(text, name.start - MAX_JUDGED_CHARS, name.start))
    span = _value_of(text, earlier[-1], name) if earlier else None
    return span if span and not _RECORD_BOUNDARY.search(text, span[1], name.start) else None


def _is_nested(text: str, name: Name, at: int) -> bool:
    """Are all the lines from the name's to that of `at` indented under the name?"""
    column = len(fields.line_before(text, name.start))
    lines = text[name.end : at].split("\n")[1:]
    return all(re.match(rf"[ \d\t→]{{{column + 1}}}", line) for line in lines)


def _value_of(text: str, field: re.Match[str], name: Name) -> Span | None:
    start = field.end()
    if fields.OPENING_QUOTE.match(text, start):
        return name.given_string(text, start)
    line, before = fields.rest_of_line(text, start), fields.line_before(text, start)
    if field[0].endswith(">"):
        value = line = line.partition("</")[0]
    elif fields.starts_line(re.sub(r"\w+: +$", "", before)):
        value = fields.line_value(text, start, before, start + len(line))
    else:
        value = fields.word_value(text, start, before, start + len(line))
    if not name.is_given(value) or code.is_expression(line):
        return None
    if code.is_reference(value, text, start, is_spaced_equals=field[0].endswith(" = ")):
        return None
    return start, start + len(value)
