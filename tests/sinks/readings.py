"""Stores readings of a made-up transcript, and shows what is stored."""

from contextlib import closing

import anyio

from agent_memory.core.home import Home
from pipeline.model import Batch, Session, Turn, embedded_key
from pipeline.text import digest
from sinks.rows import ABANDONED, FORGOTTEN, SELECT_TURNS, TurnRow
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.writer import SqliteSink


def read(changes, name="s", size=1000, reparsed=True, stop=None):
    """Store a reading in batches, each through a new sink, as if it were killed between them."""

    async def store():
        async with open_connection(Home().history) as db:
            for start in range(0, len(changes) + 1, size)[:stop]:
                batch = Batch(
                    Session("any", name),
                    changes[start : start + size],
                    restart=not start,
                    final=start + size > len(changes),
                    reparsed=reparsed,
                )
                await SqliteSink(db).commit([batch], [])

    Home().create()
    anyio.run(store)


def rows(name="s"):
    """Return a session's rows in order, with their text."""
    with closing(connect(Home().history)) as db:
        sql = f"""{SELECT_TURNS} WHERE session = (SELECT id FROM sessions WHERE name = ?)
                  ORDER BY position"""
        turns = [TurnRow(*row) for row in db.execute(sql, (f"any:{name}",))]
        live = [turn for turn in turns if not turn.flags & FORGOTTEN]
        for turn, text in SqliteHistory(db).texts(live):
            turn.text = text
        return turns


def texts(name="s"):
    """Return the texts that are left, with ~ before each abandoned one."""
    live = (turn for turn in rows(name) if not turn.flags & FORGOTTEN)
    return [f"~{turn.text}" if turn.flags & ABANDONED else turn.text for turn in live]


def said(text, at, kind="user", **fields):
    """Return a turn whose key is made from its text."""
    return Turn(digest(text), kind, text, at, **fields)


def part(origin, text, number=0):
    """Return a message of the person's that was taken from `origin`."""
    key = embedded_key(origin.key, number)
    return Turn(key, "user", text, origin.at, positional=origin.positional, origin=origin.key)
