"""The work of capture grows no faster than a session does. It is counted, not timed."""

import gc
import os
import shutil
import sys
from contextlib import closing

import pytest

from pipeline.model import Turn
from sinks.rows import ForgetRules, SessionRow, TurnRow
from sinks.sqlite import commit, lookup
from sinks.sqlite.timeline import Timeline
from sources import tailer
from sources.registry import SOURCES
from tests.sources.homes import LOGS, ClaudeLog
from tests.support import ingest


def lines_run_to_capture(runtime):
    """Count the lines of Python that run to capture an agent's only session."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    source = SOURCES[runtime](os.environ)
    [transcript] = source.discover()
    timeline = Timeline(SessionRow(1, "s1", runtime, "s1", "tag"), [], ForgetRules([]))
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with closing(source.read(transcript, None)) as batches:
            for batch in batches:
                timeline.apply(batch, 1)
    finally:
        sys.settrace(before)
    assert timeline.added
    return count


def add_exchanges(log, count):
    for number in range(count):
        log.append(log.user(f"step {number}"), log.assistant("done"))


@pytest.mark.parametrize("runtime", LOGS)
def test_four_times_the_prompts_take_four_times_the_steps(runtime, home):
    add_exchanges(log := LOGS[runtime](home), 100)
    short = lines_run_to_capture(runtime)
    add_exchanges(log, 300)
    assert lines_run_to_capture(runtime) < 4.2 * short


def test_four_times_the_rewinds_take_four_times_the_steps(home):
    log, costs = ClaudeLog(home), []
    for count in (100, 300):
        for _ in range(count):
            log.append(undone := log.user("typo"))
            log.append(log.user("again", parentUuid=undone["parentUuid"]), log.assistant("done"))
        costs.append(lines_run_to_capture("claude-code"))
    assert costs[1] < 4.2 * costs[0]


def test_reading_again_loads_each_stored_turn_a_few_times_at_most(home, monkeypatch):
    add_exchanges(log := ClaudeLog(home), 100)
    ingest()
    os.replace(shutil.copy(log.path, home / "copy"), log.path)
    loaded = []
    monkeypatch.setattr(tailer, "BATCH_BYTES", 2000)
    monkeypatch.setattr("pipeline.capture.QUEUE_BYTES", 2000)
    monkeypatch.setattr("pipeline.capture.BACKFILL_LINGER_SECONDS", 0)
    for module in (commit, lookup):
        monkeypatch.setattr(module, "TurnRow", lambda *row: loaded.append(row) or TurnRow(*row))
    assert ingest().turns == 0
    assert 200 <= len(loaded) <= 400


def test_a_commit_leaves_no_turn_for_the_garbage_collector(home, monkeypatch):
    """Collections are rare during a pass, so such turns would add to its peak memory."""
    add_exchanges(ClaudeLog(home), 3)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert ingest().turns == 6
        monkeypatch.setattr(SOURCES["claude-code"], "version", 99)
        assert ingest().transcripts == 1
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Turn | TurnRow)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
