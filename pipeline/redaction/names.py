"""Recognises the names of secrets, and chooses the test that each name's value must pass.

The weaker a name's evidence, the more its value must look like a secret: any literal will do for
`password`, but `token` needs an opaque one and `key` a random one.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from pipeline import lazy_regex
from pipeline.redaction.fields import Span, quoted_span
from pipeline.redaction.values import (
    is_jumble,
    is_mixed,
    is_opaque,
    is_plausible,
    is_random,
    is_sentence,
    words_in,
)

ValueTest = Callable[[str], bool]

_RARE_WORDS = (
    "passw", "passphrase", "passcode", "secret", "token", "credential", "pwd", "mnemonic",
    "seed phrase", "seed_phrase", "seedphrase", "recovery phrase", "psk",
)  # fmt: skip
_COMMON_WORDS = ("key", "pass", "auth", "authorization", "pw", "_pat", "_pin", "_salt", "creds")
_NAME_ENDINGS = ("=", ":", " =", " :", "  ", "\t", '"', "'", "\\", ">", "<", " |", "**", " is ")
TRIGGERS = (
    *_RARE_WORDS,
    *(word + ending for word in _COMMON_WORDS for ending in _NAME_ENDINGS),
    "_key ", "_key_", "key1", "key2", "-key", "apikey", "api key", "access key", "license key",
    "_pass_", "_pass ", "-pass ", "requirepass", "storepass", "keypass", "masterauth",
    " pw ", "rootpw", "bindpw",
)  # fmt: skip

# These match names as lower-case words joined by underscores.
_VARIANT = r"""(?: _ (?: \d+ | v_\d+ | base | value | data | string | text | plain | raw | hex
    | b_64 | base_64 | old | new | dev | test | staging | prod | production | live | local
    | confirm | confirmation ) )* $"""
_PASSWORD_NAME = lazy_regex.pattern(
    rf"""(?x)
    (?: passwor[dt] | passwd | pass_?phrase | passcode | secret | (?<![a-z])(?:pwd|psk)
      | (?:_|root|bind)pw
      | (?:seed|recovery|wallet)_(?:phrase|mnemonic)
      | (?: db | database | mysql | pg | redis | smtp | mail | ftp | ssh | admin | root | user
          | auth | proxy | require | store | key | default | wifi | ldap ) _?pass
      | masterauth
      | (?: api | secret | access | private | auth | account | encryption | signing | master
          | license | preshared ) _?key
      | (?:api|access|auth|refresh|bearer|session|secret|private|bot)_?token
    ){_VARIANT}"""
)
_PASSWORD_VARIABLE = lazy_regex.pattern(rf"(?x) (?:_pass|^mnemonic|_mnemonic|_pin) {_VARIANT}")
_TOKEN_VARIABLE = lazy_regex.pattern(rf"(?x) (?:^pass|token) {_VARIANT}")
_SHORTENED_NAME = lazy_regex.pattern(
    rf"(?x) (?:^|_) (?:pass|pw|creds|passwords|secrets) {_VARIANT}"
)
_TOKEN_NAME = lazy_regex.pattern(rf"(?x) (?:token|credentials?|auth|authorization|_pat) {_VARIANT}")
_LIKELY_VARIABLE = lazy_regex.pattern(r"_(?:key|salt)$|(?:password|secret|token|api_key)_")
_HARMLESS_NAME = lazy_regex.pattern(
    r"public|publishable|tokeniz|(?:pub|cache|idempotency)_?key|(?:page|next|continuation)_token"
    r"|_(?:id|name|path|file|dir|url|uri|type|arn|ref|sha_\d+|fingerprint)$"
)
_LABEL = lazy_regex.pattern(
    r"""(?x)
      (?=[^\d!@\#$^&*]*$) (?=.*[ :]) (?i: .* \b(?:passwords?|passphrase|secret|token|key)\b ) .*
    | (?i: (?:the[ ]|your[ ])? passwords?[ ](?:must|should|cannot|needs)[ ] ) .*
    | [ ]*+ [A-Z][a-z]++ (?:[ ][a-z]++)*+ : [ ]*+                                # a prompt
    | (?:str|string|bytes|text|number|boolean) \?? | required | optional | (?:en|dis)abled
    """
)
_MAX_NAME_CHARS = 64
# Matched against reversed text, so `n\` is an escape and `m0[` a colour code.
_HEAD_BACKWARDS = lazy_regex.pattern(r"(?:(?![nrt]\\|m[\d;]*\[)[\w.-])*", re.A)
_TAIL = lazy_regex.pattern(
    r"(?i:(?:api|access|license|seed|recovery) (?=key|phrase))?+[\w-]{1,48}+(?!/)", re.A
)


class Name(NamedTuple):
    """A name in a text, with the test that its value must pass to count as a secret."""

    text: str
    start: int
    end: int
    accepts: ValueTest

    @property
    def takes_any_value(self) -> bool:
        return self.accepts is is_plausible

    @property
    def is_flag(self) -> bool:
        return self.text.startswith("-") and not self.text.isupper()

    @property
    def is_variable(self) -> bool:
        """Is it written as environment variables are?"""
        return self.text.isupper()

    def is_given(self, value: str) -> bool:
        """Is a quoted value the secret itself, and not a field's name or a prompt for it?"""
        if not self.accepts(value) or self.is_repeated_by(value):
            return False
        return not _LABEL.fullmatch(value) or (is_jumble(value) and not is_sentence(value))

    def given_string(self, text: str, at: int) -> Span | None:
        """Return the inside of the string that opens at `at`, if it is the secret."""
        span = quoted_span(text, at)
        return span if span and self.is_given(text[slice(*span)]) else None

    def is_repeated_by(self, value: str) -> bool:
        """Is the value only this name again, or its end, as in `DB_PASSWORD = "db-password"`?"""
        name, value = (re.sub(r"[_ -]", "", each).lower() for each in (self.text, value))
        return len(value) >= 6 and name.endswith(value)


def name_at(text: str, at: int) -> Name | None:
    """Return the name around the trigger at `at`, if it may be a secret's."""
    if text[at] == " ":
        at += 1
    if not (tail := _TAIL.match(text, at)):
        return None
    start = at
    if not text.endswith((" ", "(", "\n"), 0, at):
        head = _HEAD_BACKWARDS.match(text[max(at - _MAX_NAME_CHARS, 0) : at][::-1])
        start -= head.end() if head else 0
    name = text[start : tail.end()]
    accepts = value_test(name)
    return Name(name, start, tail.end(), accepts) if accepts else None


@lru_cache(maxsize=4096)
def value_test(name: str) -> ValueTest | None:
    """Return the test that a value of this name must pass, or None if no value is a secret."""
    words = "_".join(words_in(name)).lower()
    if _PASSWORD_NAME.search(words) or (name.isupper() and _PASSWORD_VARIABLE.search(words)):
        return is_plausible
    if _HARMLESS_NAME.search(words):
        return None
    if _SHORTENED_NAME.search(words):
        return is_mixed
    if _TOKEN_NAME.search(words) or (name.isupper() and _LIKELY_VARIABLE.search(words)):
        return is_opaque
    return is_random


@lru_cache(maxsize=256)
def takes_any_shell_value(name: str) -> bool:
    """Is any word a secret in `NAME=word` or `--name=word`, where it cannot be a variable?"""
    words = "_".join(words_in(name)).lower()
    return _TOKEN_VARIABLE.search(words) is not None
