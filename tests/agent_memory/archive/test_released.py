"""A store and an export that a released version wrote are still read in full."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.core.home import Home
from agent_memory.store.migrations import MIGRATIONS as KNOWLEDGE_MIGRATIONS
from sinks.sqlite.migrations import MIGRATIONS as HISTORY_MIGRATIONS
from tests.support import FIXTURES, contents, every_byte, ingest, run, run_json, search

STORE = FIXTURES / "released/store.tar.gz"
EXPORT = FIXTURES / "released/export.jsonl"
SESSIONS = {"claude-code:kept", "support-bot:123"}
MEMORY = "/memories/projects/example.com_acme_shop/money.md"


def unpack(folder, destination):
    """Write the files of one of the archive's top folders under `destination`."""
    with tarfile.open(STORE) as archive:
        for member in archive:
            top, _, name = member.name.partition("/")
            if top == folder and member.isfile():
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                (destination / name).write_bytes(archive.extractfile(member).read())


@pytest.fixture
def released_store():
    """Make the released store this test's own, without the agent's files."""
    unpack("store", Home().folder)


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def released_records():
    """Return the released export as it is written today. Its calls have no structure."""
    no_structure = {"tool": None, "arguments": None}
    records = parse_lines(EXPORT.read_text())
    return [each | no_structure if each.get("kind") == "tool_call" else each for each in records]


def schema_version(path):
    with closing(sqlite3.connect(path)) as db:
        [(version,)] = db.execute("PRAGMA user_version")
    return version


def test_a_released_store_is_migrated_and_loses_nothing(released_store):
    assert schema_version(Home().history) < len(HISTORY_MIGRATIONS)
    assert parse_lines(run("export").stdout) == released_records()
    assert schema_version(Home().history) == len(HISTORY_MIGRATIONS)
    assert schema_version(Home().knowledge) == len(KNOWLEDGE_MIGRATIONS)
    assert list(damaged_files(Home())) == []


def test_a_released_stores_history_and_memory_can_be_searched_and_read(released_store):
    assert contents().keys() == SESSIONS
    assert [hit.ref for hit in search("rounding")] == ["njwv_h8534beh"]
    assert "Prices are whole cents." in run("memory", "show", MEMORY).stdout
    assert "Prices are floats." in run("memory", "history", MEMORY).stdout
    assert run_json("status")["memory"]["pinned"] == 1


def test_capture_goes_on_from_a_released_store_and_what_it_forgot_stays_so(released_store, home):
    unpack(".claude", home / ".claude")
    assert ingest().turns == 0
    assert contents().keys() == SESSIONS
    assert b"quokka" not in every_byte()


def test_a_released_export_imports_and_what_it_forgot_stays_so(home):
    outcome = run_json("import", EXPORT)
    assert outcome["problems"] == []
    assert outcome["knowledge"] == {"memory": 1, "task": 1, "anchor": 1}
    assert parse_lines(run("export").stdout) == released_records()
    unpack(".claude", home / ".claude")
    assert ingest().turns == 0
    assert b"quokka" not in every_byte()
