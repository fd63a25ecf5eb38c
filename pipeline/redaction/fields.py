"""Finds where a field's value ends, from what surrounds the field and never from the value."""

import re
from functools import cache

from pipeline import lazy_regex
from pipeline.redaction.values import is_sentence

Span = tuple[int, int]

MAX_JUDGED_CHARS = 400  # so that a long line of rejected values is not read over and over
_MAX_LOOK_BACK = 200

# What a tool prints before a file's line: its number, or grep's file name.
LINE_NUMBER = r"(?:[ ]*+\d++(?:[\t→]|[:|][ ]?)|[\w./-]++[:-]\d++[:-]|[\w./-]*\.[\w.]++:(?![ ]))?+"
_LINE_START = lazy_regex.pattern(
    rf"""(?x) {LINE_NUMBER} (?:(?:content|command|\w+_string):[ ])?
    [ \t>+\#-]*+ (?:(?:export|set|ENV|ARG|declare[ ]-x)[ ])?"""
)
QUOTE = r"""(?:\\{0,7}["'])"""  # escaped to any likely depth
OPENING_QUOTE = lazy_regex.pattern(
    r"""(?:[bruL@](?=["']))?(?P<quote>\\{0,7}(?:"{3}|'{3}|["'`])|[\u201c\u2018])"""
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_CLOSING = {"\u201c": "\u201d", "\u2018": "\u2019"}
_CLOSING_QUOTE = lazy_regex.pattern(r"""^\\*(?:"{3}|'{3}|.)""")
_REST_OF_LINE = lazy_regex.pattern(r"[^\r\n]*+")
_WORD = lazy_regex.pattern(r"[^\x00-\x20\u3000-\u9fff\uff00-\uffef]*+")
_SHELL_WORD = lazy_regex.pattern(r"""(?:'[^'\n]*+'|"(?:\\.|[^"\\\n])*+"|\\.|[^\s'"\\])++(?!\S)""")
_ESCAPED_NEWLINE = lazy_regex.pattern(r"\\+[nr]")
# Lists of fields: what comes before a name in one, and what begins its next field.
_LISTS = (
    (
        lazy_regex.pattern(r"(?:\w[?&]|&amp;)$|(?:-d|--data[\w-]*) [\"']$"),
        lazy_regex.pattern(r"&(?:amp;)?[a-z_][\w.\[\]-]{0,32}="),
    ),
    (lazy_regex.pattern(r"=.*; ?$"), lazy_regex.pattern(r";[A-Za-z][A-Za-z ]{2,32}=")),
    (lazy_regex.pattern(r"[,(>]$|\w,\w+=$"), lazy_regex.pattern(r",[A-Za-z_]{3,32}=|</\w+>")),
)
_TRAILING_PUNCTUATION = lazy_regex.pattern(r"""(?<!\.\.)[)\]}.,;:"'`\\]{1,4}$""")
# What may follow a value on its line: a comment, another setting or a command.
_AFTER_VALUE = lazy_regex.pattern(
    r"""(?x) (?<![ \t]) [ \t]++
    (?: (?:\#|//|;|--|<-|←) [ ] (?:[A-Z]?[a-z]{2,}+|[A-Z]{3,}+|\d++|[aI]) (?:[ ,.:'-]|$)
      | (?:&&|\|\|?) [ ] [a-z.]{2} | \\$ | \( [a-z]{2,}+ [a-z ]*+ \)$
      | (?: [A-Z][A-Z_]{2,}+\d? | [a-z_]{4,}+ ) [ ]? = (?:[ \w"'$/.-])
      | [a-z][\w.-]++ (?:[ ][\w./:-]++){0,4}? [ ] --?[a-zA-Z][a-z-]*+ (?:[ =]|$)
      | (?: \.{0,2}/[a-z]{2}[\w./-]*+ | python3? | node | npm | npx | pnpm | yarn | bun | make
          | cargo | docker | psql | pg_\w++ | mysql | go(?=[ ]) | java | bash | sudo | pytest
          | uv(?=[ ]) | bundle | rails | php | terraform | kubectl | git | curl | mvn | dotnet
        ) (?:[ ]|$)
    )"""
)
_AFTER_QUOTE = lazy_regex.pattern(
    r"""[,;)}\]]{0,4}(?:[ \t]*$|[ ]++(?:[a-z]{2,}+|[-+%|&?:/#=]{1,2})[ ])"""
)


def line_before(text: str, at: int) -> str:
    """Return the part of the line before `at`, or the end of that part if it is long."""
    return text[max(at - _MAX_LOOK_BACK, 0) : at].rpartition("\n")[2]


def line_end(text: str, at: int, limit: int) -> int:
    """Return the offset at which the line that holds `at` ends, or `limit` if that is first."""
    match = _REST_OF_LINE.match(text, at, limit)
    return match.end() if match else at


def rest_of_line(text: str, at: int) -> str:
    """Return the line from `at` onwards, or as much of that as is judged."""
    return text[at : line_end(text, at, at + MAX_JUDGED_CHARS)].rstrip()


def closes_string(text: str, at: int, before: str) -> bool:
    """Does the quote at `at` end the string that holds the name, as in `ask("name: ")`?"""
    return _is_open(text[at], before) and text.startswith(tuple(" ,;)]}+%.\n"), at + 1)


def starts_line(before: str) -> bool:
    """Is a name that follows this the first thing on its line, or on a line of escaped text?"""
    return _LINE_START.fullmatch(_ESCAPED_NEWLINE.split(before)[-1]) is not None


def quoted_span(text: str, at: int) -> Span | None:
    """Return the inside of the string that opens at `at`. An unclosed one ends with its line."""
    if not (opening := OPENING_QUOTE.match(text, at)):
        return None
    body = _string_body(opening["quote"]).match(text, opening.end())
    return opening.end(), body.end() if body else opening.end()


@cache
def _string_body(quote: str) -> re.Pattern[str]:
    """Return the pattern for the inside of a string.

    A string ends at its quote, escaped as deeply as it was when it opened.
    """
    closing = re.escape(_CLOSING.get(quote, quote))
    if quote == "'":  # YAML and SQL double a quote; a shell closes the string and opens another
        return re.compile(
            r"""(?:''|'"'"'|'\\''|\\'(?!"'"|\\''|'|[\s,;)}\]])(?=[^\r\n']*')|[^'\r\n])*+"""
        )
    if quote.startswith("\\"):
        return re.compile(rf"(?:(?!{closing})(?:\\\\\\.|\\.|[^\r\n]))*+")
    return re.compile(rf"(?:(?!{closing})(?:\\.|[^\r\n]))*+")


def is_whole_field(text: str, span: Span, before: str) -> bool:
    """Is this string all of a setting's value, or did a password only begin with a quote?"""
    rest = _within_enclosure(_CLOSING_QUOTE.sub("", rest_of_line(text, span[1])), before)
    if starts_line(before):
        return bool(_AFTER_QUOTE.match(rest) or _AFTER_VALUE.match(rest))
    return len(rest.partition(" ")[0]) < 5


def line_value(text: str, start: int, before: str, limit: int) -> str:
    """Return a value that has the rest of its line, less a comment or a command after it."""
    value = _within_enclosure(text[start : line_end(text, start, limit)], before).rstrip()
    if after := _AFTER_VALUE.search(value):
        value = value[: after.start()]
    first, _, rest = value.partition(" ")
    if not first.isalpha() and is_sentence(rest):
        return first.rstrip(".,;")
    return value


def word_value(text: str, start: int, before: str, limit: int) -> str:
    """Return a value in the middle of a line, which ends at a space or with what encloses it."""
    word = _WORD.match(text, start, limit)
    value = _within_enclosure(word[0] if word else "", before)
    may_be_in_list = not before.endswith(" ") or before.endswith("; ")
    for follows_field, next_field in _LISTS if may_be_in_list else ():
        if follows_field.search(before[-80:]):
            found = next_field.search(text, start, start + len(value) + 32)
            value = value[: found.start() - start] if found else value
    return _without_trailing_punctuation(value)


def argument_span(text: str, start: int, before: str, limit: int) -> Span:
    """Return the command-line argument at `start`, without its quotes."""
    quoted = quoted_span(text, start)
    is_closed = quoted and text[quoted[1] : quoted[1] + 1] not in ("", "\n", "\r")
    if quoted and is_closed and is_whole_field(text, quoted, f"{before} argument "):
        return quoted
    word = word_value(text, start, before, limit)
    if not _is_escaped(before) and (shell_word := _SHELL_WORD.match(text, start, limit)):
        has_escaped_space = "\\ " in shell_word[0]
        word = shell_word[0] if has_escaped_space else word
    return start, start + len(word)


def _without_trailing_punctuation(word: str) -> str:
    """Drop what ends the sentence or the call around a word, but no bracket of its own."""
    if word.endswith("...") or not (trailing := _TRAILING_PUNCTUATION.search(word)):
        return word
    end = trailing.start()
    while (opener := _OPENERS.get(word[end : end + 1])) and (
        word.count(opener, 0, end) > word.count(word[end], 0, end)
    ):
        end += 1
    return word[:end]


def _within_enclosure(value: str, before: str) -> str:
    """Cut a value at the end of the string, or the line of escaped text, that holds its field."""
    if _is_escaped(before):
        value = _ESCAPED_NEWLINE.split(value, 1)[0]
    for quote in "\"'`":
        if _is_open(quote, before):
            value = re.split(rf"\\*{quote}(?![A-Za-z0-9])", value, maxsplit=1)[0]
    return value


def _is_escaped(before: str) -> bool:
    return "\\n" in before or _is_open('"', before) or _is_open("'", before)


def _is_open(quote: str, before: str) -> bool:
    if quote == "'" and quote in before:
        before = re.sub(r"(?<=[a-z])'(?=[a-z]{1,2} )", "", before)  # an apostrophe
    return before.count(quote) % 2 == 1
