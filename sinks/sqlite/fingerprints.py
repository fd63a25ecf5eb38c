"""Reading the fingerprints that repeats.py stores, without loading the code that writes."""

import sqlite3

from pipeline.redaction.repeats import Fingerprint

SELECT_SECRETS = "SELECT name, shape, length, hash FROM secrets JOIN sessions ON id = session"


def stored_fingerprints(db: sqlite3.Connection, session: str) -> set[Fingerprint]:
    """Return the fingerprints of what was redacted from the named session or from its family."""
    rows = db.execute(f"{SELECT_SECRETS} WHERE name = ?", (session,))
    return {Fingerprint(*fields) for _, *fields in rows}
