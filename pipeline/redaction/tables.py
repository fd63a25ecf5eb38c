"""Secrets in tables: beside a cell that names them, or in a column under one."""

import re

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import MAX_JUDGED_CHARS, Span
from pipeline.redaction.names import Name, value_test
from pipeline.redaction.values import is_plausible

_ENDS_CELL = lazy_regex.pattern(
    r"""[*`"]{0,2}(?:[ ]*+(?P<bar>[|│])|(?P<other>\t|[ ]{2}|,(?![ \r\n]))|[ ]*+\r?\n)"""
)
_STARTS_CELL = lazy_regex.pattern(
    r"""(?:^[ \d\t→]*+|(?P<bar>[|│])[ \w]*+|(?P<other>\t|[ ]{2}|,))[*`"]{0,2}$"""
)
_CELLS = {
    "|": lazy_regex.pattern(r"[^|│\r\n]++"),
    ",": lazy_regex.pattern(r'(?:^|(?<=,))(?:"[^"\n]*+"|[^,\r\n]*+)'),
    " ": lazy_regex.pattern(r"\S++(?:[ ]\S++)*+"),
}
_RULE = lazy_regex.pattern(r"[ \d\t→]*+[-+=|:─┼├┤│ ]{3,}")
_HEADING = lazy_regex.pattern(r"[\w .#/()-]{0,40}")
_DECORATION = ' \t*`"'


def find_in_table(text: str, name: Name) -> list[Span]:
    """Return the cell after the name's if that is a secret, and else those of its column."""
    if not (end := _ENDS_CELL.match(text, name.end)):
        return []
    before = fields.line_before(text, name.start)
    if not (start := _STARTS_CELL.search(before[-40:])):
        return []
    if end["bar"] or start["bar"]:
        delimiter = "|"
    elif other := end["other"] or start["other"]:
        delimiter = "," if other == "," else " "
    else:
        return []
    line_start = name.start - len(before)
    cells, line_end = _cells(text, line_start, delimiter)
    columns = [n for n, (first, last) in enumerate(cells) if first <= name.start < last]
    if len(cells) < 2 or not columns:
        return []
    column = columns[0]
    if column + 1 < len(cells) and _is_secret(text[slice(*cells[column + 1])], name):
        return [cells[column + 1]]
    if not all(_HEADING.fullmatch(text, *cell) for cell in cells):
        return []
    found = _column(text, line_end, delimiter, name, column, len(cells))
    return [*found, (name.end, name.end)]  # the heading may have another such column


def _column(text: str, at: int, delimiter: str, name: Name, column: int, width: int) -> list[Span]:
    found = []
    is_ruled = False
    while at := text.find("\n", at, at + 2) + 1:
        start = at
        cells, at = _cells(text, start, delimiter)
        if _RULE.fullmatch(text, start, at):
            is_ruled = True
            continue
        if len(cells) != width:
            break
        value = text[slice(*cells[column])]
        if _is_secret(value, name):
            found.append(cells[column])
        elif value.isalpha() and value_test(value) is name.accepts:  # another heading
            break
        elif name.takes_any_value and _is_plain_password(value) and (is_ruled or delimiter == ","):
            found.append(cells[column])
        elif not is_ruled and delimiter != ",":
            break
    return found


def _cells(text: str, start: int, delimiter: str) -> tuple[list[Span], int]:
    """Return the cells of the line at `start`, and where that line ends."""
    end = fields.line_end(text, start, start + 4 * MAX_JUDGED_CHARS)
    cells = []
    for cell in _CELLS[delimiter].finditer(text[start:end]):
        first = start + cell.end() - len(cell[0].lstrip(_DECORATION))
        cells.append((first, first + len(cell[0].strip(_DECORATION))))
    return cells, end


def _is_secret(value: str, name: Name) -> bool:
    return name.accepts(value) and code.stands_out(value)


def _is_plain_password(value: str) -> bool:
    return (
        bool(re.fullmatch(r"[a-z-]{6,}|\d{4,}", value))
        and is_plausible(value)
        and not code.is_code_word(value)
    )
