"""Keeps apart the sub-agents of different sessions that have the same short id.

A source gives the plain id to the oldest of them whose file exists, and so its choice changes
as files come and go. What is stored decides here: a sub-agent keeps the id that it first had.
"""

from collections.abc import Sequence

from pipeline.model import Batch, qualified_id
from sinks.rows import EACH
from sinks.sqlite.connection import Connection


async def settle_ids(db: Connection, batches: Sequence[Batch]) -> None:
    """Give each batch of a sub-agent with a short id the native id under which it is stored."""
    arriving = [batch for batch in batches if batch.session.has_short_id and batch.session.parent]
    if not arriving:
        return
    names = [f"{each.session.agent}:{id}" for each in arriving for id in _possible_ids(each)]
    sql = f"SELECT name, parent FROM sessions WHERE name IN {EACH}"
    parents: dict[str, str | None] = dict(await db.query(sql, names))
    sql = f"SELECT session FROM forgotten WHERE session IN {EACH}"
    forgotten = {name for (name,) in await db.query(sql, names)}
    for batch in arriving:
        session = batch.session
        plain, qualified = _possible_ids(batch)
        plain_name, qualified_name = f"{session.agent}:{plain}", f"{session.agent}:{qualified}"
        parent = f"{session.agent}:{session.parent}"
        if qualified_name in parents or qualified_name in forgotten:
            session.native_id = qualified
        elif plain_name in parents:
            is_same = parents[plain_name] in (None, parent)
            if batch.restart and batch.turns:
                # A stored session may hold two of them, with the parent of the later one.
                is_first = await _begins_with(db, plain_name, batch)
                is_same = is_first or (is_same and session.native_id == plain)
            session.native_id = plain if is_same else qualified
        parents[session.id] = parent


def _possible_ids(batch: Batch) -> tuple[str, str]:
    parent = batch.session.parent or ""
    plain = batch.session.native_id.removesuffix(qualified_id("", parent))
    return plain, qualified_id(plain, parent)


async def _begins_with(db: Connection, name: str, batch: Batch) -> bool:
    """Return whether a stored session's first turn is the first of this batch."""
    rows = await db.query(
        """SELECT key FROM turns WHERE session = (SELECT id FROM sessions WHERE name = ?)
           ORDER BY position LIMIT 1""",
        name,
    )
    return any(key == batch.turns[0].key for (key,) in rows)
