"""Tests in which a server, or its database, dies while a batch is being stored."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from agent_memory.accounts.members import Members
from agent_memory.team.client import settings
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.settings import Settings
from agent_memory.team.server.backend import open_backend
from tests import support
from tests.agent_memory.team.machines import Machine
from tests.agent_memory.team.processes import ServerProcess
from tests.postgres import running_postgres
from tests.support import Conversation

# Together these make several batches.
SESSIONS = 30
MESSAGES = 100


@pytest.fixture
def ana(tmp_path):
    """A machine with a large history of the shop, which has not yet joined."""
    with Machine(tmp_path / "ana") as machine:
        shop = machine.clone()
        for number in range(SESSIONS):
            texts = (f"{number} {n} " + "ledger " * 200 for n in range(MESSAGES))
            Conversation(machine.home, f"session-{number}", shop).say(*texts)
        support.ingest()
        yield machine


def join(machine, server, backend):
    """Make a machine a member that shares the shop."""
    _, key = Members(backend.accounts).create_key("ana")
    settings.save(machine.store, Settings(server.url, key, "ana"))
    machine.share()


def stored(backend):
    """Return the turns in the team's space, by session."""
    with closing(backend.store("team")) as store, store.reading(None) as history:
        return support.turns_by_session(history)


def is_storing_a_later_batch(home, database_url):
    """Return whether one batch is stored, and another's transaction is open."""
    if database_url:
        import psycopg

        with psycopg.connect(database_url) as db:
            if db.execute("SELECT to_regclass('agent_memory_team.turns')").fetchone() == (None,):
                return False
            return db.execute(
                """SELECT 1 FROM pg_locks WHERE relation = 'agent_memory_team.turns'::regclass
                   AND mode = 'RowExclusiveLock'
                   AND EXISTS (SELECT 1 FROM agent_memory_team.turns)"""
            ).rowcount
    path = home.spaces / "team/history.db"
    if not path.exists():
        return False
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as db:
        has_some = False
        try:
            has_some = db.execute("SELECT 1 FROM turns").fetchone()
            db.execute("BEGIN IMMEDIATE" if has_some else "")
        except sqlite3.OperationalError:
            return has_some
    return False


@contextmanager
def in_mid_upload(home, database_url):
    """Run the block in the middle of an upload, which must then find the server unreachable."""
    with support.start("ingest", "--no-embed", stderr=subprocess.PIPE, encoding="utf-8") as ingest:
        while not is_storing_a_later_batch(home, database_url):
            assert ingest.poll() is None, "the upload was never caught in the act"
        yield
        assert "unreachable" in ingest.communicate()[1]
    assert ingest.returncode == 0


def check_resumes(machine, backend):
    """Check that only part has arrived, and that one exchange sends the rest."""
    arrived = sum(map(len, stored(backend).values()))
    assert 0 < arrived < SESSIONS * MESSAGES
    assert machine.exchange()["turn"] >= SESSIONS * MESSAGES - arrived
    assert stored(backend) == machine.turns()


def test_a_server_killed_in_mid_upload_loses_and_doubles_nothing(
    ana, server_home, database_url, backend
):
    with ServerProcess(server_home, database_url) as server:
        join(ana, server, backend)
        with in_mid_upload(server_home, database_url):
            server.kill()
        server.start()
        check_resumes(ana, backend)


@pytest.mark.postgres
def test_a_database_killed_in_mid_upload_loses_and_doubles_nothing(ana, server_home):
    with (
        running_postgres() as cluster,
        open_backend(server_home, url := cluster.new_database()) as backend,
        ServerProcess(server_home, url) as server,
    ):
        join(ana, server, backend)
        with in_mid_upload(server_home, url):
            cluster.crash()
        assert server.get("/healthz").status_code == 503
        with ana.team() as team, pytest.raises(UnavailableError, match="its database"):
            team.ask("hello", seconds=60)
        assert "agent_memory_database_up 0.0" in server.get("/metrics").text
        cluster.start()
        assert server.get("/healthz").status_code == 200
        check_resumes(ana, backend)
