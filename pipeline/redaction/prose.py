"""Secrets in sentences, such as "the password for staging is x" and "use x as the password"."""

import re

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import MAX_JUDGED_CHARS, Span
from pipeline.redaction.names import Name
from pipeline.redaction.values import is_mixed, is_opaque, is_random, is_sentence

_LOOK_BACK_CHARS = 120
_MIN_TOKEN_CHARS = 16

# From the name to its value: perhaps what it is for, then a verb or a colon. Or only a space.
_INTRODUCTION = lazy_regex.pattern(
    r"""(?x) [`*'"]{0,2}
    (?: (?P<topic> [ ]\([\w -]{1,30}\)
          | [ ] (?:for|of|on|to|in|at|from|I|we|you|that|has|should|will|must|[a-z]+ed)\b
            (?: [ ] [\w@'`"./:-]{1,40}? ){0,6}? )??
        (?P<verb> [ ] (?:is|was|be|are|to|as) (?:[ ](?:now|still|just|set[ ]to|changed[ ]to))? :?
          | (?<=')s | (?(topic) [ ]?[:=] | :(?=[ ]*+\r?\n) ) | [ ][-\u2013\u2014\u2192] )
        (?: [ ]*+ \r?\n \s{0,8}+ (?P<fence> ```\w*+ \r?\n [ ]*+ )? (?:-[ ])? | [ ]++ )
      | [ ]
    ) (?:\*\*)? (?=\S)"""
)
_AS_THE = lazy_regex.pattern(r"""[`"']? (?:as|is|for) (?:the|my|your|our|a) (?:[\w-]++ ){0,2}$""")
_LAST_WORD = lazy_regex.pattern(r"""(?<![^\s`"'])[^\s`"']++$""")
_PLAIN_WORD = lazy_regex.pattern(r"(?:[A-Z]?[a-z]{1,16}+[,.]?|[=-])[ \t\r\n]")
_NETRC = lazy_regex.pattern(r"\b(?:machine|login)[ \t]++\S++\s++(?:\d++[\t→]\s*+)?$")
_SEED_PHRASE = lazy_regex.pattern(r"(?:[a-z]{3,8} ){11,23}[a-z]{3,8}\b")

# These judge a password that is only words.
_OWNER = lazy_regex.pattern(r"(?i)\b(?:my|our|admin|root|wifi|sudo|db|database|new) $")
_WORDS = lazy_regex.pattern(r"[a-z]{3,}(?:[ .-][a-z]+)*|\d{4,}")
_UNLIKELY_WORDS = lazy_regex.pattern(r"[a-z]{16,}|[a-z]+(?:[.-][a-z]+){2,}|\d{4,}")
_ADJECTIVE = lazy_regex.pattern(
    r"""(?x) \w+ (?:ed|ing|ble|ous|ive|ly|al|ent|ant|ory|ary|less|ful|where|ten|ect|id)
    | wrong | blank | right | short | strong | weak | secure | unknown | unique | random | there
    | below | above | stale | gone | fine | same | long | safe | [a-z]{,4}"""
)
_ENDS_SENTENCE = lazy_regex.pattern(r"[.,!]?(?:[ \t]*+(?:\r?\n|\Z))|[.,] ")


def find_in_sentence(text: str, name: Name) -> Span | None:
    """Return the secret that a sentence gives for the name."""
    if text.endswith("/", 0, name.start):  # a file, such as /etc/passwd
        return None
    introduction = _INTRODUCTION.match(text, name.end)
    span = _value_after(text, name, introduction) if introduction else None
    return span or _value_before(text, name)


def _value_before(text: str, name: Name) -> Span | None:
    if not (name.takes_any_value and text.endswith(" ", 0, name.start)):
        return None
    link = _AS_THE.search(text, name.start - 48, name.start)
    word = link and _LAST_WORD.search(text, link.start() - _LOOK_BACK_CHARS, link.start())
    return word.span() if word and code.stands_out(word[0]) else None


def _value_after(text: str, name: Name, introduction: re.Match[str]) -> Span | None:
    start = introduction.end()
    verb = (introduction["verb"] or "").strip()
    if name.accepts is is_random and not verb.startswith(("is", "was")):
        return None
    if name.text.lower().endswith(("phrase", "mnemonic")):
        seed = _SEED_PHRASE.match(text, start)
        if seed and not is_sentence(seed[0]):
            return seed.span()
    if not verb and _PLAIN_WORD.match(text, start) and not _is_in_netrc(text, name):
        return None  # the usual case, which needs no more work
    if not (span := fields.quoted_span(text, start)):
        before = fields.line_before(text, name.start)
        word = fields.word_value(text, start, before, start + 4 * MAX_JUDGED_CHARS)
        span = start, start + len(word.rstrip("*"))
    value = text[slice(*span)]
    if not name.is_given(value):
        return None
    if code.stands_out(value):
        is_long = len(value) >= _MIN_TOKEN_CHARS and is_opaque(value)
        return span if is_long or name.takes_any_value or name.accepts is is_mixed else None
    return span if name.takes_any_value and _are_words_meant(span, name, introduction) else None


def _are_words_meant(span: Span, name: Name, introduction: re.Match[str]) -> bool:
    """Are these plain words the password, and not a remark such as "the password is wrong"?"""
    text = introduction.string
    verb = (introduction["verb"] or "").strip()
    value = text[slice(*span)]
    if not verb:
        return _is_in_netrc(text, name)
    before = _before(text, name)
    is_set = verb.endswith("to") and re.search(r"\b(?:set|changed?)\b", f"{before[-32:]} {verb}")
    if not (is_set or verb.startswith(("is", "was"))):
        return False
    if code.is_code_word(value) or code.names_a_secret(value):
        return False
    if is_sentence(value) or _ADJECTIVE.fullmatch(value):
        return False
    if span[0] > introduction.end() or introduction["fence"]:  # it is quoted
        return _WORDS.fullmatch(value) is not None
    if not _ENDS_SENTENCE.match(text, span[1]):
        return False
    return bool(_UNLIKELY_WORDS.fullmatch(value) or (value.isalpha() and _OWNER.search(before)))


def _is_in_netrc(text: str, name: Name) -> bool:
    return name.text == "password" and _NETRC.search(_before(text, name)) is not None


def _before(text: str, name: Name) -> str:
    return text[max(name.start - _LOOK_BACK_CHARS, 0) : name.start]
