"""`record` stores a custom agent's lines as they arrive, under the rules of capture."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from agent_memory.core.home import Home
from pipeline.capture import QUEUE_BYTES
from sources.registry import SOURCES
from tests.sources.homes import encode, expected_sessions, install, stored_effects, stored_sessions
from tests.support import (
    COMMAND,
    app_line,
    configure,
    contents,
    eventually,
    every_byte,
    git,
    ingest,
    run,
    run_json,
    search,
    snippets,
    turns,
    watching,
)


def record(*lines, check=True):
    """Send lines to `record`, and return its JSON output."""
    return run_json("record", stdin=encode(*lines).decode(), check=check)


def texts(id="support-bot:123"):
    return [turn["text"] for turn in turns(id)]


@contextmanager
def open_pipe():
    """Give a `record` process that stays open, and a function that writes lines to it."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([COMMAND, "record"], **pipes) as process:
        yield process, lambda *lines: process.stdin.write(encode(*lines))


@pytest.mark.parametrize("inbox_first", [True, False])
def test_the_same_lines_store_once_however_they_arrive(home, inbox_first):
    install("custom", home)
    files = [Home().folder / "inbox" / name for name in ("123.jsonl", "triage/123-fraud.jsonl")]
    lines = [file.read_bytes() for file in files]
    ways = [lambda: ingest().turns, lambda: record(*lines)["turns"]]
    first, second = ways if inbox_first else reversed(ways)
    assert first() == 13
    before = contents()
    assert (second(), record(*lines, *lines)["turns"]) == (0, 0)
    assert contents() == before
    assert stored_sessions() == expected_sessions("custom")


def test_other_text_replaces_a_turn_in_place_unless_it_is_only_its_start():
    record(app_line(1, "a draft"), app_line(2, "next"))
    refs = [turn["ref"] for turn in turns("support-bot:123")]
    record(app_line(1, "the final text"))
    record(app_line(1, "the final"))
    assert texts() == ["the final text", "next"]
    assert [turn["ref"] for turn in turns("support-bot:123")] == refs
    assert not search("draft")


def test_sessions_and_apps_that_use_the_same_ids_stay_apart():
    names = [("bot", "1"), ("bot", "12"), ("bot-two", "1")]
    lines = [app_line(1, "hello", agent=agent, session=session) for agent, session in names]
    assert record(*lines) == {"sessions": 3, "turns": 3, "excluded": 0, "problems": []}
    assert len(search("hello")) == 3
    assert len(search("hello", agent="bot")) == 2
    run("forget", "bot:1", "--yes")
    assert contents().keys() == {"bot:12", "bot-two:1"}


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"v": None}, "`v` is not a format version"),
        ({"v": 2, "kind": "new"}, "`v` is newer than format version 1; upgrade agent-memory"),
        ({"agent": "Support:Bot"}, "`agent` is not 1 to 40 of a-z"),
        ({"session": None}, "`session` is missing"),
        ({"id": "a\nb"}, "`id` is not an integer, or 1 to 200 printable"),
        ({"kind": "system"}, "`kind` is not one of user, assistant"),
        ({"text": ["hi"]}, "`text` is not a string"),
        ({"kind": "tool_call"}, "`tool` is missing"),
        ({"at": 1772442000}, "`at` is not an RFC 3339 time"),
        ({"cwd": "shop"}, "`cwd` is not an absolute path"),
        ({"failed": "no"}, "`failed` is not true or false"),
        ({"files": "a.py"}, "`files` is not a list of paths"),
        ({"files": ["a.py"]}, "`files` belongs on a tool_call or a tool_result"),
    ],
)
def test_a_bad_line_is_named_with_its_reason_and_the_others_are_kept(wrong, reason):
    lines = [app_line(1, "one"), b"\n", app_line(2, "two") | wrong, b"{cut\n", app_line(3, "three")]
    done = run("record", stdin=encode(*lines).decode(), check=False)
    assert done.returncode == 1
    first, second = done.stderr.splitlines()
    assert first.startswith(f"standard input, line 3: skipped: {reason}")
    assert second == "standard input, line 4: skipped: cut or invalid JSON"
    assert texts() == ["one", "three"]


def test_no_app_may_pass_for_a_runtime():
    outcome = record(*(app_line(1, "hello", agent=name) for name in SOURCES), check=False)
    assert sum("built-in runtime" in problem for problem in outcome["problems"]) == len(SOURCES)
    assert contents() == {}


def test_a_bom_crlf_blank_lines_and_no_last_newline_are_fine(tmp_path):
    lines = encode(app_line(1, "one"), b"\n \n", app_line(2, "two")).replace(b"\n", b"\r\n")
    file = tmp_path / "lines.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + lines.rstrip())
    assert run("record", file).stdout == "Stored 2 new turns from 1 session.\n"
    assert texts() == ["one", "two"]


def test_half_an_emoji_is_repaired_and_is_no_failure():
    assert record(app_line(1, "cut \ud83d"))["problems"] == []
    assert texts() == ["cut \ufffd"]


def test_input_larger_than_one_commit_keeps_its_order():
    said = [f"{number} {'word ' * (QUEUE_BYTES // 40)}" for number in range(12)]
    record(*(app_line(number, text, kind="thinking") for number, text in enumerate(said)))
    record(app_line(1, "done"))
    assert texts() == [*said, "done"]


def test_nothing_unredacted_reaches_the_disk():
    configure("privacy.patterns = ['ACME-[0-9]+']")
    call = {"kind": "tool_call", "tool": "bash", "arguments": {"command": "login ACME-2"}}
    record(app_line(1, "I am ACME-1 <private>ACME</private>", title="ACME-3"), app_line(2, **call))
    assert len(texts()) == 2
    assert b"ACME" not in every_byte()
    assert not (Home().folder / "inbox").exists()


def test_the_project_and_edits_are_placed_by_the_first_directory(home):
    git("init", "shop")
    git("-C", "shop", "remote", "add", "origin", "git@example.com:acme/shop.git")
    record(app_line(1, "hello", cwd=f"{home}/shop/docs"))
    record(app_line(2, kind="tool_call", tool="amend", files=["faq.md"], cwd="/elsewhere"))
    assert contents()["support-bot:123"]["project"] == "example.com/acme/shop"
    assert stored_effects() == [["edit", "docs/faq.md"]]


@pytest.mark.parametrize(
    ("setting", "kept"),
    [
        ("exclude_projects = ['diary']", {"other:123"}),
        ("only_projects = ['diary']", {"support-bot:123"}),
        ("exclude_paths = ['*/lines.jsonl']", set()),
        ("exclude_agents = ['custom:support-bot']", {"other:123"}),
        ("exclude_agents = ['custom']", set()),
    ],
)
def test_what_is_out_of_scope_is_left_out_and_counted(setting, kept, tmp_path):
    configure(f"capture.{setting}")
    lines = encode(app_line(1, "hi", cwd="/diary"), app_line(1, "hi", agent="other"))
    file = tmp_path / "lines.jsonl"
    file.write_bytes(lines)
    assert run_json("record", file)["excluded"] == 2 - len(kept)
    assert contents().keys() == kept


def test_what_was_forgotten_does_not_come_back():
    lines = [app_line(1, "a secret"), app_line(2, "stays"), app_line(1, "a secret", session="9")]
    record(*lines)
    run("forget", turns("support-bot:123")[0]["ref"], "--yes")
    shown = run("forget", "support-bot:9", "--yes")
    assert "project" not in shown.stdout + shown.stderr
    assert record(*lines)["turns"] == 0
    assert b"a secret" not in every_byte()


def test_an_open_pipes_turns_are_searchable_as_they_arrive_beside_a_watcher():
    second = json.dumps(app_line(2, "second")).encode()
    with watching("--no-embed"), open_pipe() as (process, send):
        send(app_line(1, "first"), second[:20])
        eventually(lambda: search("first"))
        send(second[20:], b"\n[]\n")
        assert b"line 3: skipped" in process.stderr.readline()
        eventually(lambda: search("second"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_an_open_pipe_follows_the_config_and_remembers_an_excluded_directory():
    configure("capture.exclude_projects = ['diary']")
    with open_pipe() as (_, send):
        send(app_line(1, "hidden", session="9", cwd="/diary"), app_line(1, "first"))
        eventually(lambda: search("first"))
        configure("capture.exclude_projects = ['diary']\nprivacy.patterns = ['ACME']")
        send(app_line(2, "hidden", session="9"), app_line(2, "second ACME"))
    assert list(contents()) == ["support-bot:123"]
    assert texts()[1].startswith("second [REDACTED")


def test_the_next_ingest_embeds_what_was_recorded(model):
    record(app_line(1, "The parcel left the warehouse."))
    assert run_json("ingest")["embedded"] == 1
    assert snippets("shipping", mode="semantic") == ["The parcel left the warehouse."]
