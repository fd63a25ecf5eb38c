"""What code is like, in hashes from which it cannot be read back.

Stored anchors hold these, so a change to how they are made needs a new `CACHE_FORMAT` and shows
all anchored code as changed.
"""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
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
    signature: str  # the words of its parameters, in order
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
        _packed([crc32(word) & 0xFFFF for word in parameters]),
        _sketch(words),
        _sketch(map(b" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False))),
    )


def likeness(one: Fingerprint, other: Fingerprint) -> float:
    """The share of all their words and phrases that both have."""
    if one.digest == other.digest:
        return 1.0
    return sum(both / (ours + theirs - both) for both, ours, theirs in _counts(one, other)) / 2


def overlap(one: Fingerprint, other: Fingerprint) -> float:
    """The share of the smaller that is in the other: 1 if code was only added, or only removed."""
    return sum(both / min(ours, theirs) for both, ours, theirs in _counts(one, other)) / 2


def overlap_beyond_parameters(one: Fingerprint, other: Fingerprint) -> float:
    """As `overlap`, of the words in neither's parameters. 1 if too few are left to tell."""
    (ours, _, our_limit), (theirs, _, their_limit) = _unpacked(one.words), _unpacked(other.words)
    parameters = _unpacked(one.signature)[0] | _unpacked(other.signature)[0]
    ours, theirs = ours - parameters, theirs - parameters
    fewer, more = sorted((len(ours), len(theirs)))
    is_sampled = min(our_limit, their_limit) < 0xFFFF  # so long that its parameters hardly count
    return 1.0 if is_sampled or fewer < 1 or more < 2 else len(ours & theirs) / fewer


def word_hash(word: str) -> int:
    return crc32(word.removeprefix("#").encode()) & 0xFFFF


def words_of(fingerprint: Fingerprint) -> frozenset[int]:
    return _unpacked(fingerprint.words)[0]


def mentions(fingerprint: Fingerprint, word: int) -> bool | None:
    """None if its sketch cannot tell."""
    hashes, _, limit = _unpacked(fingerprint.words)
    return word in hashes if word <= limit else None


def _sketch(features: Iterable[bytes]) -> str:
    """The smallest hashes, which are a fair sample of them all."""
    return _packed(sorted({hashed & 0xFFFF for hashed in map(crc32, features)}))


def _packed(hashes: list[int]) -> str:
    return struct.pack(f">{min(len(hashes), SKETCH_HASHES)}H", *hashes[:SKETCH_HASHES]).hex()


@lru_cache(20_000)
def _unpacked(sketch: str) -> tuple[frozenset[int], tuple[int, ...], int]:
    """The hashes as a set and in order, and the value up to which none is left out."""
    hashes = struct.unpack(f">{len(sketch) // 4}H", bytes.fromhex(sketch))
    return frozenset(hashes), hashes, hashes[-1] if len(hashes) == SKETCH_HASHES else 0xFFFF


def _counts(one: Fingerprint, other: Fingerprint) -> Iterator[tuple[int, int, int]]:
    """For each sketch that they share any of: how many hashes both have, and each."""
    for pair in ((one.words, other.words), (one.phrases, other.phrases)):
        (our_set, ours, our_limit), (their_set, theirs, their_limit) = map(_unpacked, pair)
        if both := len(our_set & their_set):
            limit = min(our_limit, their_limit)
            yield both, bisect_right(ours, limit), bisect_right(theirs, limit)
