"""Secrets known only by the name they are given, as in `DB_PASSWORD=hunter2`.

The less a name promises, the more its value must look like a secret: any literal will do for
`password`, but `token` needs an opaque one and `key` a random one.
"""

import re
from collections.abc import Callable

from pipeline.redaction.values import (
    is_literal,
    is_location,
    is_opaque,
    is_random,
    is_scrambled,
    words_in,
)

_RARE_WORDS = ("passw", "passphrase", "passcode", "secret", "token", "credential", "pwd")
_COMMON_WORDS = ("key", "pass", "auth", "_pw", "authorization")
_NAME_ENDINGS = ("=", ":", " =", " :", "  ", "\t", '"', "'", "\\", ">")
TRIGGERS = (
    *_RARE_WORDS,
    *(word + ending for word in _COMMON_WORDS for ending in _NAME_ENDINGS),
    *("_key ", "_key_", "_key1", "_key2", "-key", "apikey", "api key", "_pass_", "-pass "),
)

# Names, as lower-case words joined by underscores.
_VARIANT = r"(?:_(?:\d+|v_\d+|base|value|data|old|new|dev|test|staging|prod|production|live))*$"
_SECRET_NAME = re.compile(
    rf"""(?x)
    (?: password | passwd | passphrase | passcode | secret | (?<![a-z])pwd | _pw
      | (?:db|database|mysql|pg|redis|smtp|mail|ftp|ssh|admin|root|user|auth|proxy)_?pass
      | (?:api|secret|access|private|auth|account|encryption|signing|master|license)_?key
      | (?:api|access|auth|refresh|bearer|session|secret|private|bot)_?token
    ){_VARIANT}"""
)
_SECRET_VARIABLE = re.compile(rf"(?:pass|token){_VARIANT}")
_LIKELY_NAME = re.compile(rf"(?:token|credentials?|auth|authorization){_VARIANT}")
_PASS_NAME = re.compile(rf"(?:^|_)pass{_VARIANT}")
_LIKELY_VARIABLE = re.compile(r"_key$|(?:password|secret|token|api_key)_")
_HARMLESS_NAME = re.compile(
    r"public|publishable|tokeniz|(?:pub|cache|idempotency)_?key"
    r"|_(?:id|name|path|file|dir|url|uri|type|sha_\d+|fingerprint)$"
)
_MAX_NAME_CHARS = 64
# Matched against reversed text, so `n\` is an escape and `m0[` a colour code.
_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\|m[\d;]*\[)[\w.-])*", re.ASCII)

# From the trigger to the first character of the value.
_ASSIGNMENT = re.compile(
    r"""(?x)
    (?P<name> (?i:api[ ](?=key))?+ [\w-]{1,48}+ )
    (?: (?:\\{0,7}["'] \]? | \*\* | `)? [ \t]{0,40}+
        (?: (?: :[ ]? (?:[\w&'.\[\]]|[ ]\|[ ]){1,40}+ [ ] )?    # a type annotation
            (?: := | => | \??=(?!=) )
          | (?<=["']) ={2,3}(?=[ ]["'])
          | (?<!:secret) : (?!:)                                # not part of an ARN or a path
            (?: \*\*(?=[ ]) | [ ][|>]-?\r?\n )?                 # Markdown bold, a YAML block
        ) [ \t]{0,40}+
      | "? ,? \s{1,40}+ "?value"? :[ ]                          # a name and value pair
      | > (?=[^<\s]{1,200}+</)                                  # an XML element
      | (?P<loose> ["'],[ ]?(?=["']) | [ ](?:is[ ])? )
    )
    (?: [bru]? (?P<quote> \\{0,7}(?:"{3}|'{3}|["'`]) ) | (?=\S) )
    """,
    re.ASCII,
)
# An unquoted value ends at a space, quote, escape, closing tag or CJK text.
_BARE_CHARACTER = r"""(?x:
      [^\x00-\x20"'`\\&;,<\u3000-\u9fff\uff00-\uffef]
    | [&;,] (?![\w .-]{1,32}= | [\s&"'] | \Z)                   # unless the next field follows
    | \\ (?![nrtu"'\\])
    | < (?!/)
)"""
_BARE_VALUE = re.compile(_BARE_CHARACTER + "*+")
_JUDGED_CHARS = 128
_CLOSERS = ")]}.:"

# A call, subscript or generic type; an attribute; a collection, pointer or symbol.
_EXPRESSION = re.compile(
    r"""(?x)
      [*&!@:(\[{-]*+ [A-Za-z_$][\w$]*+ (?: (?:\??\.|->|::) [A-Za-z_]\w*+ )*+ !? (?:[(\[<]|,\w)
    | [*&(]*+ [A-Za-z_$][A-Za-z_$]*+ \d? (?: (?:\??\.|->|::) [A-Za-z_]\w*+ )++ !? $
    | [(\[{] | [*&!:-]++ [A-Za-z_-]*+ $
    """
)
# The little code that `NAME=value` may be: a keyword argument that reads a setting.
_LOOKUP = re.compile(r"[a-z_.]{3,}[(\[]|(?:process\.env|os|self|settings|config|args)\.")
_IDENTIFIER = re.compile(
    r"[A-Za-z_]+|[a-z]+\d?(?:_[a-z]+\d{0,3})+|(?:password|token|key)\d|[\w.]*PrivateKey\w*|\d{1,3}"
)
# An identifier that is more likely a keyword, type, constant or variable than a password.
_CODE_WORD = re.compile(
    r"""(?x)
      \w{,5} | [A-Z_]+ | _\w+
    | (?i: string | boolean | number | object | unknown | optional | required | default | option
         | argument | parameter | instead | lambda | result | hashed | credential | passphrase
         | passwd | apikey | username | command | requires ) s?
    | [\w.]* (?: Password | Secret | Token | Key | Credential | _password | _secret | _token | _key
               | Str | Bytes | Type ) \w*
    """
)
_LETTERS_AND_DIGITS = re.compile(r"(?=.*[A-Za-z])(?=.*\d)(?!.*(?:==|\(\)))\S{6,}")
_FIELD_END = re.compile(r"""[ \t]*(?:$|[\r\n#&"'`]|\\n|;[\w"']|</)""")
_LABEL = re.compile(
    r"""(?x)
      (?=[A-Z]\D*$) (?=.*[ ]) (?i: .* \b(?:password|secret|token|key)\b )   # a prompt or message
    | [ )] | ,[ ] | \+[\w.]+\+$                                            # code between strings
    """
)


def find_value(text: str, at: int) -> tuple[int, int] | None:
    """The secret assigned to the name that has a trigger at `at`."""
    if not (assignment := _ASSIGNMENT.match(text, at)):
        return None
    name = _name_start(text, at) + assignment["name"]
    if assignment["loose"] and not _introduces_value(name, assignment):
        return None
    if not (accept := _test_for(name, assignment)):
        return None

    start = assignment.end()
    if assignment["quote"]:
        end = _closing_quote(text, start, assignment["quote"])
        value = text[start:end]
        if accept(value) and not is_location(value) and not _is_label(value, name):
            return start, end
        return None

    # Only the head is judged, so that a long run of rejected values is not read over and over.
    value = _bare_value(text, start, start + _JUDGED_CHARS)
    if accept(value) and not is_location(value) and not _is_code(value, name, assignment):
        return start, start + len(_bare_value(text, start, len(text)))
    return None


def _name_start(text: str, at: int) -> str:
    """The part of the name before its trigger, without an escape or colour code leading it."""
    backwards = _NAME_BACKWARDS.match(text[max(at - _MAX_NAME_CHARS, 0) : at][::-1])
    return backwards[0][::-1] if backwards else ""


def _introduces_value(name: str, assignment: re.Match[str]) -> bool:
    """A space or comma assigns in `--token x`, `setenv("API_KEY", "x")` and `password is x`."""
    return (
        name.startswith("--")
        or name.isupper()
        or name.lower().endswith(("password", "_key", " key"))
    )


def _test_for(name: str, assignment: re.Match[str]) -> Callable[[str], bool] | None:
    """The test that a value of this name must pass to count as a secret."""
    words = "_".join(words_in(name)).lower()
    variable = name.isupper()
    if _SECRET_NAME.search(words) or (
        _SECRET_VARIABLE.search(words) and _is_shell_setting(name, assignment)
    ):
        in_passing = assignment["loose"] and not name.startswith("--")
        return _is_unlike_prose if in_passing else _is_plausible
    if _HARMLESS_NAME.search(words):
        return None
    if _PASS_NAME.search(words) and name != "PASS":  # test runners print "PASS: test_2"
        return _is_unlike_prose
    if _LIKELY_NAME.search(words) or (variable and _LIKELY_VARIABLE.search(words)):
        return is_opaque
    return is_random


def _is_shell_setting(name: str, assignment: re.Match[str]) -> bool:
    """`NAME=value` and `--name=value`, where a bare word is a value and never a variable."""
    return (name.isupper() or name.startswith("--")) and assignment[0].endswith(
        assignment["name"] + "=" + (assignment["quote"] or "")
    )


def _is_plausible(value: str) -> bool:
    return len(value) >= 3 and is_literal(value)


def _is_unlike_prose(value: str) -> bool:
    return is_literal(value) and _LETTERS_AND_DIGITS.fullmatch(value) is not None


def _closing_quote(text: str, start: int, quote: str) -> int:
    """Where a quoted value ends: at its quote, escaped as deeply as it opened, or its line."""
    body = rf"(?:(?!{re.escape(quote)})(?:\\.|[^\r\n]))*+"
    match = re.compile(body).match(text, start)
    return match.end() if match else start


def _bare_value(text: str, start: int, limit: int) -> str:
    match = _BARE_VALUE.match(text, start, limit)
    value = match[0] if match else ""
    return value if value.endswith("...") else value.rstrip(_CLOSERS)


def _is_label(value: str, name: str) -> bool:
    """Is a quoted value about the secret, as a field name or a prompt is?"""
    if value.lower() == name.lower().rpartition(".")[2]:
        return True
    return _LABEL.match(value) is not None and not is_scrambled(value)


def _is_code(value: str, name: str, assignment: re.Match[str]) -> bool:
    """Is an unquoted value an expression, a variable, a type or a word in a sentence?"""
    if is_random(value) or is_scrambled(value):
        return False
    if _is_shell_setting(name, assignment):
        return _LOOKUP.match(value) is not None
    if _EXPRESSION.match(value):
        return True
    if not _IDENTIFIER.fullmatch(value):
        return False
    if _CODE_WORD.fullmatch(value) or _is_label(value, name) or name.startswith(("self.", "this.")):
        return True
    if name.startswith("--"):
        return False
    if "_" in value and " = " in assignment[0]:
        return True
    # `password: swordfish` is a setting if nothing follows; `password=entered,` is an argument.
    return not _FIELD_END.match(assignment.string, assignment.end() + len(value))
