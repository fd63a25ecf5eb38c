"""The `setup`, `update` and `uninstall` commands."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest

from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from agent_memory.setup.marketplace import marketplace_files
from sources.registry import BUILT_IN
from tests.support import COMMAND, FIXTURES, Conversation, run, run_json, search, tree

pytestmark = pytest.mark.usefixtures("bare_path")

PROJECT_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "grok": ".grok/hooks/agent-memory.json",
    "devin": ".devin/hooks.v1.json",
    "copilot-cli": ".github/hooks/agent-memory.json",
    "cursor": ".cursor/hooks.json",
    "opencode": ".opencode/plugins/agent-memory.js",
    "antigravity-cli": ".agents/hooks.json",
    "gemini-cli": ".gemini/settings.json",
}


def setup(*arguments, **options):
    """Run `setup` without questions or a service."""
    return run("setup", "--yes", "--no-service", *arguments, **options)


def files_in(folder):
    """Return the relative paths of all files under a folder."""
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def read_json(path):
    return json.loads(path.read_bytes())


def edit_json(path, edit):
    """Change a JSON file as a user might, by calling `edit` on its data."""
    data = read_json(path)
    edit(data)
    path.write_text(json.dumps(data, indent=2))


def stop_command(settings):
    """Return the command of the last Stop hook in a settings file."""
    return read_json(settings)["hooks"]["Stop"][-1]["hooks"][0]["command"]


def test_every_agent_that_is_read_can_be_connected():
    assert AGENTS.keys() == set(BUILT_IN) == PROJECT_FILES.keys()


def test_it_finds_the_agents_that_are_here_and_imports_their_history(home, bare_path):
    assert "No agent was found" in setup(check=False).stderr
    Conversation(home, "one").say("Earlier work.")
    (home / ".gemini/antigravity-cli").mkdir(parents=True)
    (bare_path / "codex").touch(0o700)
    shown = setup().stdout
    assert [agent.runtime for agent in AGENTS.values() if f"{agent.title}\n" in shown] == [
        "claude-code",
        "codex",
        "antigravity-cli",
    ]
    assert "trust the hooks" in shown
    assert search("earlier")


def test_nothing_changes_on_plan_on_no_or_with_nobody_to_ask(home):
    assert "create  ~/.codex/hooks.json" in run("setup", "codex", "--plan").stdout
    for answer in ("n\n", ""):
        assert run("setup", "codex", stdin=answer, check=False).returncode == 1
    assert (tree(home), Home().folder.exists()) == ({}, False)
    run("setup", "codex", stdin="y\n")
    assert files_in(home) == {".codex/hooks.json", ".codex/config.toml"}
    assert "nothing to change" in run("setup", "codex").stdout


@pytest.mark.parametrize(
    ("flag", "kept"), [("--no-hooks", ".codex/config.toml"), ("--no-mcp", ".codex/hooks.json")]
)
def test_a_part_that_was_left_out_is_not_added_by_update(home, flag, kept):
    setup("codex", flag)
    run("update")
    assert files_in(home) == {kept}


def test_the_documented_files_of_the_agents_that_cannot_be_run(home):
    setup("devin", "cursor", "antigravity-cli")
    environment = {"AGENT_MEMORY_HOME": str(Home().folder)}

    def hook(runtime, event):
        line = f"AGENT_MEMORY_HOME={Home().folder} {COMMAND} hook {runtime} {event}"
        return {"command": f"{line} 2>/dev/null || true", "timeout": 10}

    def servers(runtime, **more):
        launch = {"command": COMMAND, "args": ["mcp", "--runtime", runtime], "env": environment}
        return {"mcpServers": {"agent-memory": launch | more}}

    devin = read_json(home / ".config/devin/config.json")
    handler = {"type": "command"} | hook("devin", "SessionEnd")
    assert devin["hooks"]["SessionEnd"] == [{"matcher": "", "hooks": [handler]}]
    assert devin["permissions"] == {"allow": ["mcp__agent-memory__*"]}
    assert read_json(home / ".config/devin/mcp_config.json") == servers("devin")

    events = {event: [hook("cursor", event)] for event in ("sessionStart", "stop", "sessionEnd")}
    assert read_json(home / ".cursor/hooks.json") == {"version": 1, "hooks": events}
    arguments = ["mcp", "--runtime", "cursor", "--workspace", "${workspaceFolder}"]
    assert read_json(home / ".cursor/mcp.json") == servers("cursor", type="stdio", args=arguments)
    assert read_json(home / ".cursor/cli-config.json")["permissions"]["allow"] == [
        "Mcp(agent-memory:*)"
    ]

    assert read_json(home / ".gemini/config/hooks.json") == {
        "agent-memory": {
            event: [{"type": "command"} | hook("antigravity-cli", event)]
            for event in ("SessionStart", "PreInvocation", "Stop")
        }
    }
    assert read_json(home / ".gemini/config/mcp_config.json") == servers("antigravity-cli")
    allowed = read_json(home / ".gemini/antigravity-cli/settings.json")
    assert allowed == {"permissions": {"allow": ["mcp(agent-memory/*)"]}}


def test_the_agents_variables_move_its_files(home, monkeypatch):
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GROK_HOME",
        "COPILOT_HOME",
        "GEMINI_CLI_HOME",
        "XDG_CONFIG_HOME",
    ):
        monkeypatch.setenv(name, str(home / "moved" / name))
    setup("claude-code", "codex", "grok", "copilot-cli", "gemini-cli", "opencode")
    assert os.listdir(home) == ["moved"]
    assert {"CLAUDE_CONFIG_DIR/.claude.json", "GEMINI_CLI_HOME/.gemini/settings.json"} < files_in(
        home / "moved"
    )


def test_a_project_gets_its_store_folder_in_place_of_the_users(home):
    shop = home / "my shop"
    shop.mkdir()
    setup(*AGENTS, "--no-mcp", "--project-dir", shop)
    assert files_in(home) == {f"my shop/{file}" for file in PROJECT_FILES.values()}
    assert not Home().config.exists()
    assert not any(str(Home().folder) in file.read_text() for file in shop.rglob("*.js*"))
    assert (shop / ".cursor/hooks.json").stat().st_mode & 0o777 == 0o644
    run("uninstall", "--yes")
    assert os.listdir(shop) == []


def test_hook_init_writes_the_hooks_alone_and_uninstall_can_take_just_them(home):
    shop = home / "shop"
    shop.mkdir()
    setup("codex")
    before = tree(home)
    run("hook", "init", "codex", cwd=shop)
    assert files_in(shop) == {".codex/hooks.json"}
    run("uninstall", "--yes", "--project-dir", shop)
    assert tree(home) == before
    assert "is not one of" in run("hook", "init", "emacs", cwd=shop, check=False).stderr


@pytest.mark.parametrize(("flags", "answers"), [([], "y\ny\n"), (["--yes", "--limit-capture"], "")])
def test_capture_is_limited_to_the_projects_if_that_is_wanted(home, flags, answers):
    shop = home / "shop"
    shop.mkdir()
    Conversation(home, "in", shop).say("A shop word.")
    Conversation(home, "out").say("A private word.")
    Home().create()
    Home().config.write_text("# Mine.\n[capture]\nquiet_minutes = 5\n")
    run("setup", "claude-code", "--no-service", "--project-dir", shop, *flags, stdin=answers)
    assert Home().config.read_text().startswith("# Mine.\n")
    limited = {"quiet_minutes": 5, "only_projects": [str(shop)]}
    assert tomllib.loads(Home().config.read_text()) == {"capture": limited}
    assert [hit.snippet for hit in search("word")] == ["A shop word."]


@pytest.mark.parametrize("scope", ["user", "project"])
def test_a_hook_runs_from_an_awkward_path_and_exits_0_once_the_program_is_gone(home, scope):
    folder = home / """it's "$HOME" `x`"""
    folder.mkdir()
    program = shutil.copy(COMMAND, folder)
    flags = ["--project-dir", home, "--no-mcp"] if scope == "project" else []
    subprocess.run([program, "setup", "claude-code", "--yes", "--no-service", *flags], check=True)
    assert run_json("doctor")["ok"]
    os.remove(program)
    done = subprocess.run(
        ["sh", "-c", stop_command(home / ".claude/settings.json")], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_update_keeps_places_and_what_the_person_has_tuned(home):
    program = shutil.copy(COMMAND, home)
    subprocess.run([program, "setup", "gemini-cli", "--yes", "--no-service"], check=True)
    theirs = {"hooks": [{"type": "command", "command": "agent-memory hook gemini-cli Mine"}]}

    def tune(data):
        data["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"] = 99
        data["hooks"]["SessionEnd"].append(theirs)
        data["hooks"]["Retired"] = data["hooks"].pop("AfterAgent")
        data["mcpServers"]["agent-memory"]["trust"] = False
        data["mcpServers"]["agent-memory"]["env"]["MINE"] = "1"

    settings = home / ".gemini/settings.json"
    edit_json(settings, tune)
    run("update")
    assert program not in settings.read_text()
    hooks = read_json(settings)["hooks"]
    server = read_json(settings)["mcpServers"]["agent-memory"]
    assert hooks.keys() == AGENTS["gemini-cli"].events.keys()
    assert (hooks["SessionEnd"][0]["hooks"][0]["timeout"], hooks["SessionEnd"][1]) == (99, theirs)
    assert (server["command"], server["trust"], server["env"]["MINE"]) == (COMMAND, False, "1")
    run("uninstall", "--yes")
    assert read_json(settings) == {"hooks": {"SessionEnd": [theirs]}}


def test_a_hook_of_the_persons_in_our_group_survives(home):
    setup("codex")
    theirs = {"type": "command", "command": "say done"}
    hooks = home / ".codex/hooks.json"
    edit_json(hooks, lambda data: data["hooks"]["Stop"][0]["hooks"].append(theirs))
    run("uninstall", "--yes")
    assert read_json(hooks) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


def test_the_first_backup_stays_and_a_later_change_is_not_undone(home):
    settings = home / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"theme": "dark"}')
    setup("claude-code", "--no-mcp")
    edit_json(settings, lambda data: data.update(theme="light"))
    setup("claude-code")
    run("uninstall", "--yes")
    assert read_json(settings) == {"theme": "light"}
    assert (home / ".claude/settings.json.agent-memory.bak").read_text() == '{"theme": "dark"}'


def test_uninstall_needs_no_record_of_setup(home):
    setup(*AGENTS)
    Home().connections.unlink()
    run("uninstall", "--yes")
    assert [name for name in files_in(home) if not name.endswith(".bak")] == []


def test_one_permission_for_everything_in_opencode_still_holds(home):
    config = home / ".config/opencode/opencode.jsonc"
    config.parent.mkdir(parents=True)
    config.write_text('{"permission": "ask"}')
    setup("opencode")
    assert list(read_json(config)["permission"].items()) == [
        ("*", "ask"),
        ("agent-memory_*", "allow"),
    ]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        (".claude/settings.json", b'{\n "a": 1\n "b": 2}', "line 3, column 2"),
        (".claude/settings.json", b'{"hooks": []}', "`hooks` is not a table"),
        (".claude/settings.json", "{}".encode("utf-16"), "not UTF-8"),
        (".claude.json", b'{"mcpServers": {"agent-memory": {"command": "npx"}}}', "another MCP"),
        (".codex/hooks.json", b"\xef\xbb\xbf{}", "starts with a BOM"),
        (".codex/config.toml", b"a = 1\nb = \n", "line 2, column 5"),
        (".cursor/cli-config.json", b'{\n// mine\n"version": 1}', "line 2, column 1"),
        (".config/opencode/plugins/agent-memory.js", b"export default {}", "move it aside"),
    ],
)
def test_a_file_that_cannot_be_edited_is_named_and_left_and_the_rest_are_set_up(
    home, file, content, cause
):
    path = home / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    done = setup("claude-code", "codex", "cursor", "opencode", "grok", check=False)
    assert done.returncode == 1
    assert f"{path}: " in done.stderr
    assert cause in done.stderr
    assert path.read_bytes() == content
    assert {".grok/config.toml", ".cursor/hooks.json"} < files_in(home)
    assert not list(home.rglob("*.bak"))


def test_a_read_only_file_is_left(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.touch(0o400)
    assert "config.toml: it is read-only" in setup("codex", check=False).stderr
    assert config.read_bytes() == b""


def test_the_data_stays_unless_asked_and_then_nothing_else_goes(home):
    Conversation(home, "one").say("Earlier work.")
    setup()
    run("uninstall", "--yes")
    assert search("earlier")
    (Home().folder / "mine.txt").touch()
    assert run("uninstall", "--delete-data", check=False).returncode == 1
    assert "mine.txt" in run("uninstall", "--delete-data", "--yes").stdout
    assert os.listdir(Home().folder) == ["mine.txt"]


def test_with_no_program_to_install_a_plugin_the_agent_is_wired_directly(home):
    assert "put codex on PATH" in setup("codex", "--plugin").stdout
    assert files_in(home) == {".codex/hooks.json", ".codex/config.toml"}


def test_the_repositorys_marketplaces_are_up_to_date():
    files = marketplace_files()
    assert len(files) == 8
    for path, content in files.items():
        assert (FIXTURES.parent / path).read_bytes() == content


@pytest.mark.parametrize(
    ("before_setup", "since", "kept"),
    [(None, None, None), (None, 6001, None), (None, 9000, 9000), (6001, None, 6001)],
)
def test_update_removes_the_codex_time_limit_only_if_we_set_it(home, before_setup, since, kept):
    key = "mcp_optional_startup_grace_ms"
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text('model = "mine"\n' + (f"{key} = {before_setup}\n" if before_setup else ""))
    setup("codex")
    connected = config.read_text()
    config.write_text((f"{key} = {since}\n" if since else "") + connected)
    run("update")
    assert tomllib.loads(config.read_text()).get(key) == kept
    assert config.read_text().endswith(connected)
