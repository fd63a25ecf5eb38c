"""Removes every repeat of a redacted value from its session's family, as turns are captured.

The `secrets` table has a fingerprint of each such value for every member of the family. Arriving
turns are checked against all of their session's fingerprints. Stored turns are checked against a
session's first ones at once, while there are fewest of them. Any later ones wait until the
transcript has been read to the end, so that a long transcript is not scanned after every batch.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

from anyio import to_thread

from pipeline.model import Batch
from pipeline.redaction.repeats import Fingerprint, Repeats, fingerprint
from sinks.rows import EACH
from sinks.sqlite import fulltext
from sinks.sqlite.connection import Connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.edits import empty_wal
from sinks.sqlite.redaction.families import Link, families_of
from sinks.sqlite.redaction.fingerprints import SELECT_SECRETS, fingerprint_key
from sinks.sqlite.redaction.rewrite import Rewrite, rewrite_session, stored_texts, would_change

_SAVE = """INSERT OR IGNORE INTO secrets
           SELECT sessions.id, value ->> 0, value ->> 1, value ->> 2, ?
           FROM sessions, json_each(?) WHERE name = ?"""
_READER_WAIT_MILLISECONDS = 1000

BySession = defaultdict[str, set[Fingerprint]]


class RepeatRemoval:
    """Removes repeats for one commit.

    Call `redact` before the commit's transaction, and `save` at the end of that transaction.
    """

    def __init__(self, db: Connection, store: Path) -> None:
        self._db = db
        self._store = store
        self._new: BySession = defaultdict(set)
        self._postponed: set[str] = set()  # sessions whose stored turns are checked later
        self._checked: list[str] = []

    async def redact(self, batches: Sequence[Batch], partly_read: set[str]) -> None:
        """Remove repeats from the batches, and from what their sessions have stored."""
        names = list({batch.session.id for batch in batches})
        known = await self._fingerprints(f"name IN {EACH}", names)
        may_wait = partly_read & known.keys()
        for batch in batches:
            found = {fingerprint(secret, self._key) for secret in batch.secrets}
            self._new[batch.session.id] |= found - known[batch.session.id]
            known[batch.session.id] |= found
        await self._share_with_families(batches, known)
        if any(known.values()):
            await to_thread.run_sync(self._redact_arriving, batches, known)
        await self._redact_stored(batches, may_wait)

    async def save(self) -> None:
        """Store the new fingerprints. A forgotten session has no row, and so gets none."""
        for name in self._checked:
            sql = """UPDATE secrets SET pending = 0
                     WHERE pending AND session = (SELECT id FROM sessions WHERE name = ?)"""
            await self._db.query(sql, name)
        for name, fingerprints in self._new.items():
            if fingerprints:
                rows = [list(each) for each in fingerprints]
                await self._db.query(_SAVE, name in self._postponed, rows, name)

    @cached_property
    def _key(self) -> bytes:
        return fingerprint_key(self._store)

    async def _fingerprints(self, where: str, *parameters: object) -> BySession:
        found: BySession = defaultdict(set)
        for name, *fields in await self._db.query(f"{SELECT_SECRETS} WHERE {where}", *parameters):
            found[name].add(Fingerprint(*fields))
        return found

    async def _share_with_families(self, batches: Sequence[Batch], known: BySession) -> None:
        """Give every member its family's fingerprints, when a member or a fingerprint is new."""
        arriving = {batch.session.id for batch in batches}
        links = set(_links(batches))
        sql = f"SELECT name, parent FROM sessions WHERE name IN {EACH}"
        parents = dict(await self._db.query(sql, [*arriving, *(child for child, _ in links)]))
        new_links = {(child, parent) for child, parent in links if parents.get(child) != parent}
        grown = {name for name in arriving if self._new[name] or name not in parents}
        grown.update(child for child, _ in new_links)
        if not grown:
            return
        families: list[set[str]] = []
        await self._db.call(lambda db: families.extend(families_of(db, grown, new_links)))
        if others := set().union(*families) - arriving:
            known.update(await self._fingerprints(f"name IN {EACH}", list(others)))
        for family in families:
            shared = set().union(*(known[name] for name in family))
            for name in family:
                self._new[name] |= shared - known[name]
                known[name] = shared

    def _redact_arriving(self, batches: Sequence[Batch], known: BySession) -> None:
        names = {batch.session.id for batch in batches}
        by_session = {name: Repeats(known[name], self._key) for name in names if known[name]}
        for batch in batches:
            if repeats := by_session.get(batch.session.id):
                for turn in batch.turns:
                    turn.rewrite(repeats.redact(turn.text))
                for effect in batch.effects:
                    effect.target = repeats.redact(effect.target)
                if batch.session.title:
                    batch.session.title = repeats.redact(batch.session.title)

    async def _redact_stored(self, batches: Sequence[Batch], may_wait: set[str]) -> None:
        """Check stored turns against new fingerprints, except in the sessions that may wait."""
        due = await self._fingerprints("pending")
        for name, fingerprints in self._new.items():
            if fingerprints:
                due[name] |= fingerprints
        if not due:
            return
        restarted = {batch.session.id for batch in batches if batch.restart}
        sql = f"SELECT name, id, aligned_to < aligning_until FROM sessions WHERE name IN {EACH}"
        sessions = {}
        for name, id, is_aligning in await self._db.query(sql, list(due)):
            # Turns that are read again are matched by their text, so both sides must agree now.
            if name in may_wait and not (is_aligning or name in restarted):
                self._postponed.add(name)
            else:
                self._checked.append(name)
                sessions[id] = Repeats(due[name], self._key)
        if sessions:
            await to_thread.run_sync(_remove_from_stored, self._store, sessions)


def _links(batches: Sequence[Batch]) -> Iterator[Link]:
    """Yield each child and parent that the batches name."""
    for session in (batch.session for batch in batches):
        if session.parent_id:
            yield session.id, session.parent_id
        for child in session.subagents:
            yield f"{session.agent}:{child}", session.id


def _remove_from_stored(store: Path, sessions: dict[int, Repeats]) -> None:
    """Remove repeats from the stored turns of sessions, given by id.

    If this is interrupted, the commit that follows it is not made, so it is done again.
    """
    with closing(connect(store)) as db:
        changed = [id for id, repeats in sessions.items() if _remove(db, id, _rewrite(repeats))]
        if changed:
            fulltext.optimize(db)
            db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MILLISECONDS}")
            empty_wal(db)  # if a reader is in the way, it is soon written over


def _rewrite(repeats: Repeats) -> Rewrite:
    return lambda texts: [repeats.redact(text) for _, text in texts]


def _remove(db: sqlite3.Connection, session: int, rewrite: Rewrite) -> bool:
    """Rewrite a session if that would change it, and return whether it did."""
    with transaction(db, "DEFERRED"):
        if not any(would_change(texts, rewrite) for texts in stored_texts(db, session)):
            return False
    with transaction(db):
        rewrite_session(db, session, rewrite)
    return True
