"""The `code` and `sync` adapters pass on the notice about a team server, even with an error."""

from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from agent_memory.app import team_sync
from agent_memory.cli.main import app
from tests.support import call_tool

NOTICE = "The team server did not answer."


class FailingTeamSync:
    """Stands in for a team whose server answers the fetch, but not the send."""

    notice = None

    def send(self):
        self.notice = NOTICE


@pytest.fixture(autouse=True)
def failing_team(repo, monkeypatch):
    @contextmanager
    def synced_with_team(store):
        yield FailingTeamSync()

    monkeypatch.setattr(team_sync, "synced_with_team", synced_with_team)


def test_a_tool_ends_its_reply_or_its_error_with_the_notice():
    assert call_tool("code", action="anchor", ref="settle").endswith(f"current.\n{NOTICE}")
    assert call_tool("sync", action="status").endswith(f"\n{NOTICE}")
    error = call_tool("code", action="recall", ref="nothing")
    assert "no symbol" in error
    assert error.endswith(f"\n{NOTICE}")


@pytest.mark.parametrize("command", ["code anchor settle", "code recall nothing", "sync"])
def test_a_command_prints_the_notice_once_and_keeps_it_out_of_its_json(command):
    result = CliRunner().invoke(app, [*command.split(), "--json"])
    assert result.stderr.count(NOTICE) == 1
    assert NOTICE not in result.stdout
