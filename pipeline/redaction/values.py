"""What a value looks like, from a stand-in for a secret up to a generated one."""

import re

_PLACEHOLDER = re.compile(
    r"""(?x)
      \$[{(] | \{\{ | \#\{ | \{[^\s{}]*(?:\}|$) | %\(     # interpolation
    | (?: \$[A-Z_][A-Z0-9_]* | \$[a-z_][A-Za-z_:]* | \$\d | %\w+% | (?:%[sr]\W?)+ ) $
    | <[^<>]*>$ | <[A-Za-z_-]+$ | \[[A-Za-z _-]+\]$ | \[REDACTED:
    | (?:[A-Z0-9]+_)* (?:KEY|TOKEN|SECRET|PASSWORD|PASS|PWD) $
    | (?i: [\w-]{0,16}? (?:x{4,}|\*{3,}|\.{3}|…) | x+ | \W+ ) $
    | (?i: (?:[a-z]+[_-]){0,3} your[ _-] | [a-z _-]*[ _-]here$ )
    | (?i: none | null | nil | undefined | true | false | yes | no | todo | example | dummy
         | redacted | placeholder | change[_-]?me | replace[_-]?me | pass(?:word)? ) $
    """
)
_LOCATION = re.compile(r"(?:~|\.{1,2})?/[a-z_.][a-z0-9_.-]*(?:/|$)|[a-z]+://|[A-Z]:\\")
_SEPARATED_WORD = r"(?:(?:[A-Z]?[a-z]++(?:[A-Z][a-z]++)*+|[A-Z]++)\d{0,3}+|\d{1,4}+)"
_SEPARATED_WORDS = re.compile(rf"(?:[_./:-]*+{_SEPARATED_WORD}(?=[_./:-]|$)){{2,}}+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_TOKEN_ALPHABET = re.compile(r"[\w+/.:|%~-]+=*", re.ASCII)
_SYMBOLIC = re.compile(r"(?=.+[!@#%^&*+])[^\s{}]{10,}")
_DIGIT = re.compile(r"\d")


def words_in(name: str) -> list[str]:
    """Split a name in snake, kebab or camel case."""
    return _WORD.findall(name)


def is_literal(value: str) -> bool:
    """Is it a value at all, and not `${SECRET}`, `<password>`, `your-key-here` or the like?"""
    return not _PLACEHOLDER.match(value) or is_scrambled(value)


def is_location(value: str) -> bool:
    """Is it a path or URL, which says where a secret is kept?"""
    return _LOCATION.match(value) is not None and not is_random(value)


def is_credential(value: str) -> bool:
    """Is it a literal, and not the next word of a sentence such as "Bearer tokens expire"?"""
    return is_literal(value) and not re.fullmatch(r"[A-Z]?[a-z]{1,14}|[a-z_]*token|.{,5}", value)


def is_opaque(value: str) -> bool:
    """Could it have been generated? Hex and UUIDs could; `bert-base-2` could not."""
    if len(value) < 8 or not _is_single_token(value):
        return False
    return is_literal(value) and (_DIGIT.search(value) is not None or is_random(value))


def is_random(value: str) -> bool:
    """Is it a long jumble of both cases? Hashes, UUIDs and camel-case names are not."""
    return len(value) >= 20 and ":" not in value and _is_single_token(value) and _is_jumble(value)


def is_scrambled(value: str) -> bool:
    """Is it a password manager's work, whose symbols may read as code by chance?"""
    return _SYMBOLIC.fullmatch(value) is not None and _is_jumble(value)


def _is_jumble(value: str) -> bool:
    # Random text changes case every two or three characters; names have longer words.
    words = words_in(value)
    both_cases = value not in (value.lower(), value.upper())
    return both_cases and sum(map(len, words)) < 3.6 * len(words)


def _is_single_token(value: str) -> bool:
    return _TOKEN_ALPHABET.fullmatch(value) is not None and not _SEPARATED_WORDS.fullmatch(value)
