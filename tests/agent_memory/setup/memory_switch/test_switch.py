"""The switch from each agent's own memory to ours, and back."""

import tomllib

import pytest

from agent_memory.app.hook_context.session_start import start_note
from agent_memory.cli.setup import installed_parts
from agent_memory.connect.registry import AGENTS
from agent_memory.doctor.memory_switch import memory_checks
from tests.agent_memory.setup.memory_switch.support import (
    SETTINGS,
    SHOP,
    command,
    read_setting,
    setup,
    stored_memories,
    write,
)
from tests.support import call_tool, tree

pytestmark = pytest.mark.usefixtures("shop")

OFF = {
    "claude-code": {"autoMemoryEnabled": False},
    "codex": {
        "features.memories": False,
        "memories.use_memories": False,
        "memories.generate_memories": False,
    },
    "grok": {"memory.enabled": False, "memory_v2.enabled": False},
    "copilot-cli": {"memory": False},
}
EARLIER = [
    *((runtime, None) for runtime in SETTINGS),
    ("claude-code", '{\n    "autoMemoryEnabled": true,\n    "model": "opus"\n}\n'),
    ("claude-code", '\ufeff{\r\n  "model": "opus"\r\n}\r\n'),
    ("claude-code", '{"autoMemoryEnabled": false}'),
    ("codex", 'model = "o9"\n\n[features]\nmemories = true  # try it\napps = false\n'),
    ("codex", "features.memories = true\nmemories = { use_memories = true }\n"),
    ("grok", "[memory]\nenabled = true\n\n[memory.search]\nmax_results = 3\n"),
    ("grok", "[memory.search]\nmax_results = 3\n"),
    ("copilot-cli", '{\n  // mine\n  "memory": true,\n}\n'),
]


def failures(runtime):
    """Return the failures that `doctor` finds in an agent's memory settings."""
    checks = list(memory_checks(installed_parts(), AGENTS[runtime]))
    assert checks
    return [check.detail for check in checks if check.status == "failure"]


@pytest.mark.parametrize(("runtime", "earlier"), EARLIER)
def test_the_switch_turns_its_own_memory_off_and_either_way_back_is_exact(home, runtime, earlier):
    file = home / SETTINGS[runtime]
    if earlier:
        write(file, earlier)
    untouched = tree(home)
    setup(runtime)
    connected = tree(home)
    setup(runtime, "--memory")
    assert {key: read_setting(file, key) for key in OFF[runtime]} == OFF[runtime]
    assert not failures(runtime)

    switched = tree(home)
    command("update")
    setup(runtime)
    assert "nothing to change" in setup(runtime, "--memory")
    assert tree(home) == switched

    setup(runtime, "--no-memory", "--no-hooks", "--no-mcp")
    assert tree(home) == connected
    setup(runtime, "--memory")
    command("uninstall", "--yes")
    assert tree(home) == untouched


def test_the_way_back_is_to_the_value_at_the_switch_and_keeps_later_changes(home):
    file = home / SETTINGS["codex"]
    setup("codex")
    write(file, file.read_text() + "\n[features]\nmemories = true\n")
    setup("codex", "--memory")
    later = file.read_text().replace("use_memories = false", "use_memories = true")
    write(file, f'model = "o9"\n{later}')
    command("uninstall", "--yes")
    assert tomllib.loads(file.read_text()) == {
        "model": "o9",
        "features": {"memories": True},
        "memories": {"use_memories": True},
    }


def test_neither_yes_nor_plan_nor_no_switches_but_the_offer_can_be_taken(home):
    write(home / ".codex/memories/MEMORY.md", "Use pnpm.")
    before = tree(home.parent)
    shown = command("setup", "codex", "--memory", "--plan")
    assert "import  ~/.codex/memories/MEMORY.md" in shown
    assert "config.toml  MCP server, its own memory" in shown
    assert tree(home.parent) == before

    assert "setup --memory" in setup("codex")
    for answer in ("n\n", "\n", ""):
        assert "Switch to the shared memory?" in command("setup", "codex", answers=answer)
    assert (stored_memories(), read_setting(home / SETTINGS["codex"], "features.memories")) == (
        {},
        None,
    )

    command("setup", "codex", answers="y\n")
    assert stored_memories() == {"/memories/codex/MEMORY.md": "Use pnpm."}
    assert read_setting(home / SETTINGS["codex"], "features.memories") is False
    assert "Switch to" not in command("setup", "codex")


def test_an_agent_with_no_memory_of_its_own_is_left_as_it_is(home):
    others = [runtime for runtime in AGENTS if runtime not in (*SETTINGS, "gemini-cli")]
    setup(*others)
    before = tree(home)
    assert setup(*others, "--memory").count("nothing to change") == len(others)
    assert tree(home) == before


def test_it_says_what_it_cannot_do_for_copilot_and_gemini(home, shop):
    write(home / ".gemini/GEMINI.md", "Answer in French.")
    write(home / ".gemini/tmp/shop/.project_root", f"{shop}\n")
    write(home / ".gemini/tmp/shop/memory/MEMORY.md", "Use pnpm.")
    shown = setup("copilot-cli", "gemini-cli", "--memory")
    assert "GitHub holds for Copilot are not imported" in shown
    assert "No off switch is known" in shown
    assert stored_memories() == {
        "/memories/gemini-cli/GEMINI.md": "Answer in French.",
        f"{SHOP}/gemini-cli/MEMORY.md": "Use pnpm.",
    }
    assert "replaced your built-in" in start_note(str(shop), "gemini-cli:1", 9500)
    assert "back to its own memory" in setup("gemini-cli", "--no-memory")
    assert "replaced your built-in" not in start_note(str(shop), "gemini-cli:1", 9500)


def test_a_switched_agent_is_told_of_the_tool_even_when_memory_is_empty(shop):
    setup("codex", "--memory")
    assert "`memory` tool has replaced your built-in" in start_note(str(shop), "codex:1", 9500)
    assert start_note(str(shop), "claude-code:1", 9500) == ""


@pytest.mark.parametrize("way", [("uninstall",), ("setup", "codex", "--no-service", "--no-memory")])
def test_the_way_back_offers_what_was_learned_since_as_files(home, way):
    write(home / ".codex/memories/MEMORY.md", "Imported.")
    call_tool("memory", command="create", path="/memories/old.md", file_text="Before.")
    setup("codex", "--memory")
    call_tool("memory", command="create", path="/memories/new.md", file_text="Since.")
    assert "Offer to write" in command(*way, "--plan")
    assert "(1 file)" in command(*way, answers="y\ny\n")
    files = {file.name: file.read_text() for file in home.glob("learned-by-agents-*/**/*.md")}
    assert files == {"new.md": "Since."}
    assert len(stored_memories()) == 3


@pytest.mark.parametrize(
    ("runtime", "name", "content"),
    [
        ("claude-code", ".claude/settings.json", "{}"),
        ("claude-code", "my_shop/.claude/settings.json", '{"autoMemoryEnabled": true}'),
        (
            "claude-code",
            "my_shop/.claude/settings.local.json",
            '{"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "0"}}',
        ),
        ("claude-code", "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "false"),
        ("codex", "my_shop/.codex/config.toml", "[features]\nmemories = true\n"),
        ("grok", ".grok/config.toml", "memory.enabled = false\nmemory_v2.enabled = true\n"),
        ("grok", "GROK_MEMORY", "1"),
        ("copilot-cli", ".copilot/settings.json", '{"memory": true}'),
    ],
)
def test_doctor_notices_a_built_in_memory_that_is_on_again(
    home, shop, monkeypatch, runtime, name, content
):
    setup(runtime, "--memory")
    if name.isupper():
        monkeypatch.setenv(name, content)
    else:
        write(home / name, content)
    (shop / "src").mkdir()
    monkeypatch.chdir(shop / "src")
    [failure] = failures(runtime)
    assert name in failure
