"""Finds a redacted value again where nothing names it, without keeping the value.

A value is remembered as a fingerprint: its length, a keyed hash, and the shape of its first
characters, which says only what class each is in: capital, small letter, digit, space or symbol.
One scan finds the places that have a known shape, and only those are hashed.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from pipeline import lazy_regex
from pipeline.literals import literal_finder
from pipeline.redaction import code
from pipeline.redaction.markers import Finding, replace
from pipeline.redaction.private_spans import TAG
from pipeline.redaction.values import MARKER, is_jumble, is_literal, is_technical_term

SHAPE_CHARS = 12
MAX_VALUE_CHARS = 1024
_HASH_BYTES = 6
_MIN_CHARS_INSIDE_WORD = 10  # a shorter value counts only where it stands alone

_CLASSES = {
    "A": string.ascii_uppercase,
    "a": string.ascii_lowercase,
    "0": string.digits,
    " ": string.whitespace,
    "_": "_.,()",
}
_SHAPES = bytes(
    ord(next((shape for shape, members in _CLASSES.items() if chr(byte) in members), "#"))
    for byte in range(256)
)
_STARTS_WORD = lazy_regex.pattern(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=-p)|(?![A-Za-z0-9])")
_ENDS_WORD = lazy_regex.pattern(r"(?![A-Za-z0-9])|(?<![A-Za-z0-9])")
_ONLY_WORDS = lazy_regex.pattern(r"[A-Za-z _./:-]+")
_SENTENCE_BREAK = lazy_regex.pattern(r"[\r\n]+|(?<=\w)[.!?;,](?: |$)")


class Fingerprint(NamedTuple):
    """What is kept of a redacted value in order to recognise it."""

    shape: str
    length: int
    digest: int


def fingerprint(value: str, key: bytes) -> Fingerprint:
    """Return a value's fingerprint. Without the key, it cannot be used to test a guess."""
    digest = _digest(value, _hasher(key))
    return Fingerprint(_shape(value[:SHAPE_CHARS]).decode(), len(value), digest)


def values_to_remember(removed: str, kind: str) -> set[str]:
    """Return the parts of a removed text that should also go wherever they are repeated."""
    parts = {removed}
    numbers = set()
    if kind == "private":
        removed = TAG.sub("\n", removed).strip()
        parts = {removed, *removed.splitlines(), *_SENTENCE_BREAK.split(removed)}
        words = (word.strip(string.punctuation) for word in removed.split())
        numbers = {word for word in words if len(word) >= 5 and re.search(r"\d{3}|@", word)}
    elif "\n" in removed:
        parts = set(removed.splitlines())
    elif not (first := removed.partition(" ")[0]).isalpha():
        parts.add(first)  # the rest of its line may have been taken along with a password
    values = {part.strip()[:MAX_VALUE_CHARS] for part in parts if not MARKER.search(part)}
    return {value for value in values if _is_distinctive(value, kind)} | numbers


def _is_distinctive(value: str, kind: str) -> bool:
    """Could it hardly appear but as this secret? A password such as "postgres" could."""
    if len(value) < 6 or not is_literal(value) or is_technical_term(value):
        return False
    if value.isdigit():
        return len(value) >= 8 and value not in "01234567890" and len(set(value)) > 2
    if not _ONLY_WORDS.fullmatch(value):
        return True
    if kind == "private":
        return len(value) >= 10
    if value.isalpha() and len(value) >= 8 and is_jumble(value):
        return True
    return len(value) >= 15 and not (code.names_a_secret(value) and not value.isalpha())


class Repeats:
    """Removes the values that have these fingerprints from any text."""

    def __init__(self, fingerprints: Iterable[Fingerprint], key: bytes) -> None:
        self._hasher = _hasher(key)
        self._digests: set[int] = set()
        lengths = defaultdict(set)
        for each in fingerprints:
            self._digests.add(each.digest)
            lengths[each.shape.encode()].add(each.length)
        self._lengths = list(lengths.values())
        self._find_shapes = literal_finder(list(lengths))

    def redact(self, text: str) -> str:
        """Replace the known values. A text that has none is returned as the same object."""
        findings = list(self._find(text)) if self._digests else []
        return replace(text, findings) if findings else text

    def _find(self, text: str) -> Iterator[Finding]:
        for shape, start, _ in self._find_shapes(_shape(text)):
            for length in self._lengths[shape]:
                end = start + length
                if length < _MIN_CHARS_INSIDE_WORD and not _stands_alone(text, start, end):
                    continue
                if _digest(text[start:end], self._hasher) in self._digests:
                    yield Finding(start, 0, min(end, len(text)), "secret")


def _stands_alone(text: str, start: int, end: int) -> bool:
    return bool(_STARTS_WORD.match(text, start) and _ENDS_WORD.match(text, end))


def _shape(text: str) -> bytes:
    """Return the class of each character as one byte, so that offsets match those of the text."""
    return text.encode("ascii", "replace").translate(_SHAPES)


def _hasher(key: bytes) -> blake2b:
    return blake2b(digest_size=_HASH_BYTES, key=key)


def _digest(value: str, hasher: blake2b) -> int:
    hashed = hasher.copy()  # much quicker than a new one
    hashed.update(value.encode("utf-8", "replace"))
    return int.from_bytes(hashed.digest())
