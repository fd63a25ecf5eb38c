"""An export carries a history to another store, and `backup` and `reindex` keep it as it is."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from tests.support import (
    Conversation,
    configure,
    contents,
    ingest,
    run,
    run_json,
    search,
    snippets,
    turns,
    watching,
)


@pytest.fixture
def exported(home, tmp_path):
    """Capture a session with every kind of turn, and return the path of its export."""
    talk = Conversation(home, "one", branch="fix/a").say("héllo 語\u2028\0", "hi").think("hmm")
    talk.call("Bash", {"command": "ls"}, "out").write({"type": "ai-title", "aiTitle": "Greeting"})
    before = talk.last
    talk.say("undone")
    talk.last = before
    talk.say("instead", "fine").fork("fork").say("in the fork")
    ingest()
    file = tmp_path / "history.jsonl"
    run("export", file)
    return file


@pytest.fixture
def first_machine(exported, tmp_path, monkeypatch):
    """Switch to an empty home, as on another machine, and return the first store's contents."""
    first = contents()
    monkeypatch.setenv("HOME", str(tmp_path / "second"))
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "second/store"))
    return first


def test_export_then_import_gives_the_same_replays_and_refs(exported, first_machine):
    assert run_json("import", exported)["turns"] > 0
    assert contents() == first_machine
    assert snippets("instead", branch="fix/a") == ["instead"]
    assert run_json("import", "-", stdin=exported.read_text())["turns"] == 0
    assert run("export").stdout == exported.read_text()


def test_two_histories_merge_and_capture_goes_on_from_an_import(
    home, exported, first_machine, tmp_path
):
    second = tmp_path / "second"
    Conversation(second, "two").say("only here")
    ingest()
    run("import", exported)
    shutil.copytree(home / ".claude", second / ".claude", dirs_exist_ok=True)
    assert ingest().turns == 0
    assert contents().keys() == first_machine.keys() | {"claude-code:two"}
    assert contents().items() >= first_machine.items()


def test_an_older_export_takes_nothing_away(home, tmp_path):
    talk = (
        Conversation(home, "one").say("hello", "hi").write({"type": "ai-title", "aiTitle": "Old"})
    )
    before = talk.last
    talk.say("undone")
    ingest()
    run("export", tmp_path / "old.jsonl")
    talk.last = before
    talk.say("instead").write({"type": "ai-title", "aiTitle": "New"})
    ingest()
    latest = contents()
    run("import", tmp_path / "old.jsonl")
    assert contents() == latest


def test_what_was_forgotten_stays_so_on_a_new_machine(home, exported, tmp_path, monkeypatch):
    run("forget", search("instead")[0].ref, "--yes")
    run("export", exported, "--force")
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "new"))
    run("import", exported)
    ingest()
    assert search("fine")
    assert not search("instead")


def test_a_bom_crlf_blank_lines_and_no_last_newline_read_the_same(exported, first_machine):
    lines = exported.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    exported.write_bytes(b"\xef\xbb\xbf" + lines)
    run("import", exported)
    assert contents() == first_machine


def test_a_bad_line_is_named_and_the_rest_are_kept(exported, first_machine):
    lines = exported.read_text().rstrip("\n").split("\n")
    turn = json.loads(lines[2])
    bad = [
        turn | {"kind": "song"},
        turn | {"at": "noon"},
        turn | {"session": "x:y"},
        {"type": "forgotten"},
    ]
    exported.write_text("\n".join([*lines, *map(json.dumps, bad), '{"type": "tu']))
    done = run("import", exported, check=False)
    assert done.returncode == 1
    for number, why in enumerate(
        ["`kind`", "`at`", "`session`", "it needs", "cut or"], len(lines) + 1
    ):
        assert f"line {number}: skipped: {why}" in done.stderr
    assert contents() == first_machine


def test_empty_optional_fields_count_as_left_out(exported, first_machine):
    header, session, turn, *_ = map(json.loads, exported.read_bytes().splitlines())
    records = [header, session | {"updated_at": ""}, turn | {"effects": None, "call": ""}]
    outcome = run_json("import", "-", stdin="\n".join(map(json.dumps, records)))
    assert outcome["turns"] == 1


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "is not an export"),
        ('{"type": "user"}', "is not an export"),
        ('{"type": "header", "format": "agent-memory", "version": 2}', "Upgrade"),
    ],
)
def test_a_file_that_is_no_export_of_ours_is_refused(content, why):
    assert why in run("import", "-", stdin=content, check=False).stderr


def test_an_import_is_redacted_and_scoped_like_a_capture(exported, first_machine):
    configure("capture.exclude_projects = ['shop']")
    assert run_json("import", exported)["turns"] == 0
    configure("privacy.patterns = ['instead']")
    run("import", exported)
    assert "[REDACTED:custom]" in [turn["text"] for turn in turns("one")]


def test_a_backup_of_a_live_store_is_a_store(home, tmp_path):
    Conversation(home, "one").say("hello")
    restored = tmp_path / "restored"
    restored.mkdir()
    with watching("--no-embed"):
        run("backup", restored / "history.db")
    assert contents(restored) == contents() != {}
    assert (restored / "history.db").stat().st_mode & 0o077 == 0
    assert "Add --force" in run("backup", restored / "history.db", check=False).stderr
    assert "own name" in run("backup", Home().history, "--force", check=False).stderr


def test_reindex_rebuilds_from_the_store_alone(home, exported, model):
    run("ingest")
    before = contents(), search("instead", "hybrid")
    shutil.rmtree(home / ".claude")
    with closing(sqlite3.connect(Home().history)) as db, db:
        db.execute("INSERT INTO words (words) VALUES ('delete-all')")
        db.execute("UPDATE vectors SET scale = 0")
    assert search("instead") == []
    done = run_json("reindex")
    assert done["indexed"] == done["embedded"] > 0
    assert (contents(), search("instead", "hybrid")) == before


def test_dates_forgotten_on_one_machine_do_not_block_anothers_history(home, exported, tmp_path):
    run("forget", "--since", "2026-01", "--yes")
    marks = run("export").stdout
    shutil.rmtree(Home().folder)
    Conversation(home, "two").say("unrelated")
    run("import", "-", stdin=marks)
    ingest()
    assert contents().keys() == {"claude-code:two"}


def test_pruned_output_is_filled_in_by_an_export_that_has_it(exported):
    unpruned = contents()
    run("prune", "--older-than", "0d", "--yes")
    pruned = run("export").stdout
    shutil.rmtree(Home().folder)
    run("import", "-", stdin=pruned)
    run("import", exported)
    assert contents() == unpruned
