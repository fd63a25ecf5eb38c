"""Makes ids that are random or derived, so that two machines need not agree on them."""

import os

from pipeline.refs import ALPHABET


def new_id(prefix: str) -> str:
    """Return a random id, such as `mem_4hx0q7rbk2`."""
    return _format_id(prefix, os.urandom(10))


def derived_id(prefix: str, key: str) -> str:
    """Return the id for a key, which is the same on every machine."""
    from hashlib import sha256  # slow to import, and hooks make no such id

    return _format_id(prefix, sha256(key.encode()).digest()[:10])


def _format_id(prefix: str, data: bytes) -> str:
    return f"{prefix}_{''.join(ALPHABET[byte % 32] for byte in data)}"
