"""Ids are random or derived, so that two machines can make them without asking each other."""

import os

from pipeline.refs import ALPHABET


def new_id(prefix: str) -> str:
    """As in `mem_4hx0q7rbk2`."""
    return _spelled(prefix, os.urandom(10))


def derived_id(prefix: str, key: str) -> str:
    """The same wherever it is made from that key."""
    from hashlib import sha256  # slow to import, and hooks make no such id

    return _spelled(prefix, sha256(key.encode()).digest()[:10])


def _spelled(prefix: str, data: bytes) -> str:
    return f"{prefix}_{''.join(ALPHABET[byte % 32] for byte in data)}"
