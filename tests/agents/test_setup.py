"""Each real agent, wired directly."""

import shutil

from tests.agents.checks import (
    EARLIER_ASK,
    NOTE,
    assert_briefed_and_searches,
    assert_doctor_passes,
    assert_uninstalls,
    store_earlier_session,
    with_agents,
)
from tests.agents.drivers import DRIVERS
from tests.agents.machine import texts

AWKWARD = 'Ana\'s "tools" folder'


@with_agents(*DRIVERS)
def test_an_agent_is_captured_briefed_and_searches_until_uninstall(agent, machine):
    agent.set_up()
    first = agent.ask(EARLIER_ASK)
    assert NOTE not in first.heard
    assert texts(machine.captured(first), "user") == [EARLIER_ASK]
    assert_briefed_and_searches(agent)
    assert_doctor_passes(agent)
    assert_uninstalls(agent)


@with_agents(*DRIVERS)
def test_the_program_may_be_at_an_awkward_path_and_then_be_deleted(agent, machine):
    store_earlier_session(machine)
    machine.install_program_in(AWKWARD)
    agent.set_up()
    assert_briefed_and_searches(agent)

    shutil.rmtree(machine.home / AWKWARD)
    turn = agent.ask_to_run("expr 40000 + 321")
    assert "40321" in turn.heard
    assert NOTE not in turn.heard


@with_agents(*DRIVERS)
def test_a_project_file_alone_has_a_session_captured(agent, machine):
    store_earlier_session(machine)
    machine.install_program_in(AWKWARD)
    agent.set_up("--project-dir", machine.project)
    assert_briefed_and_searches(agent)
    assert_doctor_passes(agent)
