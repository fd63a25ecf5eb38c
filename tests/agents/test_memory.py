"""One memory for every agent, in place of their own."""

import json
import re

import pytest

from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.agents.checks import with_agents
from tests.agents.drivers import DRIVERS, ClaudeCode, Codex, GeminiCli, Grok, OpenCode1
from tests.agents.model import ASIDE
from tests.support import library

PATH = "/memories/rounding.md"
LESSON = "Round after the discount, never before."
DETAIL = "The ledger is kept in whole cents."  # too far down to be in an index line
NOTES = f"# Money\n\n{LESSON}\n\n{DETAIL}\n"
ADVICE = "has replaced your built-in memory"


def stored(path):
    with library() as opened:
        return Memories(opened, Caller()).read(path)


def append(path, text):
    path.write_text(path.read_text() + text)


def give_own_memory(agent):
    """Returns what shows that the model has it."""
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
    doctor = f"{agent.machine.program} doctor {agent.runtime} --json || true"
    checks = json.loads(agent.machine.run("sh", "-c", doctor))["checks"]
    return [c["detail"] for c in checks if (c["name"], c["status"]) == ("memory", "failure")]


@pytest.mark.parametrize("kinds", [(ClaudeCode, Codex), (Codex, ClaudeCode)], ids=["to", "fro"])
def test_what_one_agent_writes_is_in_the_others_start_note_and_again_after_compaction(
    machine, kinds
):
    writer, reader = (kind(machine) for kind in kinds)
    for agent in (writer, reader):
        agent.set_up("--memory")
    calls = writer.use("memory", command="create", path=PATH, file_text=LESSON)
    writing = writer.ask("Remember that.", *calls)
    assert ADVICE in writing.requests[0]
    memory = stored(PATH).memory
    assert (memory.agent, memory.session) == (writer.runtime, machine.captured(writing)["id"])

    line = f"{PATH}: {LESSON}"
    first = reader.ask("What do we know?")
    assert first.heard.count(line) == 1
    reader.compact(session := machine.captured(first)["native_id"])
    heard = reader.ask("And now?", session=session).heard
    assert ASIDE in heard  # the summary
    assert heard.count(line) == 1


@with_agents(ClaudeCode, Codex, Grok)
def test_the_switch_stops_an_agent_loading_its_own_memory_until_it_is_switched_back(agent):
    sign = give_own_memory(agent)
    agent.set_up()
    assert sign in agent.ask("What do we know?").heard

    agent.set_up("--memory")
    heard = agent.ask("What do we know now?").heard
    assert sign not in heard
    assert re.search(r"> /memories/\S+\.md: ", heard)

    agent.set_up("--no-memory")
    assert sign in agent.ask("And after that?").heard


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
    sign = give_own_memory(agent)
    agent.set_up("--memory")
    if name.isupper():
        machine.environment[name] = content
    else:
        machine.write(name, content)
    assert sign in agent.ask("What do we know?").heard
    assert any(name in failure for failure in memory_failures(agent))


@with_agents(*DRIVERS)
def test_a_command_that_an_agent_runs_is_known_to_be_its_own(agent, machine):
    agent.set_up()
    python = machine.program.replace("/bin/agent-memory", "/bin/python")
    code = "from agent_memory.connect.detect import calling_agent as b; print('by', *b(), '.')"
    machine.write("bin/whose", f"#!{python}\n{code}\n").chmod(0o755)
    turn = agent.ask_to_run("whose")
    session = None if type(agent) in (GeminiCli, OpenCode1) else machine.captured(turn)["id"]
    assert re.findall(r"by (\S+) (\S+:\S+|None) \.", turn.heard) == [(agent.runtime, str(session))]
