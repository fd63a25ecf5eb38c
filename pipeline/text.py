"""Hashes text, and makes it safe to store."""

from xxhash import xxh3_64_intdigest


def digest(text: str | bytes) -> int:
    """Return a hash that fits an SQLite integer.

    Keys and refs derive from it, so it must never change.
    """
    return xxh3_64_intdigest(text.encode() if isinstance(text, str) else text) >> 1


def storable(text: str) -> str:
    """Return the text as valid UTF-8, which a file's name or an argument need not be."""
    return text.encode(errors="replace").decode()
