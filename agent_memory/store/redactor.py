"""Builds the redactor for what a caller writes. It is slow to import, so hooks must not."""

import sqlite3
from contextlib import closing, suppress

from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from pipeline.redaction import Redactor
from pipeline.redaction.repeats import Repeats
from sinks.errors import StoreError
from sinks.sqlite.database import connect
from sinks.sqlite.redaction.fingerprints import fingerprint_key, stored_fingerprints


def redactor_for(store: StoreContext, caller: Caller) -> Redactor:
    """Return a redactor that also removes the values redacted from the caller's session."""
    path = store.home.history
    known = None
    if caller.session and not caller.member and path.exists():
        # Damage to history must not stop a memory or a task from being written.
        with suppress(sqlite3.DatabaseError, StoreError), closing(connect(path)) as db:
            if fingerprints := stored_fingerprints(db, caller.session):
                known = Repeats(fingerprints, fingerprint_key(path))
    return Redactor(store.config.privacy.patterns, known)
