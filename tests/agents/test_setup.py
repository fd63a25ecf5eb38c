"""`setup` connects each real agent without a plugin, and `uninstall` disconnects it."""

import shutil

from agent_memory.mcp.instructions import INSTRUCTIONS
from tests.agents.checks import (
    EARLIER_PROMPT,
    START_NOTE,
    assert_doctor_passes,
    assert_gets_start_note_and_searches,
    assert_uninstalls,
    store_earlier_session,
    with_agents,
)
from tests.agents.drivers import DRIVERS
from tests.agents.drivers.claude_code import ClaudeCode
from tests.agents.machine import texts

AWKWARD = 'Ana\'s "tools" folder'


@with_agents(*DRIVERS)
def test_an_agent_is_captured_gets_the_start_note_and_searches_until_uninstall(agent, machine):
    agent.set_up()
    first = agent.ask(EARLIER_PROMPT)
    assert START_NOTE not in first.last_request
    assert texts(machine.wait_for_session(first), "user") == [EARLIER_PROMPT]
    assert_gets_start_note_and_searches(agent)
    assert_doctor_passes(agent)
    assert_uninstalls(agent)


@with_agents(*DRIVERS)
def test_the_program_may_be_at_an_awkward_path_and_then_be_deleted(agent, machine):
    store_earlier_session(machine)
    machine.install_program_in(AWKWARD)
    agent.set_up()
    assert_gets_start_note_and_searches(agent)

    shutil.rmtree(machine.home / AWKWARD)
    exchange = agent.ask_to_run("expr 40000 + 321")
    assert "40321" in exchange.last_request
    assert START_NOTE not in exchange.last_request


@with_agents(*DRIVERS)
def test_a_project_file_alone_has_a_session_captured(agent, machine):
    store_earlier_session(machine)
    machine.install_program_in(AWKWARD)
    agent.set_up("--project-dir", machine.project)
    assert_gets_start_note_and_searches(agent)
    assert_doctor_passes(agent)


@with_agents(ClaudeCode)
def test_the_first_request_holds_our_instructions_ten_times_in_ten(agent):
    agent.set_up()
    first_requests = [agent.ask("Are you there?").requests[0] for _ in range(10)]
    assert [INSTRUCTIONS in request for request in first_requests] == [True] * 10
