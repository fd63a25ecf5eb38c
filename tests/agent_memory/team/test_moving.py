"""A team outlives its server's move to PostgreSQL, and a restore from backup."""

import shutil
from unittest import mock

import pytest

from agent_memory.team.client import settings
from agent_memory.team.server.backend import open_backend
from tests import support
from tests.agent_memory.team.histories import session, turn
from tests.agent_memory.team.knowledge_member import Member
from tests.agent_memory.team.machines import Machine, Server
from tests.agent_memory.team.processes import ServerProcess
from tests.agent_memory.team.task_member import TaskMember
from tests.postgres import BLANK
from tests.support import Conversation
from tests.web_server import serving


@pytest.fixture
def operator(server_home, tmp_path):
    """The machine of the person who runs the server, using the server's home."""
    machine = Machine(tmp_path / "operator")
    machine.variables["AGENT_MEMORY_HOME"] = str(server_home.folder)
    return machine


@pytest.fixture
def template_url(cluster):
    """The blank database, since an operator moves to one."""
    return cluster.url(BLANK)


@pytest.fixture
def team(server_home, tmp_path):
    """Two members who have shared a memory, sessions and a task with a server that has stopped."""
    with serving(home=server_home) as site:
        server = Server(site, tmp_path)
        ana = Member(server, "ana")
        ben = TaskMember(server.machine("ben"), "team")
        ana.write("cents.md", "Amounts are in cents.")
        ana.machine.share("diary", "private")
        with ana.machine:
            Conversation(ana.machine.home, "shared", ana.root).say("refunds retry", "twice")
            Conversation(ana.machine.home, "own", ana.machine.clone("diary")).say("refunds bore me")
            support.ingest()
        ana.machine.exchange()
        ben.begin("Store cents")
    return ana, ben


def check_carries_on(team, server):
    """Check that old and new members find everything of `team` on another server."""
    ana, ben = team
    for machine in (ana.machine, ben.machine):  # a test's server does not keep its address
        joined = settings.load(machine.store)
        settings.save(machine.store, joined._replace(url=server.url))
    ben("complete_task")
    for member, found in [("ana", ["own", "shared"]), ("cy", ["shared"])]:
        newcomer = Member(server, member, f"new-{member}", shares=False)
        hits = newcomer.machine.run_json("search", "refunds", "--mode", "keyword")["hits"]
        assert sorted(hit["session"].removeprefix("claude-code:") for hit in hits) == found
        newcomer.sync()
        assert newcomer.texts() == {"cents.md": "Amounts are in cents."}


@pytest.mark.postgres
def test_members_carry_on_after_a_move_that_was_interrupted(
    team, operator, server_home, postgres_url, tmp_path
):
    from agent_memory.team.server import migrate_to_postgres

    operator.run("memory", "edit", "/memories/own.md", "--from", "-", stdin="Not the team's.")
    url = postgres_url
    with (
        open_backend(server_home, None) as source,
        open_backend(server_home, url) as target,
        mock.patch.object(migrate_to_postgres, "_ACCOUNT_TABLES", ["members", "no_such_table"]),
        pytest.raises(Exception, match="no_such_table"),
    ):
        migrate_to_postgres.move_team(source, target, lambda *_: None)
    with open_backend(server_home, url) as target:
        target.replica("team").receive("ana", [session("unshared-since", turn(1, "refunds"))])

    moved = operator.run_json("team", "move", "--database-url", url)["moved"]
    assert moved == {"member": 2, "session": 2, "turn": 3, "memory": 1, "anchor": 0, "task": 1}
    again = operator.run("team", "move", "--database-url", url, check=False)
    assert "already has a team" in again.stderr
    shutil.rmtree(server_home.spaces)
    with serving(home=server_home, database_url=url) as site:
        check_carries_on(team, Server(site, tmp_path))
        with site.db.reading() as sql:
            assert sql.rows("SELECT 1 FROM memories") == []


def test_a_store_is_not_moved_while_it_is_served(operator, server_home):
    with ServerProcess(server_home, None):
        refused = operator.run("team", "move", "--database-url", "postgresql:///", check=False)
    assert "Stop `agent-memory serve` first" in refused.stderr


def test_members_carry_on_after_a_restore_from_backup(team, operator, server_home, tmp_path):
    copies = operator.run_json("backup", tmp_path / "copy.db")
    shutil.rmtree(server_home.spaces)
    for file in server_home.folder.glob("*.db*"):
        file.unlink()
    shutil.move(copies["knowledge_path"], server_home.knowledge)
    shutil.move(copies["spaces_path"], server_home.spaces)
    with serving(home=server_home) as site:
        check_carries_on(team, Server(site, tmp_path))
