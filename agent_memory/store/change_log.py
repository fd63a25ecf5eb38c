"""The numbered log of changes to memories and anchors.

Subjects append to it, and know nothing of who reads it. A team server pages through it, and on a
member's machine a trigger marks each changed thing as unsent (see migration 13).
"""

import os
from typing import Literal

from agent_memory.store.knowledge import Sql

Removal = Literal["withdrawn", "moved", "forgotten"]

# A subquery for the ids of the things that have a copy in another store, or may have.
REPLICATED_IDS = "SELECT id FROM replicated_knowledge"


def last_seq(sql: Sql) -> int:
    """Return the sequence number of the latest change, or 0 if there is none."""
    [(seq,)] = sql.rows("SELECT coalesce(max(seq), 0) FROM knowledge_changes")
    return int(seq)


def record_change(sql: Sql, id: str) -> None:
    """Record that a memory or an anchor has changed. Call it after the change."""
    _append(sql, id, removal=None)


def record_removal(sql: Sql, id: str, how: Removal) -> None:
    """Record why a memory or an anchor was erased, so that its copies are removed too."""
    _append(sql, id, removal=how)


def is_replicated(sql: Sql, id: str) -> bool:
    """Return whether a memory or an anchor has a copy in another store, or may have."""
    return bool(sql.rows(f"{REPLICATED_IDS} WHERE id = ?", id))


def is_anything_replicated(sql: Sql) -> bool:
    """Return whether `is_replicated` holds for any id."""
    return bool(sql.rows(f"{REPLICATED_IDS} LIMIT 1"))


def mark_not_replicated(sql: Sql, id: str) -> None:
    """Drop the record of a lost thing's copies, so that they are fetched again and not removed."""
    sql.run("DELETE FROM replicated_knowledge WHERE id = ?", id)


def _append(sql: Sql, id: str, removal: Removal | None) -> None:
    # The mark is random, because a restored store uses its sequence numbers again.
    mark = os.urandom(6).hex()
    insert = "INSERT INTO knowledge_changes (seq, id, mark, removal) VALUES (?, ?, ?, ?)"
    sql.run(insert, last_seq(sql) + 1, id, mark, removal)
