"""What every source promises, checked with nothing but its fixture."""

import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from agent_memory.recall.service import Filters, SearchService
from pipeline.kinds import KINDS, MESSAGE_KINDS
from sources import tailer
from sources.registry import SOURCES
from tests.sources.homes import (
    damage,
    expected,
    expected_sessions,
    files_in,
    install,
    stored_effects,
    stored_sessions,
)
from tests.support import (
    configure,
    contents,
    eventually,
    every_byte,
    ingest,
    owner_store,
    run_json,
    search,
    watching,
)


@pytest.fixture(params=SOURCES)
def runtime(request, home):
    """Each agent's name in turn, with its fixture installed."""
    install(request.param, home)
    return request.param


def expected_turns(runtime):
    return [turn for session in expected(runtime)["sessions"] for turn in session["turns"]]


def lacks(runtime):
    """Return the features that an agent's fixture declares it does not have."""
    return set(expected(runtime).get("lacks", []))


def words(texts):
    """Return the words of four letters or more in the texts."""
    return set(re.findall(r"\b[a-z]{4,}\b", " ".join(texts).lower()))


def all_batches(runtime):
    """Read every transcript from its start, and return a list of batches for each."""
    source = SOURCES[runtime](os.environ)
    return [list(source.read(transcript, None)) for transcript in source.discover()]


def test_the_fixture_replays_as_expected(runtime):
    assert ingest().failures == []
    assert stored_sessions() == expected_sessions(runtime)
    assert damage() == {}


def test_the_command_replays_every_kind_of_turn(runtime):
    ingest()
    session = expected(runtime)["sessions"][0]
    agent = expected(runtime).get("agent", runtime)
    turns = run_json("replay", f"{agent}:{session['native_id']}")["turns"]
    assert [[turn["kind"], turn["text"]] for turn in turns] == [t[:2] for t in session["turns"]]
    assert {turn["kind"] for turn in turns} == set(KINDS) - lacks(runtime)


def test_edits_and_commands_are_recognised(runtime):
    ingest()
    assert stored_effects() == sorted(expected(runtime)["effects"])
    assert {action for action, _ in stored_effects()} >= {"edit", "run"}


def test_each_result_is_paired_with_an_earlier_call(runtime):
    for batches in all_batches(runtime):
        calls = set()
        for turn in (turn for batch in batches for turn in batch.turns):
            if turn.kind == "tool_call":
                calls.add(turn.call)
            assert turn.kind != "tool_result" or turn.call in calls - {0}


def test_the_census_has_the_version_and_what_is_unknown(runtime):
    censuses = [batches[-1].census for batches in all_batches(runtime)]
    assert {each.version for each in censuses} - {None} == set(expected(runtime)["versions"])
    unknown = set() if "unknown" in lacks(runtime) else {"not_yet_invented"}
    assert {kind for each in censuses for kind in each.unknown} == unknown
    assert all(each.records for each in censuses if each.messages)


def test_a_watcher_captures_a_home_that_appears(runtime, home, tmp_path):
    # Moved in whole, since a database that is half built is another test's concern.
    staged = home.rename(tmp_path / "staged")
    home.mkdir()
    with watching("--no-embed"):
        for folder in staged.iterdir():
            folder.rename(home / folder.name)
        eventually(lambda: stored_sessions() == expected_sessions(runtime))


def test_every_turn_and_effect_is_redacted(runtime):
    configure('[privacy]\npatterns = ["[a-z]{3,}"]')
    ingest()
    texts = [turn[1] for session in stored_sessions().values() for turn in session["turns"]]
    texts += [target for _, target in stored_effects()]
    assert texts
    assert not re.search("[a-z]{3}", re.sub(r"\[REDACTED:\w+\]", "", " ".join(texts)))


def test_times_are_the_agents_own(runtime):
    ingest()
    assert {session["started_at"][:7] for session in contents().values()} == {"2026-03"}


def test_a_second_pass_reads_nothing(runtime):
    ingest()
    before = contents()
    assert ingest().transcripts == 0
    assert contents() == before


def test_the_agents_files_are_never_modified(runtime, home):
    def look():
        # SQLite makes an empty -wal and a -shm even for a reader.
        files = (f for f in files_in(home) if f.stat().st_size and not f.name.endswith("-shm"))
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}

    before = look()
    assert ingest().turns
    assert look() == before


def test_deleting_the_files_removes_nothing(runtime, home):
    ingest()
    before = contents()
    for file in files_in(home):
        file.unlink()
        assert ingest().failures == []
    assert contents() == before


def test_refs_are_the_same_on_another_machine(runtime, home, tmp_path, monkeypatch):
    ingest()
    monkeypatch.setenv("HOME", str(shutil.copytree(home, tmp_path / "other home")))
    ingest(tmp_path / "other store")
    assert contents(tmp_path / "other store") == contents()


@pytest.mark.parametrize("batch_bytes", [1, tailer.BATCH_BYTES])
def test_a_raised_version_reads_again_and_changes_nothing(runtime, monkeypatch, batch_bytes):
    first = ingest()
    before = contents()
    monkeypatch.setattr(SOURCES[runtime], "version", SOURCES[runtime].version + 1)
    monkeypatch.setattr(tailer, "BATCH_BYTES", batch_bytes)
    again = ingest()
    assert (again.transcripts, again.turns) == (first.transcripts, 0)
    assert contents() == before


def test_saved_state_holds_no_text(runtime, monkeypatch):
    monkeypatch.setattr(tailer, "BATCH_BYTES", 1)
    states = b"\n".join(batch.state or b"" for each in all_batches(runtime) for batch in each)
    titles = [session["title"] for session in expected(runtime)["sessions"]]
    for text in [*titles, *(turn[1] for turn in expected_turns(runtime))]:
        assert text[:10].encode() not in states


def test_text_marked_as_not_to_be_kept_is_nowhere_in_the_store(runtime, home):
    assert any(b"unkept" in file.read_bytes() for file in files_in(home))
    ingest()
    assert b"unkept" not in every_byte()


def test_messages_are_searched_and_nothing_else_is(runtime):
    ingest()
    turns = expected_turns(runtime)
    said = words(text for kind, text, *_ in turns if kind in MESSAGE_KINDS)
    stems = tuple(word[:4] for word in said)
    unsaid = {word for word in words(text for _, text, *_ in turns) if not word.startswith(stems)}
    assert len(unsaid) > 5
    with owner_store() as opened:
        service = SearchService(opened)
        found = {w for w in said | unsaid if service.search(w, Filters(), "keyword", 10).hits}
    assert found == said


def test_a_message_that_forks_copied_is_found_once(runtime):
    ingest()
    opening = next(text for kind, text, *_ in expected_turns(runtime) if kind == "user")
    copies = sum(turn[1] == opening for turn in expected_turns(runtime))
    assert copies > ("fork" not in lacks(runtime))
    assert len(search(f'"{opening}"')) == 1


def test_the_last_batch_and_only_it_is_final(runtime, monkeypatch):
    monkeypatch.setattr(tailer, "BATCH_BYTES", 1)
    transcripts = all_batches(runtime)
    assert max(map(len, transcripts)) > 10
    for *earlier, last in transcripts:
        assert last.final
        assert not any(batch.final for batch in earlier)


def test_an_unreadable_file_is_named_and_stops_nothing_else(runtime, home):
    other = next(name for name in SOURCES if name != runtime)
    install(other, home)
    transcripts = list(SOURCES[runtime](os.environ).discover())
    path = transcripts[-1].path
    os.rename(path, home / "aside")
    os.symlink(path, path)  # permissions would not stop root

    assert [failed for failed, _ in ingest().failures] == [path]
    intact = {t.native_id for t in transcripts if t.path != path} & expected_sessions(
        runtime
    ).keys()
    assert stored_sessions().keys() >= intact | expected_sessions(other).keys()

    os.replace(home / "aside", path)
    assert ingest().failures == []
    assert stored_sessions() == expected_sessions(runtime) | expected_sessions(other)


def test_a_bom_crlf_and_blank_lines_change_nothing(runtime, home):
    for file in files_in(home):
        if file.suffix in (".json", ".jsonl"):
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n \n"))
        elif file.suffix == ".db":
            with closing(sqlite3.connect(file)) as db, db:
                for table, column in json_columns(db):
                    db.execute(
                        f"UPDATE {table} SET {column} = ? || {column} || ?", ("\ufeff", "\r\n")
                    )
    ingest()
    assert stored_sessions() == expected_sessions(runtime)
    assert damage() == {}


def json_columns(db):
    sql = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    for table, column in db.execute(sql).fetchall():
        if db.execute(f"SELECT 1 FROM {table} WHERE {column} LIKE '{{%'").fetchall():
            yield table, column


def test_each_of_the_agents_variables_is_honoured(runtime, home, tmp_path, monkeypatch):
    variables = expected(runtime)["variables"]
    assert variables.keys() == set(SOURCES[runtime].variables)
    elsewhere = home.rename(tmp_path / "else where?#")
    for name, path in variables.items():
        with monkeypatch.context() as patch:
            patch.setenv("AGENT_MEMORY_HOME", str(tmp_path / name))
            patch.setenv(name, str(elsewhere / path))
            ingest()
            assert stored_sessions() == expected_sessions(runtime)


def test_an_extra_root_is_read(runtime, home):
    (home / expected(runtime)["root"]).rename(home / "work")
    assert ingest().turns == 0
    configure(f'[roots]\n{runtime} = ["~/work"]')
    ingest()
    assert stored_sessions() == expected_sessions(runtime)


def test_a_copy_in_an_extra_root_doubles_nothing(runtime, home):
    shutil.copytree(home / expected(runtime)["root"], home / "backup")
    configure(f'[roots]\n{runtime} = ["~/backup"]')
    ingest()
    assert stored_sessions() == expected_sessions(runtime)
