"""Finds a session's stored turns by key or by ref, in a time that its length does not set.

The start of a session is scanned, because an index of every turn would slow capture and enlarge the
store. Later turns are indexed by ref, which is nearly always the end of their key. Those for which
it is not have an index by key as well.
"""

from pipeline.refs import TURN_MASK
from sinks.rows import EACH, SELECT_TURNS, SessionRow, TurnRow
from sinks.sqlite.connection import Connection

SCANNED_POSITIONS = 10_000  # as the partial indexes have it

_BY_REF = f"ref IN {EACH}"
_BY_CHANGED_KEY = f"key & {TURN_MASK} != ref AND key IN {EACH}"
_EARLY = f"session = ? AND position <= {SCANNED_POSITIONS}"
_LATE = f"session = ? AND position > {SCANNED_POSITIONS}"
_SELECT_EARLY = f"{SELECT_TURNS} WHERE {_EARLY} AND ({_BY_REF} OR {_BY_CHANGED_KEY})"
_SELECT_LATE = f"""{SELECT_TURNS} INDEXED BY late_refs WHERE {_LATE} AND {_BY_REF} UNION
    {SELECT_TURNS} INDEXED BY late_changed_keys WHERE {_LATE} AND {_BY_CHANGED_KEY}"""


async def turns_with(
    db: Connection, session: SessionRow, keys: list[int], refs: list[int]
) -> list[TurnRow]:
    """Return a session's turns that have any of these refs or keys, or began with such a key."""
    refs = sorted({*refs, *(key & TURN_MASK for key in keys)})
    rows = await db.query(_SELECT_EARLY, session.id, refs, keys)
    if session.last_position > SCANNED_POSITIONS:
        rows += await db.query(_SELECT_LATE, session.id, refs, session.id, keys)
    return [TurnRow(*row) for row in rows]
