import anyio
import pytest

from agent_memory.config import Config
from agent_memory.home import Home
from agent_memory.ingest import uploading
from agent_memory.server.team.backend import open_backend
from agent_memory.server.team.members import Members
from agent_memory.team import settings
from agent_memory.team.client import UnavailableError
from agent_memory.team.settings import Settings
from pipeline.bell import Bell
from tests import support
from tests.support import Conversation, eventually
from tests.team.machines import Machine
from tests.team.processes import ServerProcess


def test_the_watcher_captures_through_an_outage_and_uploads_after_it(server_home, tmp_path):
    with (
        open_backend(server_home, None) as backend,
        ServerProcess(server_home, None) as server,
        Machine(tmp_path / "ana") as ana,
    ):
        key = Members(backend.accounts).create_key("ana")[1]
        settings.save(ana.store, Settings(server.url, key, "ana"))
        ana.share()
        server.kill()
        with support.watching("--no-embed"):
            Conversation(ana.home, "one", ana.clone()).say("said while it was down")
            eventually(lambda: support.snippets("down"))
            eventually(lambda: "will try again" in ana.store.log.read_text())
            server.start()
            eventually(
                lambda: backend.replica("team").sessions_of("ana", "git.example.com/acme/shop"), 60
            )
        assert ana.run_json("ingest", "deferred") == {"deferred": []}
        assert key not in ana.store.log.read_text()


def test_failures_are_tried_again_ever_more_slowly_and_never_sooner_than_asked(monkeypatch):
    failures = [UnavailableError("Down.")] * 9 + [UnavailableError("Later.", "rate_limited", 900)]
    pauses = []

    def exchange_once(*_):
        raise failures.pop(0)

    async def sleep(seconds):
        pauses.append(seconds)
        if not failures:
            raise EOFError

    monkeypatch.setenv("AGENT_MEMORY_TEAM_URL", "https://memory.example.com")
    monkeypatch.setattr(uploading, "exchange_once", exchange_once)
    monkeypatch.setattr(uploading.anyio, "sleep", sleep)
    with pytest.raises(EOFError):
        anyio.run(uploading.keep_exchanging, Home(), Config(), Bell())
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] <= 4
    assert 150 <= pauses[8] <= uploading.LONGEST_PAUSE_SECONDS
    assert pauses[9] == 900
