"""The plugins, installed by the agents' own commands."""

from tests.agents.checks import (
    assert_doctor_passes,
    assert_gets_start_note_and_searches,
    assert_uninstalls,
    store_earlier_session,
    with_agents,
)
from tests.agents.drivers import ClaudeCode, Codex
from tests.agents.drivers.driver import REPOSITORY

with_plugins = with_agents(ClaudeCode, Codex)


@with_plugins
def test_the_repositorys_plugin_installs_by_hand(agent, machine):
    store_earlier_session(machine)
    machine.put_on_path(machine.program)
    agent.install_plugin(REPOSITORY)
    assert_gets_start_note_and_searches(agent)


@with_plugins
def test_setup_installs_a_plugin_that_update_follows_and_uninstall_removes(agent, machine):
    store_earlier_session(machine)
    machine.install_program_in("old")
    agent.set_up("--plugin")
    assert_doctor_passes(agent)
    assert "nothing to change" in machine.agent_memory("update")

    (machine.home / "old/agent-memory").unlink()
    machine.install_program_in("Ana's new")
    machine.agent_memory("update")
    agent.do_manual_steps()
    assert_gets_start_note_and_searches(agent)
    assert_doctor_passes(agent)
    assert_uninstalls(agent)
