"""Finds the tool calls that wrote a memory, and the pastes of our output, for `forget`."""

import sqlite3
from collections.abc import Collection, Iterator

from zstandard import ZstdError

from pipeline.quotations import without_pastes
from pipeline.refs import QUOTATION_NOTICE, REF
from sinks import blocks
from sinks.errors import StoreError
from sinks.rows import FORGOTTEN, SELECT_TURNS, SessionRow, TurnRow
from sinks.sqlite.history import all_sessions
from sinks.sqlite.removal import memory_calls


def memory_writes(
    db: sqlite3.Connection,
) -> Iterator[tuple[SessionRow, TurnRow, memory_calls.Write]]:
    """Yield every call that writes a memory."""
    for session in all_sessions(db):
        for turn in calls_holding(db, session.id, memory_calls.SERVER_NAMES):
            if write := memory_calls.write_in(turn.kind, turn.text):
                yield session, turn, write


def pastes_citing(db: sqlite3.Connection, tags: Collection[str]) -> dict[int, set[int]]:
    """Return the ids of turns, by session, that hold our output of the sessions with these tags.

    Capture leaves such output out, but earlier versions stored some.
    """

    def is_paste(text: str) -> bool:
        cites = "_" in text and any(
            ref[1] in tags for ref in REF.finditer(text.replace("\\n", " "))
        )
        return cites and without_pastes(text) != text

    found: dict[int, set[int]] = {}
    # Every ref has an underscore, and our output always has a colon.
    sql = """SELECT turn, session, text FROM messages JOIN turns ON id = turn
             WHERE instr(text, '_') AND instr(text, ':')"""
    for turn_id, session_id, text in db.execute(sql):
        if is_paste(text):
            found.setdefault(session_id, set()).add(turn_id)
    for session in all_sessions(db):
        for turn in calls_holding(db, session.id, [QUOTATION_NOTICE.encode()]):
            if is_paste(turn.text):
                found.setdefault(session.id, set()).add(turn.id)
    return found


def calls_holding(
    db: sqlite3.Connection, session: int, wanted: Collection[bytes]
) -> Iterator[TurnRow]:
    """Yield a session's tool calls and context that contain any of `wanted`, with their text."""
    by_block: dict[int, list[TurnRow]] | None = None
    for block, data in db.execute("SELECT id, data FROM blocks WHERE session = ?", (session,)):
        try:
            unpacked = blocks.unpack(data)
        except (ZstdError, StoreError):  # damage elsewhere must not stop a removal
            continue
        if not any(each in unpacked for each in wanted):
            continue
        by_block = by_block or _calls_by_block(db, session)
        for turn in by_block.get(block, ()):
            if any(unpacked.find(each, turn.start, turn.start + turn.size) >= 0 for each in wanted):
                turn.text = blocks.text_of(turn, unpacked)
                yield turn


def _calls_by_block(db: sqlite3.Connection, session: int) -> dict[int, list[TurnRow]]:
    sql = f"""{SELECT_TURNS} WHERE session = ? AND kind IN ('tool_call', 'context')
              AND NOT flags & {FORGOTTEN}"""
    by_block: dict[int, list[TurnRow]] = {}
    for row in db.execute(sql, (session,)):
        turn = TurnRow(*row)
        by_block.setdefault(turn.block, []).append(turn)
    return by_block
