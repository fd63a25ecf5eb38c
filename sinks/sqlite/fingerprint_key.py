"""The key of the hashes by which redacted values are recognised.

It is in a file of its own, which no backup or export holds. A copy of the store is therefore no
help in guessing a weak password.
"""

import fcntl
import os
from hashlib import blake2b
from pathlib import Path

from sinks.sqlite.database import owner_only

KEY_FILE = "redaction.key"
KEY_BYTES = 32


def fingerprint_key(store: Path) -> bytes:
    """Return the key that is kept beside the store, making one if there is none."""
    with open(store.resolve().with_name(KEY_FILE), "a+b", opener=owner_only) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # or two processes might each make one
        file.seek(0)
        key = file.read(KEY_BYTES)
        if not key:
            key = os.urandom(KEY_BYTES)
            file.write(key)
    return key


def key_id(key: bytes) -> int:
    """Return a number that tells a key from others, and does not reveal it."""
    return int.from_bytes(blake2b(key, digest_size=6).digest())
