"""Merges the segments of the full-text indexes.

Each commit adds a segment to an index, and a search looks up each of its terms in every segment.
FTS5 merges some as it goes, which leaves ten or twenty. With one, a lookup is six times as quick.
"""

import sqlite3

from sinks.sqlite.database import suppress_damage

INDEXES = ("words", "tool_words")
FEW_SEGMENTS = 4
# Merging writes the whole index again, so it waits until this share of the index is new.
NEW_SHARE = 0.1


def merge_if_due(db: sqlite3.Connection) -> None:
    """Merge each index that has grown by many segments into one. Call it inside a transaction."""
    for index in INDEXES:
        with suppress_damage():  # `doctor` reports it
            sql = f"SELECT count(*) AS pages FROM {index}_idx GROUP BY segid ORDER BY pages DESC"
            sizes = [pages for (pages,) in db.execute(sql)]
            if len(sizes) > FEW_SEGMENTS and sum(sizes[1:]) >= NEW_SHARE * sum(sizes):
                db.execute(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
