"""Applies the redaction rules again to stored history, one family of sessions at a time."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pipeline.redaction import RULES_VERSION, Passage, Redactor
from pipeline.redaction.repeats import Fingerprint, Repeats, fingerprint
from sinks.rows import EACH
from sinks.sqlite.database import transaction
from sinks.sqlite.edits import mark_needs_scrub
from sinks.sqlite.prune import Progress
from sinks.sqlite.redaction.families import families_of
from sinks.sqlite.redaction.fingerprints import stored_fingerprints
from sinks.sqlite.redaction.rewrite import Text, rewrite_session, stored_texts


def mark_rescanned(db: sqlite3.Connection) -> None:
    """Note that everything stored has been through this version's rules."""
    sql = "UPDATE redaction SET version = max(version, ?), rescanned_to = 0"
    db.execute(sql, (RULES_VERSION,))


@dataclass(frozen=True)
class HistoryRescan:
    """One rescan of history. The text that it removes stays on disk until the store is scrubbed."""

    db: sqlite3.Connection
    redactor: Redactor
    key: bytes
    # Given a session's name, the values that its markers stand for, as far as can be learned.
    redacted_values: Callable[[str], Iterable[str]]

    def run(self, on_progress: Progress, resume: bool) -> int:
        """Rescan every session, and return the number of turns and titles changed.

        With `resume`, skip the sessions that an interrupted rescan finished with these same rules.
        """
        sql = "SELECT rescanned_to FROM redaction WHERE rescanning = ?"
        reached = self.db.execute(sql, (RULES_VERSION,)).fetchone() if resume else None
        sql = "SELECT id, name FROM sessions WHERE id > ? ORDER BY id"
        sessions = self.db.execute(sql, reached or (0,)).fetchall()
        changed = 0
        rescanned: set[str] = set()
        for done, (id, name) in enumerate(sessions):
            on_progress(done, len(sessions))
            if name not in rescanned:
                [family] = families_of(self.db, [name])
                changed += self._rescan_family(family)
                rescanned |= family
            sql = "UPDATE redaction SET rescanning = ?, rescanned_to = ?"
            self.db.execute(sql, (RULES_VERSION, id))
        return changed

    def _rescan_family(self, family: set[str]) -> int:
        """Learn a family's secrets and remove them from every member. Return the changes made."""
        sql = f"SELECT id, name FROM sessions WHERE name IN {EACH} ORDER BY id"
        members = self.db.execute(sql, (json.dumps(list(family)),)).fetchall()
        fingerprints: set[Fingerprint] = set()
        is_changed = {}
        for id, name in members:
            with transaction(self.db, "DEFERRED"):
                secrets, is_changed[id], has_markers = self._scan(id)
                fingerprints |= stored_fingerprints(self.db, name)
            if has_markers:
                secrets.update(self.redacted_values(name))
            fingerprints.update(fingerprint(secret, self.key) for secret in secrets)
        # They are saved first, since a value cannot be learned from a text that has lost it.
        with transaction(self.db):
            sql = "INSERT OR IGNORE INTO secrets SELECT id, ?, ?, ?, 0 FROM sessions WHERE id = ?"
            self.db.executemany(sql, ((*each, id) for id, _ in members for each in fingerprints))
        repeats = Repeats(fingerprints, self.key)
        return sum(
            self._rewrite(id, repeats)
            for id, _ in members
            if is_changed[id] or (fingerprints and self._has_repeats(id, repeats))
        )

    def _rewrite(self, id: int, repeats: Repeats) -> int:
        def rewrite(texts: list[Text]) -> list[str]:
            return [repeats.redact(passage.text) for passage in self._apply_rules(texts)]

        with transaction(self.db):
            mark_needs_scrub(self.db)
            return rewrite_session(self.db, id, rewrite)

    def _scan(self, id: int) -> tuple[set[str], bool, bool]:
        """Return a session's secrets, whether the rules change it, and whether it has markers."""
        secrets: set[str] = set()
        is_changed = has_markers = False
        for texts in stored_texts(self.db, id):
            for (_, text), passage in zip(texts, self._apply_rules(texts), strict=True):
                secrets |= passage.secrets
                is_changed |= passage.text != text
                has_markers |= "[REDACTED:" in text
        return secrets, is_changed, has_markers

    def _has_repeats(self, id: int, repeats: Repeats) -> bool:
        with transaction(self.db, "DEFERRED"):
            texts = (text for portion in stored_texts(self.db, id) for _, text in portion)
            return any(repeats.redact(text) != text for text in texts)

    def _apply_rules(self, texts: list[Text]) -> list[Passage]:
        passages = [Passage(text, is_typed=kind == "user") for kind, text in texts]
        self.redactor.apply_rules(passages)
        return passages
