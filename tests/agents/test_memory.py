"""Real agents share one memory, in place of their built-in ones."""

import json
import re

import pytest

from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.agents.checks import with_agents
from tests.agents.drivers import DRIVERS, ClaudeCode, Codex, GeminiCli, Grok, OpenCode1
from tests.agents.model import SUMMARY
from tests.support import owner_store

PATH = "/memories/rounding.md"
LESSON = "Round after the discount, never before."
DETAIL = "The ledger is kept in whole cents."  # too far down to be in an index line
NOTES = f"# Money\n\n{LESSON}\n\n{DETAIL}\n"
ADVICE = "has replaced your built-in memory"


def read_memory(path):
    with owner_store() as store:
        return Memories(store, Caller()).read(path)


def append(path, text):
    path.write_text(path.read_text() + text)


def give_own_memory(agent):
    """Give the agent a built-in memory, and return text that shows when the model has it."""
    machine = agent.machine
    if agent.runtime == "claude-code":
        slug = re.sub("[^A-Za-z0-9]", "-", str(machine.project))
        machine.write(f".claude/projects/{slug}/memory/MEMORY.md", NOTES)
    elif agent.runtime == "codex":
        append(machine.home / ".codex/config.toml", "\n[features]\nmemories = true\n")
        machine.write(".codex/memories/memory_summary.md", f"v1\n\n{NOTES}")
    else:
        append(machine.home / ".grok/config.toml", "\n[memory]\nenabled = true\n")
        machine.write(".grok/memory/MEMORY.md", NOTES)
        return "memory_search"
    return DETAIL


def memory_failures(agent):
    """Return the details of `doctor`'s failed memory checks for the agent."""
    doctor = f"{agent.machine.program} doctor {agent.runtime} --json || true"
    checks = json.loads(agent.machine.run("sh", "-c", doctor))["checks"]
    return [c["detail"] for c in checks if (c["name"], c["status"]) == ("memory", "failure")]


@pytest.mark.parametrize(
    "kinds", [(ClaudeCode, Codex), (Codex, ClaudeCode)], ids=["claude-to-codex", "codex-to-claude"]
)
def test_what_one_agent_writes_is_in_the_others_start_note_and_again_after_compaction(
    machine, kinds
):
    writer, reader = (kind(machine) for kind in kinds)
    for agent in (writer, reader):
        agent.set_up("--memory")
    calls = writer.use("memory", command="create", path=PATH, file_text=LESSON)
    writing = writer.ask("Remember that.", *calls)
    assert ADVICE in writing.requests[0]
    memory = read_memory(PATH).memory
    assert (memory.agent, memory.session) == (
        writer.runtime,
        machine.wait_for_session(writing)["id"],
    )

    line = f"{PATH}: {LESSON}"
    first = reader.ask("What do we know?")
    assert first.last_request.count(line) == 1
    session = machine.wait_for_session(first)["native_id"]
    reader.compact(session)
    heard = reader.ask("And now?", session=session).last_request
    assert SUMMARY in heard
    assert heard.count(line) == 1


@with_agents(ClaudeCode, Codex, Grok)
def test_the_switch_stops_an_agent_loading_its_own_memory_until_it_is_switched_back(agent):
    marker = give_own_memory(agent)
    agent.set_up()
    assert marker in agent.ask("What do we know?").last_request

    agent.set_up("--memory")
    heard = agent.ask("What do we know now?").last_request
    assert marker not in heard
    assert re.search(r"> /memories/\S+\.md: ", heard)

    agent.set_up("--no-memory")
    assert marker in agent.ask("And after that?").last_request


@pytest.mark.parametrize(
    ("agent", "name", "content"),
    [
        (ClaudeCode, "shop/.claude/settings.local.json", {"autoMemoryEnabled": True}),
        (ClaudeCode, "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "0"),
        (
            Codex,
            "shop/.codex/config.toml",
            "features.memories = true\nmemories.use_memories = true\n",
        ),
        (Grok, "GROK_MEMORY", "1"),
    ],
    indirect=["agent"],
)
def test_doctor_notices_what_gives_an_agent_its_own_memory_again(agent, machine, name, content):
    marker = give_own_memory(agent)
    agent.set_up("--memory")
    if name.isupper():
        machine.environment[name] = content
    else:
        machine.write(name, content)
    assert marker in agent.ask("What do we know?").last_request
    assert any(name in failure for failure in memory_failures(agent))


@with_agents(*DRIVERS)
def test_a_command_that_an_agent_runs_is_known_to_be_its_own(agent, machine):
    agent.set_up()
    python = machine.program.replace("/bin/agent-memory", "/bin/python")
    code = "from agent_memory.connect.detect import calling_agent as b; print('by', *b(), '.')"
    machine.write("bin/whose", f"#!{python}\n{code}\n").chmod(0o755)
    exchange = agent.ask_to_run("whose")
    session = (
        None if type(agent) in (GeminiCli, OpenCode1) else machine.wait_for_session(exchange)["id"]
    )
    assert re.findall(r"by (\S+) (\S+:\S+|None) \.", exchange.last_request) == [
        (agent.runtime, str(session))
    ]
