"""What several tests ask of a connected agent."""

import json
import re

import pytest

from pipeline.refs import REF
from tests.agents.machine import texts
from tests.support import Conversation, ingest

NOTE = "Where work on shop left off"
EARLIER_ASK = "Why is the invoice total wrong?"


def with_agents(*drivers):
    return pytest.mark.parametrize("agent", drivers, indirect=True, ids=lambda kind: kind.__name__)


def store_earlier_session(machine, *calls):
    session = Conversation(machine.home, "earlier", machine.project).say(EARLIER_ASK)
    for call in calls:
        session.call(*call)
    session.record("assistant", "Rounding came before the discount.")
    ingest()


def assert_briefed_and_searches(agent):
    """With no permission flag, in a session that the hooks store without what it recalled."""
    turn = agent.ask("Look that up.", *agent.use("search", query="invoice"))
    assert turn.requests[0].count(NOTE) == turn.heard.count(NOTE) == 1
    assert turn.heard.count(EARLIER_ASK) == 2, turn.heard  # in the note, and as the hit
    session = agent.machine.captured(turn)
    assert session["agent"] == agent.runtime
    assert texts(session, "user") == [turn.prompt]
    assert not [text for text in texts(session) if NOTE in text or EARLIER_ASK in text]
    placeholder = texts(session, "tool_result")[-1]
    assert placeholder.startswith("[agent-memory result: ")
    assert REF.search(placeholder)


def assert_doctor_passes(agent):
    """It may warn that there is no service or codegraph, but of nothing to do with the agent."""
    checks = json.loads(agent.machine.agent_memory("doctor", agent.runtime, "--json"))["checks"]
    troubled = {check["subject"] for check in checks if check["status"] != "ok"}
    assert troubled - {"codegraph"} == {"service"}, checks


def assert_uninstalls(agent):
    agent.machine.agent_memory("uninstall", "--yes", agent.runtime)
    assert EARLIER_ASK not in agent.ask("Are you there?").heard
    for path in (agent.machine.home / name for name in agent.settings):
        left = path.read_text() if path.exists() else ""
        assert "agent-memory" not in re.sub(agent.own_record, "", left), left
