"""Text as it is hashed and stored."""

from xxhash import xxh3_64_intdigest


def digest(text: str | bytes) -> int:
    """A hash that fits an SQLite integer. Keys and refs derive from it: it must never change."""
    return xxh3_64_intdigest(text.encode() if isinstance(text, str) else text) >> 1


def storable(text: str) -> str:
    """A file's name or an argument need not be UTF-8, but what we store must be."""
    return text.encode(errors="replace").decode()
