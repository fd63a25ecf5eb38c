"""`repair` gets back all that can be got back from a damaged store, and names the rest."""

import io
import random
from contextlib import closing

import anyio
import pytest

from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.archive.transfer.importer import import_history
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.core.text import to_json
from agent_memory.store.caller import Caller
from sinks.errors import StoreError
from sinks.history import LOST_TEXT
from sinks.sqlite.database import PAGE_BYTES, connect, transaction
from sinks.sqlite.migrations import MIGRATIONS, script
from tests.agent_memory.archive.damage.stores import (
    delete_agents_files,
    exported,
    flip_in,
    flipped,
    logged_copies,
    overwrite,
    page_with,
    pages_of,
    query,
    repair,
)
from tests.support import (
    Conversation,
    eventually,
    ingest,
    run,
    run_json,
    search,
    tree,
    turns,
    watching,
)

# Positions in the list that `pages_of` returns.
ROOT = 0
LEAF = -1


def history():
    return Home().history


def knowledge():
    return Home().knowledge


def of_type(records, type):
    return [record for record in records if record["type"] == type]


def texts(records):
    """Return the session and text of each of an export's turns."""
    return {(turn["session"], turn["text"]) for turn in of_type(records, "turn")}


def assert_imports(records, folder):
    """Assert that a new store in `folder` takes these records with no problem."""
    file = io.BytesIO("\n".join(map(to_json, records)).encode())
    outcome = anyio.run(import_history, file, "export", Home(folder), Config(), Caller())
    assert (outcome.problems, outcome.turns) == ([], len(of_type(records, "turn")))


def assert_repairs_to(expected):
    """Repair the damaged store, assert that it then exports `expected`, and return the report."""
    assert list(damaged_files(Home()))
    [repaired] = repair()
    assert list(damaged_files(Home())) == []
    assert exported()[0] == expected
    return repaired


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (history, "turns"),
        (history, "messages"),
        (history, "blocks"),
        (history, "turns_in_order"),
        (history, "sqlite_autoindex_sessions_1"),
        (history, "counters"),
        (history, "backlog"),
        (history, "words_data"),
        (history, "words_config"),
        (knowledge, "memory_versions"),
        (knowledge, "memories"),
        (knowledge, "memories_by_name"),
        (knowledge, "memory_index"),
        (knowledge, "memory_words_data"),
    ],
)
def test_a_page_that_can_be_made_again_costs_nothing(sound_records, home, file, name):
    delete_agents_files(home)
    overwrite(file(), pages_of(file(), name)[ROOT], seed=name if len(name) % 2 else None)
    assert exported()[0] == sound_records
    assert_repairs_to(sound_records)
    assert len(search("question3x7")) == 1


@pytest.mark.parametrize("file", [history, knowledge])
@pytest.mark.parametrize("is_vacuumed", [False, True])
def test_a_lost_header_and_schema_cost_nothing(sound_records, home, file, is_vacuumed):
    delete_agents_files(home)
    if is_vacuumed:  # which gives the tables other pages
        query(file(), "VACUUM")
    overwrite(file(), 1, seed=1)
    overwrite(file(), 2)
    assert assert_repairs_to(sound_records).lost == []


@pytest.mark.parametrize("table", ["sessions", "turns", "messages", "blocks", "effects"])
def test_what_the_agents_still_have_comes_back_with_its_refs(sound_records, table):
    overwrite(history(), pages_of(history(), table)[LEAF])
    repaired = assert_repairs_to(sound_records)
    assert {loss.kind for loss in repaired.lost} <= {"rows"}


def test_a_turn_that_points_into_its_neighbours_costs_only_itself(sound_records, home):
    delete_agents_files(home)
    query(history(), "UPDATE turns SET size = size + 2000 WHERE id = 3")
    assert len(repair()[0].lost) == 1
    assert len(exported()[0]) == len(sound_records) - 1


@pytest.mark.parametrize("at", [0, 16, 18, 19, 47, 63])
def test_a_flipped_bit_in_the_header_costs_nothing(sound_records, home, at):
    delete_agents_files(home)
    # Byte 63 is the version's. A higher one would be taken for a newer program's.
    bit = 1 << (len(MIGRATIONS).bit_length() - 1) if at == 63 else 32
    history().write_bytes(flipped(history().read_bytes(), at, bit))
    assert_repairs_to(sound_records)


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_a_version_that_is_too_low_costs_nothing(sound_records, home, version):
    delete_agents_files(home)
    query(history(), f"PRAGMA user_version = {version}")
    if list(damaged_files(Home())):  # otherwise the later steps can simply run again
        assert_repairs_to(sound_records)
    assert exported()[0] == sound_records


def test_a_truncated_file_is_completed_from_the_agents_files(sound_records):
    history().write_bytes(history().read_bytes()[: history().stat().st_size * 3 // 4 + 100])
    assert_repairs_to(sound_records)


@pytest.mark.parametrize("seed", range(8))
def test_any_page_costs_no_more_than_is_named_and_no_text_is_wrong(
    sound_records, home, tmp_path, seed
):
    delete_agents_files(home)
    draw = random.Random(seed)
    for file in (history(), knowledge()):
        overwrite(file, draw.randrange(file.stat().st_size // PAGE_BYTES) + 1, seed % 2 or None)
    saved, export = exported()
    assert texts(saved) <= texts(sound_records)
    assert saved == sound_records or (export.damaged and export.lost)
    assert_imports(saved, tmp_path / "elsewhere")
    lost = [loss for each in repair() for loss in each.lost]
    assert list(damaged_files(Home())) == []
    assert texts(exported()[0]) == texts(saved)
    assert saved == sound_records or lost


def test_a_lost_leaf_costs_its_own_messages_which_keep_their_place(sound_records, home):
    delete_agents_files(home)
    before = turns("talk3")
    overwrite(history(), page_with(history(), "question3x7 "))
    [repaired] = repair()
    lost = {loss.id for loss in repaired.lost}
    assert 0 < len(lost) < 80
    assert turns("talk3") == [t | {"text": LOST_TEXT} if t["ref"] in lost else t for t in before]
    assert repair() == []


def test_messages_outlive_their_turns_and_their_sessions_rows(sound_records, home):
    delete_agents_files(home)
    overwrite(history(), pages_of(history(), "turns")[LEAF])
    overwrite(history(), pages_of(history(), "sessions")[LEAF])
    [repaired] = repair()
    messages = [turn for turn in sound_records if turn.get("kind") in ("user", "assistant")]
    records = exported()[0]
    assert texts(messages) <= texts(records)
    assert {each["project"] for each in of_type(records, "session")} == {"/home/dev/shop"}
    assert {loss.kind for loss in repaired.lost} == {"ref", "turns", "session"}


@pytest.mark.parametrize("table", ["memory_versions", "tasks", "task_events", "projects"])
def test_knowledge_that_lost_rows_is_named_and_still_imports(sound_records, tmp_path, table):
    overwrite(knowledge(), pages_of(knowledge(), table)[LEAF])
    [repaired] = repair()
    records = exported()[0]
    gone = [each for each in sound_records if each not in records]
    assert {each["id"] for each in gone} <= {loss.id for loss in repaired.lost}
    assert repaired.lost
    assert_imports(records, tmp_path / "elsewhere")


def test_marks_cursors_and_the_tables_of_later_versions_are_kept(sound_records):
    later = """CREATE TABLE novelty (note TEXT, name TEXT PRIMARY KEY) WITHOUT ROWID;
        ALTER TABLE aliases ADD COLUMN since INTEGER NOT NULL DEFAULT 7"""
    MIGRATIONS.append(script(later))
    try:
        connect(history()).close()
        query(history(), "INSERT INTO novelty VALUES (?, 'name')", "long " * 9000)
        query(history(), "INSERT INTO uploads VALUES ('r', 's', 'team', 'p', 3, 3, 0, NULL, 0)")
        query(history(), "INSERT INTO forgotten (session, seq) VALUES ('codex:gone', 1)")
        kept = ("novelty", "aliases", "uploads", "forgotten", "cursors")
        before = [query(history(), f"SELECT * FROM {table}") for table in kept]
        overwrite(history(), 1)
        repair()
        assert [query(history(), f"SELECT * FROM {table}") for table in kept] == before
    finally:
        MIGRATIONS.pop()


def test_commits_that_are_only_in_the_wal_are_kept(sound_records, home):
    with closing(connect(history())) as keeps_the_wal:
        keeps_the_wal.execute("BEGIN")
        keeps_the_wal.execute("SELECT * FROM counters").fetchall()
        Conversation(home, "late").say("only in the log")
        ingest()
        delete_agents_files(home)
        query(history(), "UPDATE cursors SET census = '{'")
        repair()
    assert [turn["text"] for turn in turns("late")] == ["only in the log"]


def test_a_writer_that_had_the_old_file_open_fails_and_loses_nothing_silently(sound_records):
    flip_in(history(), "question3x7 ")
    with closing(connect(history())) as earlier:
        repair()
        with pytest.raises(StoreError, match="repaired meanwhile"), transaction(earlier):
            earlier.execute("DELETE FROM aliases")
    assert exported()[0] == sound_records


def test_a_running_watcher_goes_on_with_the_new_store(sound_records, home):
    with watching("--no-embed"):
        query(history(), "PRAGMA wal_checkpoint(TRUNCATE)")
        overwrite(history(), pages_of(history(), "turns")[LEAF])
        assert_repairs_to(sound_records)
        Conversation(home, "later").say("afterwards")
        eventually(lambda: search("afterwards"))


def test_the_command_keeps_the_original_and_leaves_a_sound_store_alone(sound_records):
    flip_in(history(), "question3x7 ")
    damaged = history().read_bytes()
    [repaired] = run_json("repair")["repaired"]
    assert (repaired["lost"], repaired["read_again"]) == ([], 1)
    [original] = Home().folder.glob("history.db.damaged-*")
    assert (original.read_bytes(), original.stat().st_mode & 0o077) == (damaged, 0)
    assert [(c["path"], c["kind"]) for c in logged_copies()] == [(str(original), "history")]
    before = tree(Home().folder)
    assert "Nothing was changed" in run("repair").stdout
    assert tree(Home().folder) == before


@pytest.mark.parametrize("damaged", [["blocks"], ["blocks", "secrets"], ["blocks", "redaction"]])
def test_turn_that_repeated_a_secret_comes_back_and_the_secret_stays_known(home, damaged):
    secret = "Vb73nRt5Kq0wYe"
    talk = Conversation(home, "one").call("Bash", {"command": "ls"}, f"connected with {secret}")
    talk.say(f"DB_PASSWORD={secret}")
    ingest()
    before = [turn["text"] for turn in turns("one")]
    for page in [pages_of(history(), table)[ROOT] for table in damaged]:
        overwrite(history(), page)
    [repaired] = repair()
    assert repaired.lost == []
    talk.say(f"Again {secret}")
    ingest()
    assert [turn["text"] for turn in turns("one")] == [*before, "Again [REDACTED:secret]"]
    assert len(query(history(), "SELECT * FROM redaction")) == 1
    run("forget", "one", "--yes")
    assert query(history(), "SELECT * FROM secrets") == []


def test_an_index_that_searches_need_is_made_again(sound_records):
    query(history(), "DROP INDEX message_sessions")
    assert_repairs_to(sound_records)
    assert search("question0x0")
