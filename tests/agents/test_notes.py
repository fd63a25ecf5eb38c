"""The context that hooks give reaches a real agent's model, and only once."""

from tests.agents.checks import START_NOTE, store_earlier_session, with_agents
from tests.agents.drivers import (
    ClaudeCode,
    Codex,
    CopilotCli,
    GeminiCli,
    Grok,
    OpenCode1,
    OpenCode2,
)
from tests.agents.drivers.driver import REPOSITORY
from tests.agents.machine import texts
from tests.agents.model import SUMMARY
from tests.support import contents

FETCH = "gh issue view 12 -R owner/repo"
FETCH_NOTICE = "an earlier session fetched github.com/owner/repo#12"


def store_earlier_fetch(machine):
    """Store a session that fetched an issue, and install a fake `gh` that fetches it again."""
    store_earlier_session(machine, ("Bash", {"command": FETCH}, "Totals are a cent off"))
    machine.write("bin/gh", "#!/bin/sh\necho Totals are two cents off\n").chmod(0o755)


def assert_context_comes_once(agent):
    """Assert that the model gets the start note and the notice of the earlier fetch once each."""
    exchange = agent.ask_to_run(FETCH)
    assert "Totals are two cents off" in exchange.last_request
    assert (exchange.last_request.count(START_NOTE), exchange.last_request.count(FETCH_NOTICE)) == (
        1,
        1,
    )
    session = agent.machine.wait_for_session(exchange)
    assert texts(session, "user") == [exchange.prompt]
    assert not [text for text in texts(session) if START_NOTE in text]
    assert sorted(each["agent"] for each in contents().values()) == ["claude-code", agent.runtime]


@with_agents(ClaudeCode, Codex, Grok, CopilotCli, GeminiCli)
def test_the_model_hears_of_an_earlier_copy_of_what_it_fetches(agent, machine):
    store_earlier_fetch(machine)
    agent.set_up()
    assert_context_comes_once(agent)


@with_agents(ClaudeCode, Grok, CopilotCli, GeminiCli)
def test_the_model_hears_once_how_an_earlier_session_got_past_its_error(agent, machine):
    store_earlier_session(
        machine,
        ("Bash", {"command": "totals"}, "error: /srv/a/rates.db:12 has no table for VAT", True),
        ("Bash", {"command": "load-rates --all"}, ""),
        ("Bash", {"command": "totals"}, "12.50"),
    )
    failing = "#!/bin/sh\necho error: /tmp/b/rates.db:$1 has no table for VAT >&2; exit 1\n"
    machine.write("bin/totals", failing).chmod(0o755)
    agent.set_up()
    calls = [agent.shell("totals 7"), agent.shell("totals 8")]
    exchange = agent.ask("Add them up.", *calls, options=agent.allow_shell)
    assert [request.count("load-rates") for request in exchange.requests] == [0, 1, 1]
    assert not [text for text in texts(machine.wait_for_session(exchange)) if "load-rates" in text]


@with_agents(ClaudeCode, Codex)
def test_a_plugin_direct_wiring_and_a_project_file_give_each_note_once(agent, machine):
    store_earlier_fetch(machine)
    machine.put_on_path(machine.program)
    agent.set_up()
    machine.agent_memory("hook", "init", agent.runtime)
    agent.install_plugin(REPOSITORY)
    assert_context_comes_once(agent)


@with_agents(OpenCode1, OpenCode2, GeminiCli)
def test_direct_wiring_and_a_project_file_give_the_note_once(agent, machine):
    store_earlier_session(machine)
    agent.set_up()
    machine.agent_memory("hook", "init", agent.runtime)
    assert agent.ask("Where were we?").last_request.count(START_NOTE) == 1


@with_agents(Grok, CopilotCli)
def test_running_claude_codes_hooks_as_well_doubles_no_note(agent, machine):
    store_earlier_fetch(machine)
    machine.agent_memory("setup", "--yes", "--no-service", "claude-code", agent.runtime)
    for runtime in ("claude-code", agent.runtime):
        machine.agent_memory("hook", "init", runtime)
    assert_context_comes_once(agent)


@with_agents(Grok, CopilotCli)
def test_an_agent_that_runs_only_claude_codes_hooks_is_answered_as_itself(agent, machine):
    store_earlier_fetch(machine)
    machine.agent_memory("setup", "--yes", "--no-service", "claude-code")
    machine.agent_memory("hook", "init", "claude-code")
    exchange = agent.ask_to_run(FETCH)
    assert exchange.last_request.count(FETCH_NOTICE) == 1
    assert machine.wait_for_session(exchange)["agent"] == agent.runtime


@with_agents(ClaudeCode, Codex, CopilotCli, OpenCode1, OpenCode2, GeminiCli)
def test_the_model_has_the_note_once_after_a_resume_and_after_compaction(agent, machine):
    store_earlier_session(machine)
    agent.set_up()
    first = agent.ask("Where were we?")
    session = machine.wait_for_session(first)["native_id"]
    assert agent.ask("Go on.", session=session).last_request.count(START_NOTE) == 1

    agent.compact(session)
    heard = agent.ask("And then?", session=session).last_request
    assert SUMMARY in heard
    assert heard.count(START_NOTE) == 1
