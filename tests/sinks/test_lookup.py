"""A commit finds the turns of a very long session without going through them all."""

import pytest

from agent_memory.core.home import Home
from pipeline.model import Batch, Session, Turn
from pipeline.text import digest
from sinks.rows import SessionRow
from sinks.sqlite.connection import open_connection
from sinks.sqlite.lookup import SCANNED_POSITIONS, turns_with
from sinks.sqlite.writer import SqliteSink

pytestmark = pytest.mark.anyio


@pytest.fixture
async def db():
    async with open_connection(Home().history) as db:
        yield db


async def append(db, numbers):
    """Commit a turn for each number, and return how many of them were new."""
    turns = [Turn(digest(str(number)), "thinking", "hm", at=1) for number in numbers]
    return await SqliteSink(db).commit([Batch(Session("agent", "s1"), turns)], [])


async def steps_to_append(db, number):
    """Count the steps that SQLite takes to commit one new turn, in hundreds."""
    steps = []
    await db.call(lambda plain: plain.set_progress_handler(lambda: steps.append(1), 100))
    assert await append(db, [number]) == 1
    await db.call(lambda plain: plain.set_progress_handler(None, 0))
    return len(steps)


async def test_a_commit_takes_no_more_steps_when_a_long_session_grows(db):
    await append(db, range(SCANNED_POSITIONS + 1))
    before = await steps_to_append(db, -1)
    await append(db, range(2 * SCANNED_POSITIONS, 2 * SCANNED_POSITIONS + 3000))
    assert await steps_to_append(db, -2) < 1.05 * before


@pytest.mark.parametrize("position", [SCANNED_POSITIONS, SCANNED_POSITIONS + 1])
async def test_a_turn_is_found_by_its_key_and_its_ref_even_once_they_differ(db, position):
    await append(db, [1, 2])
    [(key, ref)] = await db.query(
        "UPDATE turns SET position = ? WHERE position = 2 RETURNING key, ref", position
    )
    session = SessionRow(1, "agent:s1", "agent", "s1", "tag", last_position=position)

    async def found(keys, refs):
        return [turn.position for turn in await turns_with(db, session, keys, refs)]

    assert await found([key], []) == await found([], [ref]) == [position]
    await db.query("UPDATE turns SET key = 7 WHERE key = ?", key)
    assert await found([7], []) == await found([7], [ref]) == [position]
    assert await found([8], [8]) == []
