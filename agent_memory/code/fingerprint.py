"""Fingerprints: hashes by which two pieces of code are compared, but cannot be read back.

Stored anchors hold fingerprints, so a change to how they are made needs a new `CACHE_FORMAT` and
shows all anchored code as changed.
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
    """Four hexadecimal hashes of some code. They ignore its own name, layout and comments."""

    digest: str  # of all its tokens
    signature: str  # the words of its parameters, in order
    words: str  # a sketch of the names and literals in it
    phrases: str  # a sketch of its runs of three tokens

    @property
    def size(self) -> int:
        """The number of distinct words in the code, up to `SKETCH_HASHES`."""
        return len(self.words) // 4


class _Sketch(NamedTuple):
    """An unpacked sketch, which is a sample of the hashes of some code's features."""

    hashes: frozenset[int]
    in_order: tuple[int, ...]
    limit: int  # no hash up to this value is left out of the sample


def fingerprint(
    code: bytes, name: bytes = b"", signature: bytes = b"", nesting: Iterable[int] = ()
) -> Fingerprint:
    """Return the fingerprint of some code.

    `nesting` is the size of each block, which tells apart code that differs only by indentation.
    """
    tokens = [b"#" if token == name else token for token in _TOKEN.findall(code)]
    words = set(WORD.findall(code)) - _PLAIN_WORDS - {name}
    parameters = [word for word in WORD.findall(signature) if word not in (b"self", b"cls")]
    return Fingerprint(
        xxh3_64_hexdigest(b" ".join(tokens) + str(list(nesting)).encode()),
        _pack([crc32(word) & 0xFFFF for word in parameters]),
        _make_sketch(words),
        _make_sketch(map(b" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False))),
    )


def jaccard(one: Fingerprint, other: Fingerprint) -> float:
    """Return the share of all their words and phrases that both fingerprints have."""
    if one.digest == other.digest:
        return 1.0
    return (
        sum(both / (ours + theirs - both) for both, ours, theirs in _shared_counts(one, other)) / 2
    )


def overlap(one: Fingerprint, other: Fingerprint) -> float:
    """Return the share of the smaller code that is in the larger: 1 if some was only added."""
    return sum(both / min(ours, theirs) for both, ours, theirs in _shared_counts(one, other)) / 2


def overlap_beyond_parameters(one: Fingerprint, other: Fingerprint) -> float:
    """Return the overlap of the words that are in neither's parameters, or 1 if too few remain."""
    our_words, their_words = _unpack(one.words), _unpack(other.words)
    if min(our_words.limit, their_words.limit) < 0xFFFF:
        return 1.0  # so long that it was sampled, and its parameters hardly count
    parameters = _unpack(one.signature).hashes | _unpack(other.signature).hashes
    ours, theirs = our_words.hashes - parameters, their_words.hashes - parameters
    fewer, more = sorted((len(ours), len(theirs)))
    return 1.0 if fewer < 1 or more < 2 else len(ours & theirs) / fewer


def word_hash(word: str) -> int:
    """Return the hash under which a word appears in a sketch."""
    return crc32(word.removeprefix("#").encode()) & 0xFFFF


def words_of(fingerprint: Fingerprint) -> frozenset[int]:
    """Return the hashes of the words that a fingerprint has sampled."""
    return _unpack(fingerprint.words).hashes


def mentions(fingerprint: Fingerprint, word: int) -> bool | None:
    """Return whether the code has the word with this hash, or None if its sample cannot tell."""
    sketch = _unpack(fingerprint.words)
    return word in sketch.hashes if word <= sketch.limit else None


def _make_sketch(features: Iterable[bytes]) -> str:
    """Pack the smallest hashes of the features, which are a fair sample of them all."""
    return _pack(sorted({hashed & 0xFFFF for hashed in map(crc32, features)}))


def _pack(hashes: list[int]) -> str:
    return struct.pack(f">{min(len(hashes), SKETCH_HASHES)}H", *hashes[:SKETCH_HASHES]).hex()


@lru_cache(20_000)
def _unpack(packed: str) -> _Sketch:
    hashes = struct.unpack(f">{len(packed) // 4}H", bytes.fromhex(packed))
    limit = hashes[-1] if len(hashes) == SKETCH_HASHES else 0xFFFF
    return _Sketch(frozenset(hashes), hashes, limit)


def _shared_counts(one: Fingerprint, other: Fingerprint) -> Iterator[tuple[int, int, int]]:
    """Yield how many hashes both have, and each has, for their words and then their phrases.

    A pair of sketches that shares nothing is left out.
    """
    for pair in ((one.words, other.words), (one.phrases, other.phrases)):
        ours, theirs = map(_unpack, pair)
        if both := len(ours.hashes & theirs.hashes):
            limit = min(ours.limit, theirs.limit)
            yield both, bisect_right(ours.in_order, limit), bisect_right(theirs.in_order, limit)
