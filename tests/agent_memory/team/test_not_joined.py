"""A machine in no team loads neither a member's side of teams nor the server's."""

import os

import pytest

from tests.support import Conversation, ingest, run

COMMANDS = [
    ["search", "zeppelin", "--mode", "keyword"],
    ["replay", "earlier"],
    ["memory", "edit", "lesson.md", "--from", "-"],
    ["work", "create_task", "--title", "Mend the seam"],
    ["ingest", "--no-embed"],
    ["status"],
    ["forget", "earlier", "--yes"],
    ["setup", "--plan"],
    ["mcp"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_command_loads_only_the_check_for_a_team(home, command):
    Conversation(home, "earlier", home).say("Why did the zeppelin leak?", "A seam split.")
    ingest()
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    stdin = "Check the seams." if "-" in command else ""
    done = run(*command, stdin=stdin, env=environment, fork=False)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "agent_memory.cli.main" in imported
    of_teams = {name for name in imported if name.startswith("agent_memory.team.")}
    assert of_teams <= {"agent_memory.team.joined"}
