"""The stages, between a scripted source and the real store."""

import sqlite3
import tracemalloc
from contextlib import closing
from dataclasses import dataclass

import anyio
import pytest

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.store.privacy import configured_policy
from pipeline import capture as stages
from pipeline.capture import Capture
from pipeline.clock import DAY, HOUR
from pipeline.concurrency import ByteQueue
from pipeline.discovery import TranscriptStat
from pipeline.model import Batch, Effect, Session, Turn
from pipeline.protocols import Cursor, Transcript
from pipeline.reader import Delivery
from pipeline.schedule import LIVE_BYTES, Schedule
from sinks.sqlite import counts
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink
from tests.support import contents

pytestmark = pytest.mark.anyio


@dataclass(eq=False)
class ScriptedSource:
    """A source with one transcript, which counts its reads and can be made to fail."""

    runtime = "scripted"
    version = 1
    error: Exception | None = None
    revision: str = ""
    batches: int = 1
    reads: int = 0
    yielded: int = 0

    def discover(self):
        return [Transcript("one", "/somewhere/one", revision=self.revision)]

    def read(self, transcript, state):
        self.reads += 1
        if self.error:
            raise self.error
        for number in range(int(state or 0), self.batches):
            self.yielded += 1
            turn = Turn(number, "user", f"{number} " + "x " * 500)
            is_last = number == self.batches - 1
            yield Batch(
                Session("scripted", "one"), [turn], final=is_last, state=b"%d" % (number + 1)
            )


@pytest.fixture
async def sink():
    async with open_connection(Home().history) as db:
        yield SqliteSink(db)


def failures():
    """Return the failed transcripts that the store has recorded."""
    with closing(sqlite3.connect(Home().history)) as db:
        return counts.failures(db)


async def reads_at(source, sink, *times):
    """Return the times, among those given, at which a pass reads the transcript."""
    read = []
    for now in times:
        before = source.reads
        await Capture([source], sink, policy_without_rules(), clock=lambda: now).run_once()  # noqa: B023
        read += [now] * (source.reads - before)
    return read


async def test_bad_content_is_retried_after_an_hour_and_a_day_then_when_it_changes(sink):
    source = ScriptedSource(ValueError("not a transcript"))
    times = [0, HOUR - 1, HOUR, HOUR + DAY - 1, HOUR + DAY, 400 * DAY]
    assert await reads_at(source, sink, *times) == [0, HOUR, HOUR + DAY]
    assert failures() == [("/somewhere/one", "not a transcript", 3, None)]
    source.revision = "changed"
    assert await reads_at(source, sink, 401 * DAY, 401 * DAY + 1) == [401 * DAY]
    assert failures()[0].attempts == 1


async def test_a_lock_or_a_full_disk_is_just_retried_next_cycle(sink):
    source = ScriptedSource(OSError("database is locked"))
    assert await reads_at(source, sink, 1, 2, 3, 4) == [1, 2, 3, 4]
    source.error = None
    assert await reads_at(source, sink, 5, 6) == [5]
    assert failures() == []


async def test_a_reset_tries_again_and_a_vanished_file_is_no_longer_listed(sink):
    source = ScriptedSource(ValueError("bad"))
    await reads_at(source, sink, 1)
    with closing(sqlite3.connect(Home().history)) as db, db:
        counts.retry_failures(db)
    assert await reads_at(source, sink, 2, 3) == [2]
    source.discover = list
    await reads_at(source, sink, 4)
    assert failures() == []


async def test_an_error_is_redacted_before_it_is_stored(sink):
    await reads_at(ScriptedSource(ValueError("near postgres://app:hunter2@db/x")), sink, 1)
    assert "hunter2" not in failures()[0].error
    assert "postgres://app:" in failures()[0].error


async def test_a_slow_sink_holds_the_reader_back_and_cancelling_loses_nothing(sink, monkeypatch):
    monkeypatch.setattr(stages, "QUEUE_BYTES", 10_000 // stages._PASS_SCALE)
    source, commit, ahead = ScriptedSource(batches=300), sink.commit, []

    async def slow_commit(batches, cursors):
        await anyio.sleep(0.01)
        ahead.append(source.yielded - int(cursors[0].state))
        if len(ahead) == 5:
            scope.cancel()
        return await commit(batches, cursors)

    monkeypatch.setattr(sink, "commit", slow_commit)
    with anyio.CancelScope() as scope:
        await Capture([source], sink, policy_without_rules()).run_once()
    assert 0 < max(ahead) < 30
    assert 0 < len(contents()["scripted:one"]["turns"]) < 300
    await Capture([source], sink, policy_without_rules()).run_once()
    stored = [int(turn["text"].split()[0]) for turn in contents()["scripted:one"]["turns"]]
    assert stored == list(range(300))


@pytest.mark.parametrize(
    "make_change",
    [
        lambda key: Turn(key, "tool_result", f"{key} ✅ passed 🎉" + "." * 5000),
        lambda key: Turn(key, "user", f"ok {key}"),
        lambda key: Effect(key, "edit", f"src/{key}.py"),
    ],
    ids=["wide characters", "short turns", "effects"],
)
async def test_a_delivery_counts_for_at_least_the_memory_that_it_takes(make_change):
    tracemalloc.start()
    batch = Batch(Session("scripted", "one"), [make_change(key) for key in range(500)])
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert Delivery(make_stat("one", 0), Cursor("one", "", version=1), batch).size >= taken


async def test_a_queue_takes_an_item_larger_than_itself():
    with ByteQueue(10) as queue:
        await queue.put("huge", 1000)
        queue.close()
        assert [group async for group in queue.groups()] == [["huge"]]


def make_stat(id, size, signature=""):
    return TranscriptStat(id, None, Transcript(id, id), signature, size, 0)


async def test_live_sessions_go_ahead_of_a_backfill():
    schedule = Schedule(lambda _: True)
    for id in ("old", "older", "small", "large"):
        schedule.offer(make_stat(id, 100), is_live=False)
    schedule.offer(make_stat("small", 200), is_live=True)
    schedule.offer(make_stat("large", LIVE_BYTES + 1), is_live=True)
    backfill = schedule.backfill()
    assert (await anext(schedule.live())).id == "small"
    assert [(await anext(backfill)).id for _ in range(3)] == ["large", "old", "older"]


async def test_a_transcript_that_grows_while_it_is_read_comes_again_once_that_is_stored():
    schedule = Schedule(lambda _: True)
    schedule.offer(make_stat("one", 1, "first"), is_live=True)
    first = await anext(live := schedule.live())
    schedule.offer(make_stat("one", 2, "second"), is_live=True)
    schedule.offer(make_stat("two", 50), is_live=True)
    assert (await anext(live)).id == "two"
    schedule.stored(first)
    assert (await anext(live)).signature == "second"


def policy_without_rules():
    return configured_policy(Home(), Config())
