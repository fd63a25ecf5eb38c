"""Setup steps and assertions that the tests of real agents share."""

import json
import re

import pytest

from pipeline.refs import REF
from tests.agents.machine import texts
from tests.support import Conversation, ingest

START_NOTE = "Where work on shop left off"
EARLIER_PROMPT = "Why is the invoice total wrong?"


def with_agents(*drivers):
    """Run a test once for each driver class, which it receives as the `agent` fixture."""
    return pytest.mark.parametrize("agent", drivers, indirect=True, ids=lambda kind: kind.__name__)


def store_earlier_session(machine, *calls):
    """Store a Claude Code session in the project, with these tool calls, for a start note."""
    session = Conversation(machine.home, "earlier", machine.project).say(EARLIER_PROMPT)
    for call in calls:
        session.call(*call)
    session.record("assistant", "Rounding came before the discount.")
    ingest()


def assert_gets_start_note_and_searches(agent):
    """Assert that the agent gets the start note and can search with no permission flag.

    The hooks must also store its session, without the text that it recalled.
    """
    exchange = agent.ask("Look that up.", *agent.use("search", query="invoice"))
    assert exchange.requests[0].count(START_NOTE) == exchange.last_request.count(START_NOTE) == 1
    # Once in the start note, and once as the search's hit.
    assert exchange.last_request.count(EARLIER_PROMPT) == 2, exchange.last_request
    session = agent.machine.wait_for_session(exchange)
    assert session["agent"] == agent.runtime
    assert texts(session, "user") == [exchange.prompt]
    assert not [text for text in texts(session) if START_NOTE in text or EARLIER_PROMPT in text]
    placeholder = texts(session, "tool_result")[-1]
    assert placeholder.startswith("[agent-memory result: ")
    assert REF.search(placeholder)


def assert_doctor_passes(agent):
    """Assert that `doctor` warns of nothing but the missing service and perhaps codegraph."""
    checks = json.loads(agent.machine.agent_memory("doctor", agent.runtime, "--json"))["checks"]
    not_ok = {check["subject"] for check in checks if check["status"] != "ok"}
    assert not_ok - {"codegraph"} == {"service"}, checks


def assert_uninstalls(agent):
    """Uninstall, and assert that the agent gets no start note and its settings are clean."""
    agent.machine.agent_memory("uninstall", "--yes", agent.runtime)
    assert EARLIER_PROMPT not in agent.ask("Are you there?").last_request
    for path in (agent.machine.home / name for name in agent.settings):
        left = path.read_text() if path.exists() else ""
        assert "agent-memory" not in re.sub(agent.plugin_residue, "", left), left
