"""Tests the command line that `resume` prints."""

import json
import os
import subprocess

import pytest

from tests.sources.homes import expected, install
from tests.support import Conversation, ingest, run, run_json


@pytest.mark.parametrize("name", ["shop", "it's a $(touch owned) `x`; dir", "esc\x1b[2J\né"])
def test_the_line_runs_the_agent_in_the_sessions_directory(home, tmp_path, name):
    cwd = home / name
    cwd.mkdir()
    Conversation(home, "a b;c", cwd).say("Hello.")
    ingest()
    agent = tmp_path / "claude"
    agent.write_text('#!/bin/sh\nprintf "%s\\0" "$PWD" "$@"\n')
    agent.chmod(0o700)
    line = run("resume", "a").stdout
    assert line.strip().isprintable()
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    seen = subprocess.check_output(["bash", "-c", line], cwd=home, env=environment, text=True)
    assert seen.split("\0") == [str(cwd), "--resume", "a b;c", ""]
    assert not (home / "owned").exists()


@pytest.mark.parametrize(
    ("runtime", "command"), [("cursor", "agent --resume"), ("gemini-cli", "gemini --resume")]
)
def test_a_subagent_with_a_file_of_its_own_resumes_its_parent(home, runtime, command):
    install(runtime, home)
    ingest()
    child = next(each for each in expected(runtime)["sessions"] if each["relation"] == "subagent")
    assert run("resume", child["native_id"]).stdout == f"{command} {child['parent']}\n"


def test_a_session_that_the_agent_has_deleted_points_to_handoff(home):
    talk = Conversation(home, "a").say("Hello.")
    ingest()
    talk.path.unlink()
    done = run("resume", "a", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "agent-memory handoff claude-code:a" in done.stderr


def test_an_id_that_would_be_read_as_an_option_is_not_passed_on(home):
    Conversation(home, "--dangerously").say("Hello.")
    ingest()
    assert run("resume", "claude-code:--dangerously", check=False).stdout == ""


def test_a_sub_agent_resumes_its_parent_and_a_missing_directory_is_named(home):
    install("claude-code", home)
    ingest()
    done = run("resume", "a1b2c3d4", "--json")
    parent = "5e550000-0000-4000-8000-000000000001"
    assert json.loads(done.stdout) == {
        "session": f"claude-code:{parent}",
        "cwd": None,
        "command": f"claude --resume {parent}",
    }
    assert "/home/dev/shop, is gone" in done.stderr


def test_an_archived_codex_thread_is_brought_back_first(home):
    install("codex", home)
    ingest()
    id = "019cad00-0007-7000-8000-000000000000"
    assert run_json("resume", id)["command"] == f"codex unarchive {id} && codex resume {id}"
