"""Private keys, of which the first line, the last line or both may be missing."""

from collections.abc import Sequence

from pipeline import lazy_regex
from pipeline.redaction.fields import Span
from pipeline.redaction.values import is_random

_KEY_BEGIN = lazy_regex.pattern(r"-----BEGIN [A-Z0-9 ]{0,24}(?:PRIVATE|SECRET) KEY(?: BLOCK)?-----")
_KEY_BOUNDARY = lazy_regex.pattern(r"-----(?:BEGIN |(?P<end>END [A-Z0-9 ]{1,40}-----))")
_MAX_HEADER_CHARS = 400
_BASE64_RUN = lazy_regex.pattern(r"[A-Za-z0-9+/]{32,}")
_BARE_BODY = lazy_regex.pattern(r"(?:\s|\\+[nr])++(?:[\w+/=]++(?:\s|\\+[nr])++)++")
_KEY_LINES = lazy_regex.pattern(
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
_KEY_END = lazy_regex.pattern(r"-----END [A-Z0-9 ]{0,24}(?:PRIVATE|SECRET) KEY(?: BLOCK)?-----")
_MAX_BODY_CHARS = 16_000
# These two match reversed text: a line break, with what a tool prints at the start of a line.
_BREAK_BACKWARDS = r"(?:[ \t→\d+-]{0,16}?(?:\n\r?|n\\+))"
_BODY_BACKWARDS = lazy_regex.pattern(
    rf"(?:{_BREAK_BACKWARDS}[A-Za-z0-9+/=]{{1,39}}+)?(?:{_BREAK_BACKWARDS}[A-Za-z0-9+/=]{{40,}}+)++"
)
_PUTTY_HEADER = lazy_regex.pattern(r"Private-Lines: \d+")


def find_key_before_end(text: str, at: int) -> Sequence[Span]:
    """Return the key material above an END line, as `tail` prints it."""
    if not (end := _KEY_END.match(text, at)):
        return ()
    start = max(at - _MAX_BODY_CHARS, 0)
    start = max(start, text.rfind("-----", start, at))
    body = _BODY_BACKWARDS.match(text[start:at][::-1])
    return [(at - body.end(), end.end())] if body else ()


def find_putty_key(text: str, at: int) -> Sequence[Span]:
    """Return the private lines of a PuTTY key file."""
    header = _PUTTY_HEADER.match(text, at)
    lines = _KEY_LINES.match(text, header.end()) if header else None
    return [(at, lines.end())] if lines else ()


def find_private_key(text: str, at: int) -> Sequence[Span]:
    """Return the key from its BEGIN line to its END line, or as far as key material goes."""
    if not (begin := _KEY_BEGIN.match(text, at)):
        return ()
    body = begin.end()
    boundary = _KEY_BOUNDARY.search(text, body)
    if boundary and boundary["end"] and _is_key_material(text[body : boundary.start()]):
        return [(at, boundary.end())]
    if lines := _KEY_LINES.match(text, body):
        return [(at, lines.end())]
    return ()


def _is_key_material(body: str) -> bool:
    """Tell a key, however its lines are decorated, from code that names both of its armours."""
    runs = _BASE64_RUN.findall(body, 0, _MAX_HEADER_CHARS)
    return any(map(is_random, runs)) or _BARE_BODY.fullmatch(body) is not None
