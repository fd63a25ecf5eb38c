"""The inbox, beyond what the contract asks of every source."""

import os

import pytest

from agent_memory.core.home import Home
from sources.custom import OTHER_SESSION
from sources.registry import SOURCES
from tests.sources.homes import damage, encode, replay
from tests.sources.test_damage import mangled
from tests.support import app_line, configure, contents, ingest, run, run_json, turns


def write(name, *records, mode="ab"):
    """Add records to a file in the inbox, and return its path."""
    path = Home().folder / "inbox" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.write(encode(*records))
    return path


def test_the_inbox_is_in_the_default_data_directory_too(monkeypatch):
    monkeypatch.delenv("AGENT_MEMORY_HOME")
    write("a.jsonl", app_line(1, "hello"))
    assert replay() == ["hello"]


def test_a_session_may_span_files_and_a_file_that_starts_afresh_undoes_nothing():
    write("a.jsonl", app_line(1, "one"), app_line(2, "two"))
    assert replay() == ["one", "two"]
    write("b.jsonl", app_line(2, "two"), app_line(3, "three"))
    assert replay() == ["one", "two", "three"]
    write("a.jsonl", app_line(4, "four"), mode="wb")
    assert replay() == ["one", "two", "three", "four"]


def test_another_sessions_lines_are_counted_and_not_stored():
    others = [app_line(1, "stray", session="124"), app_line(1, "stray", agent="other-bot")]
    write("a.jsonl", app_line(1, "one"))
    ingest()
    write("a.jsonl", *others, app_line(2, "two"))
    assert replay() == ["one", "two"]
    assert damage() == {OTHER_SESSION: 2}


def test_a_reused_file_name_passes_on_no_directory():
    write("a.jsonl", app_line(1, "one", cwd="/shop"))
    ingest()
    write("a.jsonl", app_line(1, "two", session="124"), mode="wb")
    ingest()
    projects = {id: session["project"] for id, session in contents().items()}
    assert projects == {"support-bot:123": "/shop", "support-bot:124": None}


def test_a_session_keeps_the_directory_that_it_started_in():
    for cwd in ("/shop", "/blog"):
        write("a.jsonl", app_line(cwd, "hello", cwd=cwd))
        ingest()
    assert contents()["support-bot:123"]["cwd"] == "/shop"


def test_a_turn_with_no_time_takes_its_files():
    os.utime(write("a.jsonl", app_line(1, "hello")), (1_772_442_000, 1_772_442_000))
    ingest()
    assert turns("support-bot:123")[0]["at"] == 1_772_442_000_000


def test_status_gives_the_reason_for_a_bad_line_and_none_of_its_text():
    path = write("a.jsonl", *[app_line(n, "hello", kind="hunter2") for n in range(20)])
    ingest()
    shown = run("status").stdout
    assert "20 skipped: `kind` is not one of user, assistant" in shown
    assert str(path) in shown
    assert "hunter2" not in shown
    assert run_json("status")["drift"] == []
    path.unlink()
    assert run_json("status")["skipped"] == {}


def test_status_has_a_row_for_the_inbox_only_while_it_is_behind():
    assert "custom" not in run_json("status")["agents"]
    write("a.jsonl", app_line(1, "hello"))
    assert run_json("status")["agents"]["custom"]["sessions_behind"] == 1
    ingest()
    agents = run_json("status")["agents"]
    assert agents.keys() == SOURCES.keys() - {"custom"} | {"support-bot"}


@pytest.mark.parametrize(("name", "kept"), [("custom", []), ("custom:support-bot", ["other:123"])])
def test_an_excluded_app_is_captured_once_it_is_let_in(name, kept):
    write("a.jsonl", app_line(1, "hello"))
    write("b.jsonl", app_line(1, "hello", agent="other"))
    configure(f"capture.exclude_agents = ['{name}']")
    ingest()
    assert list(contents()) == kept
    configure("")
    ingest()
    assert contents().keys() == {"support-bot:123", "other:123"}


@pytest.mark.parametrize("kind", ["user", "tool_call", "tool_result"])
def test_a_wrong_type_in_any_field_stops_nothing(kind):
    session = {"cwd": "/shop", "title": "Hi", "parent": "1", "branch": "main"}
    call = {"tool": "edit", "arguments": {"path": "a"}, "call": "1", "failed": False, "files": []}
    whole = app_line(1, "hello", kind=kind, at="2026-03-02T09:00:00Z", **session, **call)
    lines = [whole, *mangled(whole), app_line(2, "the last word")]
    path = write("a.jsonl", *lines)
    assert replay("123")[-1] == "the last word"
    assert run("record", path, check=False).returncode == 1
