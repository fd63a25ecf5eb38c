"""Changes and scrubs stored turns, for `forget`, `prune`, `redact --rescan` and `reindex`."""

import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.calls import layout_after
from pipeline.kinds import MESSAGE_KINDS
from pipeline.text import digest
from sinks import blocks
from sinks.errors import StoreError
from sinks.history import DAMAGED_TEXT
from sinks.rows import FORGOTTEN, PRUNED, SELECT_TURNS, TURN_COLUMNS, TurnRow, turn_values
from sinks.sqlite import fulltext
from sinks.sqlite.database import automatic_backups, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.tool_index import SqliteToolIndex

EDIT_BYTES = 4 << 20

_SAVE_TURN = f"REPLACE INTO turns VALUES ({', '.join('?' * len(TURN_COLUMNS))})"

Edit = Callable[[list[TurnRow]], None]  # changes turns' `text`, or flags them as having none


def next_seq(db: sqlite3.Connection) -> int:
    """Take the next sequence number, with which the rows of one change are stamped."""
    return int(db.execute("UPDATE counters SET seq = seq + 1 RETURNING seq").fetchall()[0][0])


def edit_session(db: sqlite3.Connection, session: int, edit: Edit) -> int:
    """Pass a session's turns through `edit`, and return the number that it changed.

    This runs in the caller's transaction. All of the session's blocks are packed again.
    """
    seq = next_seq(db)
    changed = 0
    [(old_blocks,)] = db.execute("SELECT coalesce(max(id), 0) FROM blocks")
    last_block = old_blocks
    for turns in _in_portions(db, session):
        before = [(turn.text, turn.flags) for turn in turns]
        edit(turns)
        of_tools = []
        for turn, (text, flags) in zip(turns, before, strict=True):
            if (turn.text, turn.flags) != (text, flags):
                changed += 1
                turn.seq = seq
                if not turn.flags & (FORGOTTEN | PRUNED):
                    turn.digest = digest(turn.text)
                    turn.layout = layout_after(turn.layout, text, turn.text)
                if turn.kind in MESSAGE_KINDS:
                    _replace_message(db, turn, text)
                    continue
                of_tools.append(turn)
                if turn.flags & FORGOTTEN:
                    db.execute("DELETE FROM effects WHERE turn = ?", (turn.id,))
        SqliteToolIndex(db).mark_changed(of_tools)
        kept = (turn for turn in turns if not turn.flags & (FORGOTTEN | PRUNED))
        packed = blocks.pack((turn for turn in kept if turn.kind not in MESSAGE_KINDS), last_block)
        last_block += len(packed)
        db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", packed)
        db.executemany(_SAVE_TURN, map(turn_values, turns))
    db.execute("DELETE FROM blocks WHERE session = ? AND id <= ?", (session, old_blocks))
    if changed:
        db.execute("UPDATE sessions SET seq = ? WHERE id = ?", (seq, session))
    return changed


def _in_portions(db: sqlite3.Connection, session: int) -> Iterator[list[TurnRow]]:
    """Yield a session's turns with their text, a few megabytes at a time."""
    sql = f"{SELECT_TURNS} WHERE session = ? AND NOT flags & {FORGOTTEN} ORDER BY position"
    portion: list[TurnRow] = []
    size = 0
    turns = [TurnRow(*row) for row in db.execute(sql, (session,))]
    for turn, text in SqliteHistory(db).texts(turns):
        turn.text = text
        portion.append(turn)
        size += len(text)
        if size >= EDIT_BYTES:
            yield portion
            portion = []
            size = 0
    yield portion


def _replace_message(db: sqlite3.Connection, turn: TurnRow, old_text: str) -> None:
    """Store a message's new text, or remove it, and update the index and the backlog."""
    if old_text is DAMAGED_TEXT:  # the index can only drop words that it is given
        fulltext.rebuild(db, excluded_turn=turn.id)
    else:
        fulltext.remove(db, turn.id, old_text)
    db.execute("DELETE FROM vectors WHERE turn = ?", (turn.id,))
    if turn.flags & FORGOTTEN:
        db.execute("DELETE FROM messages WHERE turn = ?", (turn.id,))
        db.execute("DELETE FROM backlog WHERE at = ? AND turn = ?", (turn.at, turn.id))
    else:
        db.execute("UPDATE messages SET text = ? WHERE turn = ?", (turn.text, turn.id))
        fulltext.add(db, [turn])
        db.execute("REPLACE INTO backlog VALUES (?, ?)", (turn.at, turn.id))


def mark_needs_scrub(db: sqlite3.Connection) -> None:
    """Record that a scrub is due.

    Call this in the transaction that removes text, so that an interrupted scrub is done again.
    """
    db.execute("UPDATE counters SET needs_scrub = 1")


def needs_scrub(db: sqlite3.Connection) -> bool:
    """Return whether the files may still hold text that has been removed."""
    return bool(db.execute("SELECT needs_scrub FROM counters").fetchone()[0])


def scrub(db: sqlite3.Connection, path: Path) -> None:
    """Remove every trace of deleted text: from the index, the pages, the WAL and our backups."""
    if not needs_scrub(db):
        return
    for backup in automatic_backups(path):
        backup.unlink()
    fulltext.optimize(db)
    db.execute("VACUUM")  # secure_delete misses the copies that moving a row leaves in a page
    if not empty_wal(db):
        raise StoreError(
            "The text can no longer be found, but a reader (a pager, perhaps) is keeping old pages"
            " of the store alive. Close it, then run `agent-memory forget` to finish."
        )
    db.execute("UPDATE counters SET needs_scrub = 0")


def empty_wal(db: sqlite3.Connection) -> bool:
    """Empty the WAL. Return False if a reader prevented that."""
    is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    return not is_busy


def reindex_messages(db: sqlite3.Connection) -> int:
    """Rebuild the full-text index and all other indexes, and return the number of messages.

    Readers see the old indexes until the new ones are complete.
    """
    with transaction(db):
        db.execute("REINDEX")
        count = fulltext.rebuild(db)
        SqliteToolIndex(db).rebuild()
        fulltext.optimize(db)
    return count
