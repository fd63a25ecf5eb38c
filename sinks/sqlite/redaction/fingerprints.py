"""Reads the fingerprints by which redacted values are recognised, and the key that hashes them.

The key is in a file of its own, which no backup or export holds. A copy of the store is therefore
no help in guessing a weak password. Fingerprints are written by repeats.py, which is slower to
load.
"""

import fcntl
import os
import sqlite3
from hashlib import blake2b
from pathlib import Path

from pipeline.redaction.repeats import Fingerprint
from sinks.sqlite.database import owner_only

SELECT_SECRETS = "SELECT name, shape, length, hash FROM secrets JOIN sessions ON id = session"


def stored_fingerprints(db: sqlite3.Connection, session: str) -> set[Fingerprint]:
    """Return the fingerprints of what was redacted from the named session or from its family."""
    rows = db.execute(f"{SELECT_SECRETS} WHERE name = ?", (session,))
    return {Fingerprint(*fields) for _, *fields in rows}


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
