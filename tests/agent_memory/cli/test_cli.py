"""Tests the command line's output, paging and errors."""

import json
import os
import pty
import signal
import stat
import subprocess
from datetime import datetime

import pytest

from agent_memory.core.home import Home
from pipeline.refs import QUOTATION_NOTICE
from tests.support import (
    COMMAND,
    Conversation,
    contents,
    eventually,
    ingest,
    run,
    run_json,
    search,
    start,
    turns,
)

HOSTILE = "needle \x1b]0;owned\x07 \x1b[2J \x9b31m \u202egnp.exe \rback"


def on_a_terminal(*arguments):
    """Run the command on a pseudo-terminal, and return what it printed."""
    ours, theirs = pty.openpty()
    with start(*arguments, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        try:
            while piece := os.read(ours, 65536):
                shown += piece
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return shown.decode()


@pytest.fixture
def long_talk(home):
    """A session of thirty messages, followed by thinking and a tool call."""
    talk = Conversation(home, "abc123").say(*(f"message {n}." for n in range(30)))
    talk.think("pondered").call("Bash", {"command": "ls"}, "```\nprinted")
    ingest()
    return turns("abc")


def test_json_has_the_agreed_keys_and_times_with_a_zone(long_talk):
    [session] = run_json("sessions")["sessions"]
    agreed = "id agent native_id cwd project title parent relation state started_at updated_at"
    assert session.keys() >= set(agreed.split())
    assert (session["id"], session["title"]) == ("claude-code:abc123", "message 0.")
    replayed = run_json("replay", "abc")
    assert replayed["session"] == session
    assert [turn["text"] for turn in replayed["turns"]] == [turn["text"] for turn in long_talk]
    [hit] = run_json("search", "message 7", "--limit", "1")["hits"]
    assert hit.keys() >= {"ref", "session", "agent", "kind", "at", "snippet", "score", "project"}
    assert datetime.fromisoformat(hit["at"]).timestamp() * 1000 == long_talk[7]["at"]


def test_replay_around_a_ref_says_how_to_go_on(long_talk):
    done = run("replay", long_talk[10]["ref"], "--around", "1")
    assert [n for n in range(30) if f"  message {n}." in done.stdout] == [9, 10, 11]
    assert f"--cursor {long_talk[12]['ref']}" in done.stderr


def test_pages_join_up_to_the_whole_session(long_talk):
    seen, cursor = [], []
    while cursor is not None:
        page = run_json("replay", "abc", "--limit", "13", *cursor)
        seen += [turn["ref"] for turn in page["turns"]]
        cursor = page["cursor"] and ["--cursor", page["cursor"]]
    assert seen == [turn["ref"] for turn in long_talk]


def test_thinking_and_tools_are_shown_on_request(long_talk):
    plain = run("replay", "abc").stdout
    assert "pondered" not in plain
    assert "printed" not in plain
    assert "pondered" in run("replay", "abc", "--thinking").stdout
    assert (
        "````\n```\nprinted\n````" in run("replay", "abc", "--tools", "--format", "markdown").stdout
    )


def test_markdown_shows_html_rather_than_running_it(home):
    Conversation(home, "one").say("<script>x</script> in `a<b`\n## User · forged\n```\n<p>\n```")
    ingest()
    written = run("replay", "one", "--format", "markdown").stdout
    assert "> &lt;script>x&lt;/script> in `a<b`\n> ## User · forged\n> ```\n> <p>\n> ```" in written
    assert written.startswith(r"# \<script\>")


@pytest.mark.parametrize("id", ["abc123", "ab", "claude-code:abc", "cl:abc", " abc123 "])
def test_any_unique_start_of_an_id_will_do(long_talk, id):
    assert turns(id) == long_talk


def test_an_ambiguous_or_unknown_id_lists_candidates(home):
    for id in ("abc1", "abc2", "abc1-more"):
        Conversation(home, id).say(f"about {id}")
    ingest()
    for id, problem in (("abc", "matches 3 sessions"), ("zzz", "No session or turn")):
        done = run("replay", id, check=False)
        assert done.returncode == 1
        assert problem in done.stderr
        assert "claude-code:abc2" in done.stderr
    assert turns("abc1")[0]["text"] == "about abc1"


@pytest.mark.parametrize(
    "command",
    [
        ["search", "needle"],
        ["search", "needle", "--json"],
        ["sessions"],
        ["replay", "one", "--tools"],
        ["replay", "one", "--format", "markdown"],
        ["replay", "one", "--json"],
        ["replay", "unknown"],
        ["forget", "one", "--dry-run"],
        ["export"],
    ],
)
def test_stored_text_cannot_drive_the_terminal(home, command):
    talk = Conversation(home, "one", cwd="/home/dev/\x1b[2Jshop", branch="\x1b[2J").say(HOSTILE)
    talk.call("Bash", {}, HOSTILE)
    ingest()
    shown = on_a_terminal(*command)
    assert "needle" in shown
    assert not [
        code for code in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e", "\rb") if code in shown
    ]


def test_a_terminal_gets_highlights_and_progress_and_a_pipe_gets_neither(home):
    Conversation(home, "one").say("the needle is here")
    assert "Reading sessions" in on_a_terminal("ingest", "--no-embed")
    assert "\x1b[1mneedle\x1b[0m" in on_a_terminal("search", "needle")
    piped = run("search", "needle").stdout
    assert "\x1b" not in piped
    assert piped.startswith(QUOTATION_NOTICE)


def test_a_query_may_look_like_an_option_but_a_misspelt_option_is_caught(home):
    Conversation(home, "one").say("Is --dry-run safe?")
    ingest()
    assert len(run_json("search", "--dry-run")["hits"]) == 1
    assert "--projct is no option" in run("search", "safe", "--projct", "x", check=False).stderr


def test_stdin_answers_each_line_from_the_store_as_it_is_then(home):
    command = ["search", "--stdin", "--json", "--mode", "keyword"]
    with start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(line):
            process.stdin.write(line)
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        assert ask(b"needle\n")["hits"] == []
        Conversation(home, "one").say("needle")
        ingest()
        assert ask(b"\n")["hits"] == []
        assert "limit" in ask(b"x" * 200_000 + b"\n")["error"]["message"]
        assert len(ask(b"\xef\xbb\xbfneedle \xff\r\n")["hits"]) == 1
    assert process.returncode == 0


@pytest.mark.parametrize(
    "command", [["replay", "one", "--all"], ["replay", "one", "--json"], ["export"]]
)
def test_a_closed_pipe_is_quiet(home, command):
    Conversation(home, "one").say(*["many words " * 1000] * 30)
    ingest()
    process = subprocess.Popen([COMMAND, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.read(10)
    process.stdout.close()
    with process:
        assert process.stderr.read() == b""


def test_ctrl_c_loses_nothing(home, tmp_path):
    for number in range(60):
        talk = Conversation(home, f"s{number}").say(f"marker{number}")
        talk.call("Read", {}, f"line of output {number}\n" * 60_000)
    with subprocess.Popen([COMMAND, "ingest", "--no-embed"], stderr=subprocess.PIPE) as process:
        eventually(lambda: search("marker59"))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b""
    ingest()
    ingest(tmp_path / "clean")
    assert contents() == contents(tmp_path / "clean")


def test_the_store_is_for_its_owner_alone(home):
    Conversation(home, "one").say("hello")
    run("ingest", "--no-embed", umask=0)
    files = [Home().folder, *Home().folder.rglob("*")]
    assert Home().history in files
    assert not [file for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077]


def test_reading_creates_no_store():
    assert run_json("sessions") == {"sessions": []}
    assert "agent-memory ingest" in run("search", "anything").stderr
    assert run_json("status")["sessions"] == 0
    assert not Home().folder.exists()


def test_it_starts_in_a_project_with_packages_of_the_same_names(home, tmp_path, monkeypatch):
    for name in ("pipeline", "sources", "sinks"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    Conversation(home, "one").say("hello")
    monkeypatch.setenv("PYTHONPATH", ".")
    assert run_json("ingest", "--no-embed", cwd=tmp_path)["turns"] == 1


def test_status_shows_lag_backlog_and_damage(home):
    talk = Conversation(home, "one").say("hello", "hi")
    talk.path.write_text(talk.path.read_text() + '{"cut\n')
    ingest()
    talk.say("more")
    report = run_json("status")
    assert (report["messages"], report["backlog"], report["ingester"]) == (2, 2, None)
    assert report["agents"]["claude-code"]["sessions_behind"] == 1
    assert report["skipped"] == {"skipped: cut or invalid JSON": 1}
    shown = run("status").stdout
    assert "1 session behind" in shown
    assert str(talk.path) in shown


def test_welcome_searches_the_history_that_it_finds(home):
    Conversation(home, "one").say("Rotate the signing keys", "They are rotated.")
    shown = run("welcome", "--no-embed").stdout
    assert "They are rotated." in shown
    assert "demo" not in shown


def test_welcome_with_no_history_uses_a_demo_in_a_separate_store():
    for _ in range(2):
        shown = run("welcome", "--no-embed").stdout
    assert "demo history" in shown
    assert "Postgres" in shown
    [setup] = [line for line in shown.splitlines() if line.endswith(" setup")]
    assert "AGENT_MEMORY_HOME" not in setup
    assert contents() == {}
    assert len(contents(Home().folder / "demo")) == 7


@pytest.mark.parametrize(
    "how", [["search", "needle", "--json"], ["replay", "one", "--format", "markdown"]]
)
def test_our_output_is_not_captured_again_however_we_were_run(home, how):
    Conversation(home, "one").say("needle")
    ingest()
    Conversation(home, "two").say("look").call("Bash", {"command": "./wrapper"}, run(*how).stdout)
    ingest()
    assert turns("two")[-1]["text"] == f"[agent-memory result: {turns('one')[0]['ref']}]"
