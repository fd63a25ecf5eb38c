"""What code is like, in hashes from which it cannot be read back.

Stored anchors hold these, so a change to how they are made needs a new `CACHE_FORMAT` and shows
all anchored code as changed.
"""

import re
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from xxhash import xxh3_64_hexdigest

SKETCH_HASHES = 64

WORD = re.compile(rb"[\w$\x80-\xff]+")
# Quotes, commas and semicolons are what formatters change.
_TOKEN = re.compile(WORD.pattern + rb"""|[^\s'"`,;]""")
_KEYWORDS = b"""
    None True False and as async await bool boolean break case catch class cls const continue def
    default elif else err error except export extends false final finally fn for from func function
    if impl import in int is let match mut new nil not null number or Override pass private
    protected pub public raise return self Self static str string String struct super this throw
    throws true try type undefined var void while with yield"""
_PLAIN_WORDS = frozenset(_KEYWORDS.split())


class Fingerprint(NamedTuple):
    """Each part is hexadecimal. The symbol's own name, its layout and its comments are in none."""

    digest: str  # of all its tokens
    signature: str  # of its parameters
    words: str  # a sketch of the names and literals in it
    phrases: str  # a sketch of its runs of three tokens

    @property
    def size(self) -> int:
        """How many distinct words it has, up to `SKETCH_HASHES`."""
        return len(self.words) // 4


def fingerprint(
    code: bytes, name: bytes = b"", signature: bytes = b"", nesting: Iterable[int] = ()
) -> Fingerprint:
    """`nesting` tells apart what only indentation does."""
    tokens = [b"#" if token == name else token for token in _TOKEN.findall(code)]
    words = set(WORD.findall(code)) - _PLAIN_WORDS - {name}
    parameters = [word for word in WORD.findall(signature) if word not in (b"self", b"cls")]
    return Fingerprint(
        xxh3_64_hexdigest(b" ".join(tokens) + str(list(nesting)).encode()),
        xxh3_64_hexdigest(b" ".join(parameters))[:8] if parameters else "",
        _sketch(words),
        _sketch(map(b" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False))),
    )


def likeness(one: Fingerprint, other: Fingerprint) -> float:
    """From 0, for nothing in common, to 1."""
    if one.digest == other.digest:
        return 1.0
    return (_jaccard(one.words, other.words) + _jaccard(one.phrases, other.phrases)) / 2


def _sketch(features: Iterable[bytes]) -> str:
    """The smallest hashes, which are a fair sample of them all."""
    smallest = sorted({hashed & 0xFFFF for hashed in map(crc32, features)})[:SKETCH_HASHES]
    return struct.pack(f">{len(smallest)}H", *smallest).hex()


@lru_cache(20_000)
def _unpacked(sketch: str) -> tuple[frozenset[int], int]:
    """The hashes, and the value up to which none is left out."""
    hashes = struct.unpack(f">{len(sketch) // 4}H", bytes.fromhex(sketch))
    return frozenset(hashes), hashes[-1] if len(hashes) == SKETCH_HASHES else 0xFFFF


def _jaccard(one: str, other: str) -> float:
    (ours, our_limit), (theirs, their_limit) = _unpacked(one), _unpacked(other)
    if not (shared := len(ours & theirs)):
        return 0.0
    limit = min(our_limit, their_limit)
    return shared / sum(map(limit.__ge__, ours | theirs))
