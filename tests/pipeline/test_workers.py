"""A backlog that worker processes read is stored as if one process had read it."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import anyio
import psutil
import pytest

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.ingest.factory import configured_capture
from agent_memory.store.privacy import configured_policy
from pipeline import capture, worker_process, workers
from pipeline.concurrency import task_group
from pipeline.discovery import TranscriptStat, stat_transcript
from pipeline.packed_stats import PackedStats
from pipeline.protocols import Transcript
from pipeline.redaction import Redactor
from pipeline.watch import Watcher
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink
from sources import tailer
from sources.claude_code.source import ClaudeCode
from sources.registry import SOURCES
from tests.sources.homes import install
from tests.support import Conversation, configure, contents, eventually, every_byte, ingest

FILLER = "lorem ipsum." * 1000
FILLERS_IN_A_BATCH = tailer.BATCH_BYTES // len(FILLER)


@pytest.fixture
def received(monkeypatch):
    """Give any backlog two workers. Return the batches that come from them, as they come."""
    batches = []
    batches_of = workers._batches_of

    def noting(*job):
        for batch in batches_of(*job):
            batches.append(batch)
            yield batch

    monkeypatch.setattr(capture, "worker_count", lambda size: 2 if size else 0)
    monkeypatch.setattr(workers, "_batches_of", noting)
    return batches


def running_workers():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if worker_process.__name__ in child.cmdline():
                found.append(child)
    return found


def long_session(home, id, cwd="/home/dev/shop"):
    """Write a session of three batches, and return the texts of its turns."""
    texts = [f"{id} {number} {FILLER}" for number in range(2 * FILLERS_IN_A_BATCH + 10)]
    Conversation(home, id, cwd).say(*texts)
    return texts


def stored_texts():
    return {name: [turn["text"] for turn in each["turns"]] for name, each in contents().items()}


def test_every_agents_sessions_are_stored_the_same(home, tmp_path, request):
    for runtime in SOURCES:
        install(runtime, home)
    ingest(tmp_path / "alone")
    received = request.getfixturevalue("received")
    stats = ingest()
    assert sum(batch.final for batch in received) == stats.transcripts
    assert {batch.session.agent for batch in received} >= SOURCES.keys() - {"custom"}
    assert contents() == contents(tmp_path / "alone")
    assert not running_workers()


def test_secrets_their_repeats_and_the_users_patterns_are_removed(home, received):
    configure("[privacy]\npatterns = ['ACME-\\d+']\n")
    session = Conversation(home, "s1").say("ACME-4471\nDB_PASSWORD=Zx81kQp0aa7", "Zx81kQp0aa7?")
    session.call("Bash", {"command": "psql postgres://app:Wq93mmLr2@db/x"}, "ok")
    ingest()
    assert received
    assert stored_texts()[session.name][:2] == [
        "[REDACTED:custom]\nDB_PASSWORD=[REDACTED:secret]",
        "[REDACTED:secret]?",
    ]
    assert b"Wq93mmLr2" not in every_byte()


def test_the_rest_of_an_excluded_transcript_is_not_taken_for_the_next(home, received, monkeypatch):
    monkeypatch.setattr(capture, "worker_count", lambda _: 1)
    configure("[capture]\nexclude_paths = ['/home/dev/private']\n")
    kept = Conversation(home, "kept").say("hello")
    os.utime(kept.path, (1, 1))  # the oldest is read last
    long_session(home, "excluded", "/home/dev/private")
    ingest()
    assert [batch.session.native_id for batch in received] == ["excluded", "kept"]
    assert stored_texts() == {kept.name: ["hello"]}


def test_a_killed_worker_loses_nothing_and_doubles_nothing(home, received, monkeypatch):
    texts = {f"claude-code:{id}": long_session(home, id) for id in ("s1", "s2")}
    receive = worker_process.receive

    def receive_and_kill(channel):
        message = receive(channel)
        for each in running_workers():
            each.kill()
        return message

    monkeypatch.setattr(worker_process, "receive", receive_and_kill)
    assert not ingest().failures
    assert not received[0].final
    assert stored_texts() == texts


def test_a_file_that_a_worker_cannot_read_is_reported_with_its_own_error(home, received):
    broken = home / ".codex/sessions/2026/03/02/rollout-s1.jsonl.zst"
    broken.parent.mkdir(parents=True)
    broken.write_bytes(b"not zstd")
    for id in ("s2", "s3"):
        os.utime(Conversation(home, id).say("hello").path, (1, 1))
    [(path, error)] = ingest().failures
    assert (path, "zstd" in error) == (str(broken), True)
    assert len(received) == len(contents()) == 2


def test_a_transcript_that_comes_out_of_order_or_has_changed_is_read_again(home):
    sessions = [Conversation(home, id).say(id) for id in ("s1", "s2", "s3")]
    source, policy = ClaudeCode(os.environ), configured_policy(Home(), Config())
    first, second, third = (stat_transcript(source, each, policy) for each in source.discover())
    with workers.start_workers(PackedStats([first, second, third]), Redactor(), 1) as started:

        def read(stat):
            [batch] = started.read(stat, None)
            return [turn.text for turn in batch.turns], batch.are_turns_redacted

        assert read(second) == (["s2"], True)
        assert read(first) == (["s1"], False)
        sessions[2].say("more")
        assert read(stat_transcript(source, third.transcript, policy)) == (["s3", "more"], False)


def test_workers_are_given_jobs_only_a_little_ahead(home, monkeypatch):
    ids = [f"s{number}" for number in range(8)]
    for id in ids:
        Conversation(home, id).say(id)
    source, policy = ClaudeCode(os.environ), configured_policy(Home(), Config())
    backlog = [stat_transcript(source, each, policy) for each in source.discover()]
    given = []
    assign = workers.assign
    monkeypatch.setattr(workers, "assign", lambda *job: given.append(job[1]) or assign(*job))
    monkeypatch.setattr(workers, "JOBS_AHEAD", 2)
    with workers.start_workers(PackedStats(backlog), Redactor(), 2) as started:
        batches = [batch for at in (0, 1, 5, 4, 6) for batch in started.read(backlog[at], None)]
    assert given == [0, 1, 2, 5, 6, 7]
    assert [batch.turns[0].text for batch in batches] == ["s0", "s1", "s5", "s4", "s6"]
    assert [batch.are_turns_redacted for batch in batches] == [True, True, True, False, True]


@pytest.mark.anyio
async def test_a_watcher_has_workers_only_until_its_backlog_is_stored(home, tmp_path, received):
    session = Conversation(home, "s1").say("hello")
    async with open_connection(Home().history) as db, task_group() as tasks:
        stages = configured_capture(Home(), Config(), SqliteSink(db))
        watcher = Watcher(stages, tmp_path / "spool", on_stored=lambda: None)
        tasks.start_soon(watcher.run)
        await watcher.full_pass()
        await anyio.to_thread.run_sync(eventually, lambda: not running_workers())
        session.say("again")
        await watcher.catch_up(session.name, "")
        tasks.cancel_scope.cancel()
    assert len(received) == 1
    assert stored_texts() == {session.name: ["hello", "again"]}


def test_a_worker_that_is_stuck_on_a_file_ends_with_its_parent(home):
    os.mkfifo(stuck := home / "s1.jsonl")
    transcript = Transcript("s1", str(stuck), (str(stuck),))
    stat = TranscriptStat("claude-code:s1", ClaudeCode(os.environ), transcript, "", 0, 0)
    ours, theirs = socket.socketpair()
    with (
        theirs,
        subprocess.Popen([sys.executable, "-m", worker_process.__name__], stdin=theirs) as child,
    ):
        with ours:  # which the system closes however its process ends
            workers.prepare(ours, [stat], Redactor())
            workers.assign(ours, 0, stat)
            writer = os.open(stuck, os.O_WRONLY)  # this returns once the worker is reading
        assert child.wait(20) == 0
        os.close(writer)


def test_a_small_backlog_starts_no_worker(home, monkeypatch):
    monkeypatch.setattr(workers, "_child", None)
    Conversation(home, "s1").say("hello")
    assert ingest().turns == 1


def test_a_session_that_grows_is_no_backlog(home, monkeypatch):
    backlogs = []
    monkeypatch.setattr(capture, "worker_count", lambda size: backlogs.append(size) or 0)
    session = Conversation(home, "s1").say("hello")
    size = session.path.stat().st_size
    ingest()
    session.say("again")
    ingest()
    assert backlogs == [size, 0]
