"""Secrets that run from an opening line or tag to a closing one, which may be missing."""

import re

from pipeline.redaction.values import is_random

_PRIVATE_TAG = re.compile(r"<(/?)private>", re.IGNORECASE | re.ASCII)

_KEY_BEGIN = re.compile(r"-----BEGIN [A-Z0-9 ]{0,24}(?:PRIVATE|SECRET) KEY(?: BLOCK)?-----")
_KEY_BOUNDARY = re.compile(r"-----(?:BEGIN |(?P<end>END [A-Z0-9 ]{1,40}-----))")
_MAX_HEADER_CHARS = 400
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{32,}")
_BARE_BODY = re.compile(r"(?:\s|\\+[nr])++(?:[\w+/=]++(?:\s|\\+[nr])++)++")
_KEY_LINES = re.compile(
    r"""(?x)
    (?:
        (?:
            \\+[nrt]
          | (?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+
          | (?<=\n) [\w./-]{1,200} [:-]                     # grep's file name and line number
          | (?![A-Za-z0-9+/]{20}) (?!-----) [^A-Za-z]       # line numbers, quotes, indentation
        ){1,100}+
        (?:[A-Za-z0-9+/]{20} (?:[A-Za-z0-9+/=]|\\/)*+)
    )++
    (?: (?:\r?\n|\\+n) (?:[ ]*\d+[\t→])? [A-Za-z0-9+/=]++ (?=[\r\n\\"']|\Z) )?  # a short last line
    """
)


def find_private_span(text: str, at: int) -> tuple[int, int]:
    """From `<private>` to its matching tag, or to the end of the text."""
    depth = 0
    for tag in _PRIVATE_TAG.finditer(text, at):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return at, tag.end()
    return at, len(text)


def find_private_key(text: str, at: int) -> tuple[int, int] | None:
    """From a BEGIN line to its END line, or as far as key material goes."""
    if not (begin := _KEY_BEGIN.match(text, at)):
        return None
    body = begin.end()
    boundary = _KEY_BOUNDARY.search(text, body)
    if boundary and boundary["end"] and _is_key_material(text[body : boundary.start()]):
        return at, boundary.end()
    if lines := _KEY_LINES.match(text, body):
        return at, lines.end()
    return None


def _is_key_material(body: str) -> bool:
    """Tell a key, however its lines are decorated, from code that names both of its armours."""
    runs = _BASE64_RUN.findall(body, 0, _MAX_HEADER_CHARS)
    return any(map(is_random, runs)) or _BARE_BODY.fullmatch(body) is not None
