"""Writes history's full-text index, the FTS5 table `words`. No other module does.

The index keeps no text. To remove a message it must be given exactly the text that it was given to
add, or it is corrupted. Every function here therefore passes text through `prepare_for_index`.
"""

import sqlite3
from collections.abc import Iterable
from typing import TYPE_CHECKING

import orjson

from sinks.rows import TurnRow
from sinks.sqlite.tool_index import SqliteToolIndex
from sinks.tokenizer import prepare_for_index

if TYPE_CHECKING:
    from sinks.sqlite.connection import Connection


def add(db: sqlite3.Connection, messages: Iterable[TurnRow]) -> None:
    """Add messages, whose `text` must be loaded, to the index."""
    rows = [(turn.id, prepare_for_index(turn.text)) for turn in messages]
    db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)


async def add_async(db: "Connection", messages: Iterable[TurnRow]) -> None:
    """Add messages to the index through the pipeline's connection."""
    texts = {str(turn.id): prepare_for_index(turn.text) for turn in messages}
    # One statement for them all, because the index writes a segment at the end of each.
    sql = "INSERT INTO words (rowid, text) SELECT CAST(key AS INT), value FROM json_each(?)"
    await db.query(sql, orjson.dumps(texts).decode())


def remove(db: sqlite3.Connection, turn_id: int, text: str) -> None:
    """Remove a message from the index, given the text with which it was added.

    Its words can no longer be found, but they stay in the file until `optimize` is called.
    """
    sql = "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)"
    db.execute(sql, (turn_id, prepare_for_index(text)))


def optimize(db: sqlite3.Connection) -> None:
    """Merge the index into one segment, and drop removed words from it and from tool use's."""
    SqliteToolIndex(db).purge()
    db.execute("INSERT INTO words (words) VALUES ('optimize')")


def rebuild(db: sqlite3.Connection, excluded_turn: int = 0) -> int:
    """Empty the index and fill it from the `messages` table. Return the number of messages."""
    db.create_function(
        "indexed_form", 1, lambda text: prepare_for_index(text.decode(errors="replace"))
    )
    db.execute("INSERT INTO words (words) VALUES ('delete-all')")
    sql = """INSERT INTO words (rowid, text)
             SELECT turn, indexed_form(CAST(text AS BLOB)) FROM messages WHERE turn != ?"""
    return db.execute(sql, (excluded_turn,)).rowcount
