"""Reads the fingerprints by which redacted values are recognised, and the key that hashes them.

The key is in a file of its own, which no backup or export holds. A copy of the store is therefore
no help in guessing a weak password. Fingerprints are written by repeats.py, which is slower to
load.
"""

import sqlite3

from pipeline.redaction.repeats import Fingerprint

SELECT_SECRETS = "SELECT name, shape, length, hash FROM secrets JOIN sessions ON id = session"


def stored_fingerprints(db: sqlite3.Connection, session: str) -> set[Fingerprint]:
    """Return the fingerprints of what was redacted from the named session or from its family."""
    rows = db.execute(f"{SELECT_SECRETS} WHERE name = ?", (session,))
    return {Fingerprint(*fields) for _, *fields in rows}
