"""The password in a URL, which people paste without escaping it."""

import re
from collections.abc import Sequence

from pipeline import lazy_regex
from pipeline.redaction.fields import Span
from pipeline.redaction.values import is_literal, is_sentence

_USER = lazy_regex.pattern(
    r"""://[^\s:/?#"'<>\[]{0,256}+:(?P<rest>(?:(?!://[a-z]{2})[^\r\n]){1,1000}+)"""
)
# `host:8080/a@b` is a port and a path.
_PORT = lazy_regex.pattern(
    r"""(?x) (?: \d{2,5} | \$[A-Za-z_]{3,} | \$?\{\w*\} | %[ds] | port | PORT )
    (?: [/?\#] [\w./?=&%~+:,{}$-]*+ (?:@|$|[\s"'`\\)])
      | ["'`\\),;\]]*+ (?:\s|$|\\n) | ["'],["'] )"""
)
_HOST = r"(?:[\w.-]++|\[[0-9a-f:]++\]|\$?\{[\w.]*+\}|\$\w++|%s|(?=/))"
_REST_OF_URL = lazy_regex.pattern(
    rf"""(?x) @ {_HOST} (?::[\w${{}}]++)? (?:,[\w.:-]++)*+
    (?:/(?:/@|[\w./%~+:${{}}-])*+|/@[\w./-]*+)*+
    (?: [?;] [a-zA-Z_]{{2,}}+ = \S*+ | [^\s@]*+ ) (?!\S)"""
)
_WORDS = lazy_regex.pattern(r"[a-z]{6}|[a-z]{3} [a-z]{3}|\.(?:com|org|net|io)\b")


def find_url_password(text: str, at: int) -> Sequence[Span]:
    """Return the password of the URL whose `://` is at `at`."""
    if not (user := _USER.match(text, at)) or "@" not in user["rest"] or _PORT.match(user["rest"]):
        return ()
    rest = re.split(r"""["'], ?["'][a-z_]{2,}["']:""", user["rest"], maxsplit=1)[0]
    end = _REST_OF_URL.search(rest)
    if not end or rest.startswith("@sha256:", end.start()):
        return ()
    # A password with both an @ and a space would seem to end early.
    for later in _REST_OF_URL.finditer(rest, end.end()):
        if _is_noise(rest[end.start() : later.start()]):
            end = later
    password = rest[: end.start()]
    if not password or not is_literal(password) or (" " in password and not _is_noise(password)):
        return ()
    return [(user.start("rest"), user.start("rest") + len(password))]


def _is_noise(text: str) -> bool:
    """Is it short and free of words, so more likely a password than the text between two URLs?"""
    return len(text) <= 64 and not _WORDS.search(text) and not is_sentence(text)
