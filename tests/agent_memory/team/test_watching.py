"""Tests of background work: the watcher's uploads and retries, and the server's scrubbing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest

from agent_memory.accounts.members import Members
from agent_memory.app import team_upload
from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.team.client import settings
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.settings import Settings
from agent_memory.team.server import maintenance
from agent_memory.team.server.backend import open_backend
from pipeline.concurrency import Notify
from sinks.sqlite.database import connect
from sinks.sqlite.edits import needs_scrub
from tests import support
from tests.agent_memory.team.histories import session
from tests.agent_memory.team.machines import Machine
from tests.agent_memory.team.processes import ServerProcess
from tests.support import Conversation, eventually
from tests.web_server import serving


def test_the_watcher_captures_through_an_outage_and_uploads_after_it(server_home, tmp_path):
    with (
        open_backend(server_home, None) as backend,
        ServerProcess(server_home, None) as server,
        Machine(tmp_path / "ana") as ana,
    ):
        _, key = Members(backend.accounts).create_key("ana")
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

    def replicate_once(*_):
        raise failures.pop(0)

    async def sleep(seconds):
        pauses.append(seconds)
        if not failures:
            raise EOFError

    monkeypatch.setenv("AGENT_MEMORY_TEAM_URL", "https://memory.example.com")
    monkeypatch.setattr(team_upload, "replicate_once", replicate_once)
    monkeypatch.setattr(team_upload.anyio, "sleep", sleep)
    with pytest.raises(EOFError):
        anyio.run(team_upload.keep_replicating, Home(), Config(), Notify())
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] <= 4
    assert 150 <= pauses[8] <= team_upload.LONGEST_PAUSE_SECONDS
    assert pauses[9] == 900


def test_only_one_hooks_pass_waits_behind_an_exchange_that_hangs(monkeypatch):
    exchanges = []
    home = Home()
    settings.save(home, Settings("https://memory.example.com", "amk_1"))
    monkeypatch.setattr(team_upload, "replicate_once", lambda *_: exchanges.append(1))
    with ThreadPoolExecutor(3) as pool, locks.Lock(home.folder / store_files.PUSH_LOCK) as hanging:
        hanging.wait()
        passes = [
            pool.submit(team_upload.replicate_unless_queued, home, Config()) for _ in range(3)
        ]
        eventually(lambda: sum(each.done() for each in passes) == 2)
        assert exchanges == []
    assert exchanges == [1]


def test_removed_text_is_scrubbed_though_nothing_can_be_embedded(
    server_home, tmp_path, monkeypatch
):
    monkeypatch.setattr(maintenance, "SCRUB_SECONDS", 0.05)
    server_home.config.write_text('[embedding]\nmodel = "./no-such-model"\n')
    with serving(home=server_home) as site:
        backend = site.app.state.backend
        replica = backend.replica("team")
        replica.receive("ana", [session("kept", "hello"), session("gone", "the safe is blue")])
        replica.remove("ana", ["codex:gone"])
        maintenance.mark(backend, "team")
        file = server_home.spaces / "team/history.db"
        with closing(connect(file)) as db:
            eventually(lambda: not needs_scrub(db))
        assert b"the safe" not in file.read_bytes()
