"""Tests `projects`, `config`, `memory add`, completion, and what a slip of the hand gets."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import click
import pytest

from agent_memory.core.config import CodeConfig, Config, load_config
from agent_memory.core.home import Home
from agent_memory.core.text import format_size
from agent_memory.doctor.codegraph import codegraph_check
from docs.generate import all_commands
from tests.support import COMMAND, Conversation, configure, every_byte, git, ingest, run, run_json


@pytest.fixture
def talks(home):
    Conversation(home, "one").say("Is --dry-run safe with ls -lh?")
    Conversation(home, "two", branch="cart").say("Mend the cart", "Done.")
    Conversation(home, "three", cwd="/home/dev/$(reboot)").say("Write a post")
    ingest()


def test_projects_lists_each_with_its_sessions_and_agents(talks):
    shop, other = run_json("projects")["projects"]
    assert (shop["name"], shop["sessions"], shop["agents"]) == ("shop", 2, ["claude-code"])
    assert other["directory"] == "/home/dev/$(reboot)"
    assert re.match(r"shop .* 2 sessions  claude-code  /home/dev/shop\n", run("projects").stdout)


def test_config_shows_every_setting_as_toml_with_the_defaults_as_comments():
    configure('[notes]\nsessions = 5\n[roots]\ncodex = ["/old"]\n')
    shown = run("config").stdout
    assert "# max_tokens = 600" in shown
    changed = {name: table for name, table in tomllib.loads(shown).items() if table}
    assert changed == {"notes": {"sessions": 5}, "roots": {"codex": ["/old"]}}
    assert run_json("config", "show")["config"]["notes"]["max_tokens"] == 600
    assert run_json("config", "check")["ok"]
    configure("[notes]\nsesions = 5\n")
    done = run("config", "check", check=False)
    assert (done.returncode, "notes.sesions" in done.stderr) == (1, True)


def test_config_edit_saves_only_what_is_valid_and_loses_no_text(tmp_path):
    def edit(line, **variables):
        editor = tmp_path / "editor"
        editor.write_text(f"#!/bin/sh\necho '{line}' >> \"$1\"\n")
        editor.chmod(0o755)
        variables |= {"VISUAL": str(editor), "TMPDIR": str(tmp_path)}
        return run("config", "edit", env=os.environ | variables, check=False, fork=False)

    assert "Saved" in edit('codex = ["/old"]').stdout
    saved = Config(roots={"codex": ["/old"]})
    assert load_config(Home().config) == saved
    refused = edit("oops")
    assert refused.returncode == 1
    assert (
        Path(re.search(r"Your text is in (\S+)\.", refused.stderr)[1])
        .read_text()
        .endswith("oops\n")
    )
    assert "Only you" in edit('grok = ["/old"]', CLAUDECODE="1").stderr
    assert load_config(Home().config) == saved


def test_memory_add_names_the_memory_and_replaces_none(home):
    git("init", shop := home / "shop")
    git("-C", shop, "remote", "add", "origin", "git@example.com:acme/shop.git")

    def add(*arguments, **options):
        return run_json("memory", "add", *arguments, cwd=shop, **options)["memories"][0]["path"]

    folder = "/memories/projects/example.com_acme_shop"
    assert add("Use", "pnpm, never npm.") == f"{folder}/use-pnpm-never-npm.md"
    assert add(stdin="Use pnpm; never npm!") == f"{folder}/use-pnpm-never-npm-2.md"
    assert add("Be brief", "--global", "--name", "style") == "/memories/style.md"
    assert run("memory", "add", "x", "--global", "--name", "style", check=False).returncode == 1
    assert run_json("memory", "show", "style.md")["memory"]["text"] == "Be brief\n"
    add("<private>quokka</private> is the word")
    assert b"quokka" not in every_byte()


def test_bash_completes_commands_projects_agents_and_sessions(talks):
    lines = ["rec", "recap --project ''", "search x --agent cl", "replay la", "nonsense --ag"]
    script = f'eval "$({COMMAND} completion bash)"\n' + "".join(
        f"COMP_WORDS=(agent-memory {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); COMPREPLY=()\n"
        f'_agent_memory_completion {COMMAND}; echo "${{COMPREPLY[@]}}"\n'
        for line in lines
    )
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["recap record", "shop", "claude-code", "last", ""]


@pytest.mark.parametrize(
    ("line", "kind"), [("blame", "file"), ("search x --file", "file"), ("restore --cwd", "dir")]
)
def test_the_shell_is_told_to_complete_a_path(line, kind):
    words = f"agent-memory {line} sr"
    asked = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    done = run(env=os.environ | asked | {"_AGENT_MEMORY_COMPLETE": "zsh_complete"})
    assert done.stdout.split()[:2] == [kind, "sr"]


def test_search_h_is_help_and_a_mistyped_option_suggests_the_right_one(talks):
    assert run("search", "-h").stdout.startswith("Usage:")
    assert run("help", "memory", "add").stdout.startswith("Usage: agent-memory memory add")
    assert [len(run_json("search", word)["hits"]) for word in ("-lh", "--dry-run")] == [1, 1]
    assert "No matches" in run("search", "--", "-h", "--projct").stderr
    for words in (["x", "--projct", "y"], ["--projct=y", "x"], ["x", "-project", "y"]):
        assert "Did you mean --project?" in run("search", *words, check=False).stderr


def test_every_count_has_a_maximum(talks):
    unbounded = [
        f"{context.command_path} {parameter.name}"
        for context in all_commands()
        for parameter in context.command.params
        if isinstance(parameter.type, click.IntRange) and parameter.type.max is None
    ]
    assert unbounded == []
    assert run("sessions", "--limit", "9" * 30, check=False).returncode == 2


def test_doctor_warns_of_a_missing_codegraph_only_if_the_user_named_one(bare_path):
    assert codegraph_check(CodeConfig()).status == "ok"
    assert codegraph_check(CodeConfig(codegraph="/nowhere/codegraph")).status == "warning"


def test_uninstall_says_what_it_leaves(home, talks, tmp_path, bare_path):
    (settings := home / ".claude/settings.json").write_text("{}")
    run("setup", "--yes", "--no-service", "claude-code")
    settings.write_text(settings.read_text().replace("{", '{"model": "mine",', 1))
    run("backup", copy := tmp_path / "copy.db")
    left = run("uninstall", "--yes").stdout.partition("These are left:")[2]
    for path in (Home().folder, f"{settings}.agent-memory.bak", copy, COMMAND):
        assert str(path) in left
    left = run("uninstall", "--yes", "--delete-data").stdout.partition("These are left:")[2]
    assert (str(copy) in left, "Your history" in left) == (True, False)


@pytest.mark.parametrize("command", ["sessions", "search cart --mode keyword"])
def test_the_commonest_commands_load_nothing_slow_that_they_do_not_use(talks, command):
    run("projects")  # the first command on a store has more to do
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    report = run(*command.split(), env=environment, fork=False).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "agent_memory.recall.service" in loaded
    unused = {f"agent_memory.recall.{name}" for name in ("blame", "handoff", "recap", "semantic")}
    assert loaded & {*unused, "hashlib", "numpy", "prompt_toolkit", "sources.registry"} == set()


def test_no_list_of_subcommands_cuts_a_summary_short():
    for context in all_commands():
        context.terminal_width = 78  # what an 80-column terminal gives
        _, _, listed = context.get_help().partition("Commands:")
        assert "..." not in listed, context.command_path


def test_welcome_asks_in_plain_words_that_need_no_escaping(home):
    Conversation(home, "one").say("Check the PR comments quickly and if there's anything valid")
    shown = run("welcome", "--no-embed").stdout
    assert "search 'check pr comments quickly anything valid'" in shown


@pytest.mark.parametrize("command", ["backup", "export"])
def test_a_copy_is_not_named_after_a_missing_folder_or_left_unnoticed_in_a_checkout(
    talks, tmp_path, command
):
    assert "There is no folder" in run(command, f"{tmp_path}/nightly/", check=False).stderr
    assert list(tmp_path.glob("nightly*")) == []
    outside = run(command, tmp_path / "copy")
    assert "git" not in outside.stderr.replace(str(tmp_path), "")
    assert "0.0 MB" not in outside.stdout + outside.stderr
    git("init", tmp_path / "shop")
    assert "Do not commit it" in run(command, "copy", cwd=tmp_path / "shop").stderr


def test_commands_say_plainly_what_they_found(talks):
    assert run("settle", "--all").stdout == "No session is waiting to be settled.\n"
    assert len(run("memory", "list", "--project", ".").stderr.splitlines()) == 1
    assert "claude-code:two (2 turns)" in run("forget", "claude-code:two", "--dry-run").stdout
    assert run("prune", "--dry-run").stderr.startswith("This drops 0 tool results")
    assert re.search("^Watcher +not running", run("status").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("size", "shown"), [(0, "0 bytes"), (12_400, "12 kB"), (999_999, "1.0 MB"), (2e9, "2,000.0 MB")]
)
def test_a_size_has_a_unit_that_suits_it(size, shown):
    assert format_size(size) == shown
