"""A result is left out only if its call really ran one of our tools or commands."""

import pytest

from sources.own_calls import is_own_call, is_own_command
from sources.recorder import Recorder

OURS = [
    "agent-memory search tax",
    "cd shop && agent-memory replay s1 | head -20",
    "(make; NO_COLOR=1 /opt/tools/bin/agent-memory sessions) 2>&1",
    '"/opt/my tools/agent-memory" handoff s1',
    'codex "Carry on: $(agent-memory handoff s1)"',
    "echo `agent-memory search tax`",
    "diff <(agent-memory replay a) b.txt",
    """bash -lc 'cd shop; agent-memory search "sales tax"'""",
    "bash <<'END'\nagent-memory search tax\nEND",
    "cat <<END\n$(agent-memory search tax)\nEND",
    "env -u PAGER A=b timeout -s KILL 5 .venv/bin/python3.12 -I -m agent_memory search tax",
    "uvx --from agent-memory-pipeline agent-memory search tax",
    "uv run --project . agent-memory memory list",
    "sudo -u dev agent-memory export",
    "ssh -p 22 box 'agent-memory search tax'",
    "ls | xargs -I {} agent-memory blame {}",
    'for q in a b; do agent-memory \\\n search "$q"; done',
    "AM=~/.local/bin/agent-memory; $AM search tax",
    "$(which agent-memory) search tax",
    'agent-memory "$@"',
]
MENTIONS = [
    "git commit -m 'document agent-memory search'",
    "git commit -m \"$(cat <<'END'\nagent-memory search is faster\nEND\n)\"",
    "grep -rn agent-memory search docs",
    "sudo grep agent-memory search",
    "echo 'a; agent-memory search tax'",
    "echo '$(agent-memory search tax)'",
    "cat > notes.md <<END\nagent-memory search tax\nEND",
    "ls # agent-memory search tax",
    "cd agent-memory && ls work",
    "pytest tests/agent_memory/work -q",
    "python -m pytest agent_memory search",
    "python -m my_agent_memory search x",
    "bash -c 'echo agent-memory search'",
    "command -v agent-memory",
    "agent-memory ingest",
    "echo 'agent-memory search (",
]


@pytest.mark.parametrize("command", OURS)
def test_our_command_is_known_however_it_is_started(command):
    assert is_own_command(command)


@pytest.mark.parametrize("command", MENTIONS)
def test_a_mention_is_no_command(command):
    assert not is_own_command(command)


@pytest.mark.parametrize(
    ("tool", "arguments", "is_own"),
    [
        ("mcp__plugin_agent-memory_agent-memory__work", {}, True),
        ("mcp__claude_ai_Agent_Memory__search", {}, True),
        ("mcp__my_agent_memory__search", {}, False),
        ("mcp__redis-agent-memory__search", {}, False),
        ("Task", {"prompt": "agent-memory search may help"}, False),
        ("Bash", {"command": "ls", "description": "agent-memory search"}, False),
        ("shell", {"command": ["zsh", "-lc", "agent-memory search x"]}, True),
        ("run_command", {"CommandLine": "agent-memory search x"}, True),
        ("exec", '{"command": "agent-memory search x"}', True),
        ("bash", "agent-memory search x", True),
        ("exec", "text(await tools.mcp__agent_memory__search({query: 'x'}))", True),
        ("exec", "text(await tools.exec_command({cmd: 'agent-memory search x'}))", True),
        ("exec", 'text(await tools.exec_command({cmd: "rg \\"agent-memory search\\""}))', False),
        ("exec", "text('tools.mcp__agent_memory__search()')", False),
        ("execute", {"code": 'tools["agent-memory"].search({})'}, True),
    ],
)
def test_a_call_is_judged_by_what_it_runs(tool, arguments, is_own):
    assert is_own_call(tool, arguments) == is_own


def test_an_id_that_is_used_again_means_the_later_call():
    out = Recorder()
    for command in ("agent-memory search tax", "ls"):
        out.add_call(1, "call_0", "Bash", {"command": command})
    assert out.output("call_0", "cart.py") == "cart.py"
