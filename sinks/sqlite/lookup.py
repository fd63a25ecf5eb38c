"""Finds a session's stored turns by key or by ref, in a time that its length does not set.

The start of a session is scanned, because an index of every turn would slow capture and enlarge the
store. Later turns are indexed by ref, which is nearly always the end of their key. Those for which
it is not have an index by key as well.
"""

from pipeline.refs import TURN_MASK
from sinks.rows import EACH, SELECT_TURNS, TurnRow
from sinks.sqlite.connection import Connection

SCANNED_POSITIONS = 10_000  # as the partial indexes have it

_LATE = f"session = ? AND position > {SCANNED_POSITIONS}"
_SELECT = f"""
    {SELECT_TURNS} WHERE session = ? AND position <= {SCANNED_POSITIONS}
        AND (key IN {EACH} OR ref IN {EACH})
    UNION {SELECT_TURNS} INDEXED BY late_refs WHERE {_LATE} AND ref IN {EACH}
    UNION {SELECT_TURNS} INDEXED BY late_changed_keys
        WHERE {_LATE} AND key & {TURN_MASK} != ref AND key IN {EACH}"""


async def turns_with(
    db: Connection, session: int, keys: list[int], refs: list[int]
) -> list[TurnRow]:
    """Return a session's turns that have any of these refs or keys, or began with such a key."""
    refs = list({*refs, *(key & TURN_MASK for key in keys)})
    rows = await db.query(_SELECT, session, keys, refs, session, refs, session, keys)
    return [TurnRow(*row) for row in rows]
