"""Tests `last`, the picker and the pager, on a real terminal and off it."""

import json
import os
import re
import shutil
from datetime import timedelta

import pytest

from pipeline.quotations import without_pastes
from pipeline.refs import QUOTATION_END, QUOTATION_NOTICE
from tests.support import START, Conversation, call_tool, git, ingest, run, run_json
from tests.terminal import DOWN, ENTER, ESCAPE, Terminal, on_a_terminal

MARKING_PAGER = "sed s/^/paged:/"


@pytest.fixture
def talks(home):
    """Three sessions, of which the newest overfills a terminal."""
    Conversation(home, "old", branch="keys").say("Rotate the signing keys", "The quokka has them.")
    later = START + timedelta(hours=1)
    Conversation(home, "middle", start=later).say("Mend the cart \x1b]0;owned\x07", "It rounds up.")
    long = Conversation(home, "long", start=later + timedelta(hours=1))
    long.say("Count for me", *(f"line {n}." for n in range(120)))
    ingest()


def test_last_is_the_latest_here_and_never_the_caller(home, tmp_path):
    git("init", shop := home / "shop")
    git("-C", shop, "commit", "--allow-empty", "-m", "start")
    git("-C", shop, "worktree", "add", tree := tmp_path / "tree")
    for hour, (id, cwd) in enumerate([("tree", tree), ("shop", shop), ("other", "/home/dev/blog")]):
        Conversation(home, id, cwd, START + timedelta(hours=hour)).say(f"Work in {id}")
    ingest()

    def last(cwd, **options):
        return run_json("handoff", "last", cwd=cwd, **options)["session"]

    assert last(tree) == "claude-code:tree"
    assert last(tmp_path) == "claude-code:other"
    agent = os.environ | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "tree"}
    assert last(tree, env=agent) == "claude-code:shop"
    assert run_json("replay", "last", cwd=shop)["session"]["id"] == "claude-code:shop"
    assert run_json("resume", "last", cwd=shop)["command"].endswith("--resume shop")
    assert "Work in other" in call_tool("replay", id="last")


def test_last_says_when_there_is_none():
    assert "no earlier session" in run("replay", "last", check=False).stderr


def test_the_picker_searches_what_was_said_and_previews_it(talks):
    with Terminal("replay") as terminal:
        terminal.expect("Mend the cart")
        terminal.type("zzzz")
        terminal.expect("No matches")
        terminal.type(f"{ENTER}\x15quok")  # Enter does nothing, and Ctrl-U clears the line
        terminal.expect("quokka")
        terminal.type(ENTER)
        assert "# Rotate the signing keys\nclaude-code:old" in terminal.finish()
        assert terminal.process.returncode == 0
        assert b"\x1b]0;owned" not in terminal.raw


def test_the_picker_moves_and_resume_runs_the_agent_as_the_person_would(talks, tmp_path):
    (claude := tmp_path / "claude").write_text('#!/bin/sh\necho "started $* $(umask)"\n')
    claude.chmod(0o755)
    with Terminal(shell=f"umask 022; PATH={tmp_path}:$PATH agent-memory resume --run") as terminal:
        terminal.expect("Enter to resume")
        terminal.type(DOWN + ENTER)
        assert "started --resume middle 0022" in terminal.finish()


def test_the_picker_can_be_cancelled(talks):
    with Terminal("handoff") as terminal:
        terminal.expect("1 of 3")
        terminal.type(ESCAPE)
        assert "Error" not in terminal.finish()
        assert terminal.process.returncode == 130


@pytest.mark.skipif(not shutil.which("less"), reason="less is not installed")
def test_a_long_replay_goes_whole_through_less(talks):
    with Terminal("replay", "long") as terminal:
        terminal.expect("line 2.")
        assert terminal.process.poll() is None
        assert "line 119." not in terminal.text
        terminal.type("G")
        terminal.expect("line 119.")
        terminal.type("q")
        terminal.finish()
        assert terminal.process.returncode == 0
        assert "ESC[" not in terminal.text  # as less shows a colour that it does not pass on


def test_only_long_output_is_paged_and_its_messages_follow(talks):
    shown = on_a_terminal("replay", "long", "--limit", "20", PAGER=MARKING_PAGER).splitlines()
    assert all(line.startswith("paged:") for line in shown[:-1])
    assert shown[-1].startswith("101 later turns")
    assert "paged:" not in on_a_terminal("replay", "old", PAGER=MARKING_PAGER)


def test_json_a_pipe_and_an_agents_terminal_never_prompt_or_page(talks):
    lines = [
        "agent-memory replay long --json",
        "agent-memory replay long | cat",
        "CLAUDECODE=1 agent-memory replay long",
        "agent-memory replay --json; echo status $?",
        "(agent-memory resume; echo status $?) | cat",
        "CLAUDECODE=1 agent-memory handoff; echo status $?",
    ]
    shown = on_a_terminal(shell="; ".join(lines), PAGER=MARKING_PAGER)
    assert len(json.loads(shown.splitlines()[0])["turns"]) == 121
    assert "paged:" not in shown
    assert shown.count(f"{QUOTATION_NOTICE}\n") == 2
    assert shown.count("status 2") == 3


def test_a_person_sees_no_notice_and_a_copy_that_they_paste_is_still_known(talks):
    commands = ["replay old", "handoff old", "search quokka", "recap 2026-03 --branch keys"]
    commands.append(f"{commands[-1]} --format markdown")
    shown = on_a_terminal(shell="; echo ====; ".join(f"agent-memory {each}" for each in commands))
    assert QUOTATION_NOTICE not in shown
    assert QUOTATION_END not in shown
    for output in shown.split("====\n"):
        assert "Rotate the signing keys" in output
        assert "keys" in output.replace("signing keys", "")  # the branch
        said = without_pastes(f"Look:\n{output}Why?")
        assert not re.search("quokka|Rotate", said), said
        assert said.endswith("Why?")
