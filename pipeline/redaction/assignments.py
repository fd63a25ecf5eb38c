"""Values that directly follow their name: `NAME=x`, `name: x`, `--name x` and `<name>x</name>`."""

import re

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import MAX_JUDGED_CHARS, Span
from pipeline.redaction.names import Name, takes_any_shell_value
from pipeline.redaction.values import (
    MARKER,
    is_jumble,
    is_literal,
    is_plausible,
    is_random,
    is_sentence,
)

_SEPARATOR = lazy_regex.pattern(
    r"""(?x)
    (?P<closing> \\{0,7}["'] \]? | \*\* | ` | [ ]\[[\w*]{0,24}\] (?=:) )?
    [ \t]{0,40}+
    (?: (?: :[ ]? (?:[\w&'.\[\]]|[ ]\|[ ]){1,40}+ [ ] | (?<=[ ])string[ ] )     # a type
        = (?=[ ][b"'`])
      | (?<=[ ]) (?: := | => | \?= ) | (?<=["']) => | := (?=["'])
      | (?<=["'][ ]) ={2,3} (?=[ ]["'])
      | = (?!(?<=[ ]=)=)
      | (?<!:secret) : (?!:) (?!(?<=[ ]:)\w)                   # not part of an ARN or a path
        (?: \*\*(?=[ ]) )?                                      # Markdown bold
    )
    [ \t]{0,40}+
    """
)
_BLOCK = lazy_regex.pattern(rf"[|>][+-]?\r?\n(?P<indent>{fields.LINE_NUMBER}[ \t]++)")
_HEREDOC = lazy_regex.pattern(
    r"""(?x) <<[-~]? ["']? (?P<end>\w{1,32}+) ["']? \r?\n
    [ \t]*+ (?P<value>\S{1,1000}+) \r?\n [ \t]*+ (?P=end)\b"""
)
_PERCENT_ENCODED = lazy_regex.pattern(
    r"%3[Dd](?P<value>(?:[\w.~+!*-]|%(?!26)[0-9A-Fa-f]{2}){1,1000}+)"
)
_ELEMENT = lazy_regex.pattern(
    r"(?: [^<>\n]{1,80})?>\s*+(?:<!\[CDATA\[)?(?P<value>[^\n]{1,400}?)(?:\]\]>)?"
    r"\s*+</(?P<name>[\w:.-]++)>"
)
_FLAG_GAP = lazy_regex.pattern(r"""=(?=\S)|[ ]++(?:\\\n[ \t]*+)?(?=\S)|\\*["'],\s*+(?=\\*["'])""")
_FLAG_OR_METAVARIABLE = lazy_regex.pattern(
    r"--?[a-z][a-z-]*+|[<>|&]{1,2}|[A-Z_]++|[A-Z]{3,}=[a-z]++"
)
_SWITCH = lazy_regex.pattern(r"--?(?:no|ask|show|with|use|skip|prompt|reset|generate|require)-")
_DIRECTIVES = ("requirepass", "masterauth")  # of Redis, which take a value as a flag does
_TEST_RESULT = lazy_regex.pattern(r"(?i)-*pass: +(?:test|example|bench|fuzz|[\w-]++[/.][a-z])")
_OTHER_SETTINGS = lazy_regex.pattern(r"[A-Za-z][a-z_]{2,}+=\S*+ [A-Za-z][a-z_]{2,}+=")
_PASSPHRASE = lazy_regex.pattern(r"[a-z]+(?: [a-z]+){2,}")
_OPENS_SENTENCE = lazy_regex.pattern(r"[A-Za-z][a-z-]*+[,.]? [A-Za-z(]|[A-Z]++ [a-z]")


def find_assigned(text: str, name: Name) -> Span | None:
    """Return the secret that follows the name, as the value of a setting, flag or element."""
    if name.is_flag or name.text in _DIRECTIVES:
        gap = _FLAG_GAP.match(text, name.end)
        if gap and not _SWITCH.match(name.text):
            return _argument(text, name, gap)
    if separator := _SEPARATOR.match(text, name.end):
        return None if _TEST_RESULT.match(text, name.start) else _setting(text, name, separator)
    if encoded := _PERCENT_ENCODED.match(text, name.end):
        return encoded.span("value") if name.is_given(encoded["value"]) else None
    element = _ELEMENT.match(text, name.end) if text.endswith(("<", ":"), 0, name.start) else None
    if element and element["name"].endswith(name.text) and name.is_given(element["value"]):
        return element.span("value")
    return None


def _setting(text: str, name: Name, separator: re.Match[str]) -> Span | None:
    """Return the value after a separator such as `=` or `:`, if it is a secret."""
    start = separator.end()
    is_shell = separator[0] == "=" and name.is_variable
    if is_shell and takes_any_shell_value(name.text):
        name = name._replace(accepts=is_plausible)
    if block := _BLOCK.match(text, start):
        return _block_value(text, block, name)
    if heredoc := _HEREDOC.match(text, start):
        return heredoc.span("value") if name.is_given(heredoc["value"]) else None
    before = fields.line_before(text, name.start)
    if _is_no_assignment(text, before, separator, is_shell):
        return None
    before += separator["closing"] or ""
    if (quoted := fields.quoted_span(text, start)) and (
        separator["closing"] or _is_string(text, start, quoted, before, is_shell)
    ):
        if not separator["closing"] and fields.closes_string(text, start, before):
            return None
        return quoted if name.is_given(text[slice(*quoted)]) else None

    # Only a password may hold spaces. Any other secret is one word.
    has_line = name.takes_any_value and fields.starts_line(before.rstrip("*"))
    read = fields.line_value if has_line else fields.word_value
    value = read(text, start, before, start + MAX_JUDGED_CHARS)
    if not name.accepts(value) or _opens_with_stand_in(value):
        return None
    if not is_random(value):
        line = fields.rest_of_line(text, start)
        if is_shell and code.reads_a_setting(line):
            return None
        if not is_shell and _is_code_or_prose(value, line, before, name, separator):
            return None
    return start, start + len(read(text, start, before, len(text)))


def _is_no_assignment(text: str, before: str, separator: re.Match[str], is_shell: bool) -> bool:
    """Is it a comparison, a substitution, or the colon of a URL or of `a ? "password" : b`?"""
    if before.endswith(("://", "'s/", '"s/')):
        return True
    if separator[0].endswith("=") and text.startswith("=", separator.end()):
        return not (is_shell and fields.starts_line(before))
    return separator[0].endswith(" : ") and before.rstrip("\"'").endswith("? ")


def _is_string(text: str, start: int, quoted: Span, before: str, is_shell: bool) -> bool:
    """Is the value this string, and not a password that happens to begin with a quote?"""
    is_unclosed = text[quoted[1] : quoted[1] + 1] in ("", "\r", "\n")
    if is_unclosed or fields.is_whole_field(text, quoted, before):
        return True
    if is_shell:
        return False
    return not fields.starts_line(before) or code.is_expression(
        f"({fields.rest_of_line(text, start)})"
    )


def _opens_with_stand_in(value: str) -> bool:
    """Is it like `$SECRET ./run`? A marker is no stand-in if more of its password follows it."""
    first, _, rest = value.partition(" ")
    if MARKER.fullmatch(first):
        return len(rest) < 6 or is_sentence(rest)
    return not is_literal(first.rstrip(",;")) and (
        len(first) > 5 or first in ("None", "null", "nil", "true", "false")
    )


def _is_code_or_prose(
    value: str, line: str, before: str, name: Name, separator: re.Match[str]
) -> bool:
    """Is an unquoted value an expression, a variable, a type or the start of a sentence?"""
    if separator[0] == ":" and before.endswith(("'", '"')) and value.isalpha():
        return True  # a name with two parts, such as "secret:read"
    if marker := MARKER.match(value):  # earlier rules took the start of a password, or some code
        rest = value[marker.end() :]
        return not (is_jumble(rest) or _PASSPHRASE.fullmatch(f"word{rest}")) or code.is_continued(
            rest
        )
    if value.isdigit():
        return len(value) < 4
    if name.text.startswith(("self.", "this.")) or name.is_repeated_by(value):
        return True
    if code.is_expression(line) or code.is_expression(value) or code.is_minified(before, line):
        return True
    if _OTHER_SETTINGS.match(line) or _reads_as_sentence(value, line):
        return True
    is_spaced_equals = " =" in separator[0] or " :=" in separator[0]
    return code.is_reference(value, separator.string, separator.end(), is_spaced_equals)


def _reads_as_sentence(value: str, line: str) -> bool:
    words = re.split(r" +#| +\S+ ?=", line)[0]
    if not _OPENS_SENTENCE.match(words):
        return False
    if is_sentence(words):
        return True
    if code.names_a_secret(words):
        return not is_jumble(words)
    if " " in value:
        return (
            not _PASSPHRASE.fullmatch(value)
            and re.fullmatch(r"[A-Za-z][a-z ,.()'-]+", value) is not None
        )
    return value.isalpha() and not is_jumble(value)


def _argument(text: str, name: Name, gap: re.Match[str]) -> Span | None:
    """Return a flag's value if it is a secret.

    A word after a flag and a space may instead be another flag, or part of a help text.
    """
    is_spaced = gap[0].startswith(" ")
    if not is_spaced and takes_any_shell_value(name.text):
        name = name._replace(accepts=is_plausible)
    before = fields.line_before(text, gap.end())
    start, end = fields.argument_span(text, gap.end(), before, gap.end() + MAX_JUDGED_CHARS)
    value = text[start:end]
    if not name.is_given(value):
        return None
    if is_spaced and start == gap.end():
        if _FLAG_OR_METAVARIABLE.fullmatch(value):
            return None
        opening = " ".join(fields.rest_of_line(text, start).split()[:3])
        is_help = gap[0].startswith("  ") or is_sentence(opening) or code.is_code_word(value)
        if value.isalpha() and not is_jumble(value) and is_help:
            return None
    return fields.argument_span(text, gap.end(), before, len(text))


def _block_value(text: str, block: re.Match[str], name: Name) -> Span | None:
    """Return the lines of a YAML block, which are all indented as far as its first."""
    first = fields.rest_of_line(text, block.end())
    if not name.accepts(first) or is_sentence(first):
        return None
    width = len(block["indent"])
    lines = re.compile(rf"[^\r\n]*+(?:\r?\n[ \d\t→]{{{width}}}(?<=[ \t])[^\r\n]*+)*+")
    body = lines.match(text, block.end())
    return body.span() if body else None
