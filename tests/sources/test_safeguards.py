"""What holds for every source when its files are spoiled, or people keep things out."""

import os
import shutil

import pytest

from pipeline.kinds import MESSAGE_KINDS
from sources.registry import SOURCES, names_of
from tests.sources.homes import expected, expected_sessions, files_in, install, stored_sessions
from tests.support import FIXTURES, configure, contents, every_byte, ingest, run, search

WITH_DATABASES = [runtime for runtime in SOURCES if any((FIXTURES / runtime).rglob("*.db.sql"))]
SPOILED = (b"", b"\0" * 99, b"\xff\xfe{", b"[1]", b'{"a": "cut', b"a: " + b"[" * 5000)


@pytest.fixture(params=SOURCES)
def runtime(request, home):
    """Each agent's name in turn, with its fixture installed."""
    install(request.param, home)
    return request.param


def rewrite(home):
    """Write the same bytes to new files, as a restore from a backup does."""
    for file in files_in(home):
        os.replace(shutil.copy(file, home / "copy"), file)


def read_again(runtime, monkeypatch):
    """Raise the source's version and ingest, so that every transcript is read again."""
    monkeypatch.setattr(SOURCES[runtime], "version", SOURCES[runtime].version + 1)
    assert ingest().transcripts


def messages(sessions):
    """Return the texts of all the prompts and replies in these sessions."""
    turns = (turn for session in sessions.values() for turn in session["turns"])
    return {text for kind, text, *_ in turns if kind in MESSAGE_KINDS}


def test_a_rewrite_doubles_nothing(runtime, home):
    ingest()
    before = contents()
    rewrite(home)
    assert ingest().turns == 0
    assert contents() == before


def test_forgotten_turns_and_sessions_stay_forgotten_when_read_again(runtime, home, monkeypatch):
    ingest()
    longest, *_, shortest = sorted(contents().values(), key=lambda each: -len(each["turns"]))
    prompt = next(turn for turn in longest["turns"] if turn["kind"] == "user")
    run("forget", prompt["ref"], "--yes")
    run("forget", shortest["id"], "--yes")
    left = contents()
    rewrite(home)
    read_again(runtime, monkeypatch)
    assert contents() == left
    assert shortest["id"] not in left
    assert not search(f'"{prompt["text"]}"', session=longest["id"])


def test_titles_are_redacted(runtime):
    configure('[privacy]\npatterns = ["[a-z]{3,}"]')
    ingest()
    held = every_byte()
    assert not [each for each in expected(runtime)["sessions"] if each["title"].encode() in held]


@pytest.mark.parametrize("setting", ["exclude_agents", "exclude_paths", "exclude_projects"])
def test_an_excluded_session_is_kept_only_once_it_is_let_in(runtime, setting):
    first = expected(runtime)["sessions"][0]
    agent = names_of(expected(runtime).get("agent", runtime))[-1]
    name = {"exclude_agents": agent, "exclude_paths": first["cwd"]}.get(setting, first["project"])
    configure(f'[capture]\n{setting} = ["{name}"]')
    ingest()
    assert not [each for each in stored_sessions().values() if each["cwd"] == first["cwd"]]
    assert first["native_id"] not in {each["parent"] for each in stored_sessions().values()}
    configure("")
    ingest()
    assert stored_sessions() == expected_sessions(runtime)


@pytest.mark.parametrize("content", SPOILED, ids=range(len(SPOILED)))
def test_a_spoiled_side_file_costs_no_message(runtime, home, content):
    transcripts = {each.path for each in SOURCES[runtime](os.environ).discover()}
    side_files = [
        file
        for file in files_in(home)
        if str(file) not in transcripts
        and (file.suffix not in (".jsonl", ".zst") or "history" in file.name)
        and not {"message", "part"} & set(file.parts)  # a file for each record
    ]
    for file in side_files:
        file.write_bytes(content)
    assert all(path.endswith(".db") for path, _ in ingest().failures)
    assert messages(stored_sessions()) >= messages(expected_sessions(runtime))


@pytest.mark.parametrize("runtime", WITH_DATABASES, indirect=True)
def test_a_corrupt_database_is_named_removes_nothing_and_is_read_once_mended(runtime, home):
    [database] = home.rglob("*.db")
    ingest()
    before, whole = contents(), database.read_bytes()
    for spoiled in (b"no database" * 500, whole[:4096] + b"\xff" * (len(whole) - 4096)):
        database.write_bytes(spoiled)
        assert [path for path, _ in ingest().failures] == [str(database)]
        assert contents() == before
    database.write_bytes(whole)
    assert ingest().failures == []
    assert contents() == before
