"""What stored sessions gain from a new version of their source, with or without their files."""

from contextlib import closing

import anyio
import pytest
from msgspec.structs import replace

from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.ingest import factory, recovery
from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sinks.rows import ForgetRule
from sinks.sqlite.connection import open_connection
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.removal import forget
from sinks.sqlite.writer import SqliteSink
from tests.sinks.readings import part, rows, said, texts

CALL = said("Ask\nquestion: Tabs?", 2, "tool_call", call=1)
RESULT = said("Answered: Spaces", 2, "tool_result", call=1)
OLD = [said("go", 1), CALL, RESULT, said("Tool loaded.", 3), said("done", 3, "assistant")]
NEW = [
    *OLD[:2],
    replace(part(CALL, "Tabs?"), kind="assistant"),
    RESULT,
    part(RESULT, "Spaces"),
    replace(OLD[3], kind="context"),
    OLD[4],
]


class StandIn:
    """A source with one transcript, which gives a batch for each turn and can fail at one."""

    runtime = "any"

    def __init__(self, version, turns, fails_at=None):
        self.version = version
        self.turns = turns
        self.fails_at = fails_at

    def discover(self):
        return [Transcript("s", "s", revision=str(self.fails_at))] if self.turns else []

    def read(self, transcript, state):
        for number in range(int(state or 0), len(self.turns)):
            if number == self.fails_at:
                raise OSError("interrupted")
            yield Batch(
                Session("any", "s", cwd="/src/shop"),
                [replace(self.turns[number])],
                restart=not number,
                final=number + 1 == len(self.turns),
                state=b"%d" % (number + 1),
            )

    def recover(self, call, result, failed):
        return [call.partition("question: ")[2]], [result.partition("Answered: ")[2]]

    def reclassify(self, text):
        return text == "Tool loaded."


@pytest.fixture
def ingest(monkeypatch):
    """Run a pass over a source, and then recovery unless it is turned off."""

    async def run(recovers):
        home = Home()
        home.create()
        config = load_config(home.config)
        async with open_connection(home.history) as db:
            sink = SqliteSink(db)
            await factory.configured_capture(home, config, sink).run_once(lambda stats: None)
            if recovers:
                await recovery.recover_stored(home, config, sink)

    def ingest(source, recovers=True):
        for module in (factory, recovery):
            monkeypatch.setattr(module, "configured_sources", lambda config: [source])
        anyio.run(run, recovers)

    ingest(StandIn(1, OLD))
    return ingest


def is_stored(turns):
    return [(t.key, t.kind, t.text) for t in rows()] == [(t.key, t.kind, t.text) for t in turns]


def test_a_new_version_carries_on_after_an_interruption(ingest):
    ingest(StandIn(2, NEW, fails_at=3), recovers=False)
    ingest(StandIn(2, NEW), recovers=False)
    assert is_stored(NEW)


def test_a_session_with_no_file_is_recovered_and_nothing_doubles_when_it_returns(ingest):
    assert is_stored(OLD)
    ingest(StandIn(2, []))
    assert is_stored(NEW)
    refs = [turn.ref for turn in rows()]
    ingest(StandIn(2, []))
    ingest(StandIn(2, NEW))
    assert is_stored(NEW)
    assert [turn.ref for turn in rows()] == refs


def test_a_forgotten_result_is_not_recovered(ingest):
    with closing(connect(Home().history)) as db, transaction(db):
        forget.forget(db, [ForgetRule(key=RESULT.key)])
    ingest(StandIn(2, []))
    assert texts() == ["go", CALL.text, "Tabs?", "Tool loaded.", "done"]


def test_an_excluded_session_waits_until_it_is_admitted(ingest):
    Home().config.write_text('[capture]\nexclude_paths = ["/src/shop"]\n')
    ingest(StandIn(2, []))
    assert is_stored(OLD)
    Home().config.unlink()
    ingest(StandIn(2, []))
    assert is_stored(NEW)
