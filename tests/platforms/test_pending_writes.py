"""A store that must be written before it is read says so if it cannot be, and shows nothing."""

import sqlite3
from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner

from agent_memory.archive.forget.removal import plan_removal
from agent_memory.archive.forget.target import resolve_id
from agent_memory.cli.main import app
from agent_memory.core.home import Home
from sinks.errors import StoreError
from sinks.sqlite.removal.removal_log import RemovalLog
from tests.agent_memory.archive.damage.stores import exported, overwrite, pages_of
from tests.agent_memory.archive.test_released import unpack
from tests.sandbox import read_only
from tests.support import Conversation, call_tool, ingest, owner_store

NOTE = "/memories/crew.md"
REMEDY = "Run `agent-memory status` once"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def refusal(*arguments):
    """Run a command that must fail for the store's sake, and return all that it says."""
    result = invoke(*arguments)
    assert isinstance(result.exception, StoreError), (arguments, result.exception, result.output)
    return f"{result.output}{result.exception}"


@pytest.fixture
def pending_forget(home, monkeypatch):
    """A session and a memory, each with a `forget` that was logged and then interrupted."""
    monkeypatch.chdir(home)
    Conversation(home, "one", home).say("Why did the zeppelin leak?")
    Conversation(home, "two", home).say("The blimp is patched.")
    ingest()
    call_tool("memory", command="create", path=NOTE, file_text="The zeppelin's crew")
    with owner_store() as store:
        targets = [resolve_id(store, each) for each in ("claude-code:one", NOTE)]
        records = [plan_removal(store, target)[1] for target in targets]
    RemovalLog(Home().folder).append(*records)


@pytest.mark.parametrize("has_side_files", [False, True])
def test_a_pending_forget_is_named_and_its_text_is_not_shown(
    pending_forget, tmp_path, has_side_files
):
    with ExitStack() as stack:
        for path in (Home().history, Home().knowledge) if has_side_files else ():
            stack.enter_context(closing(sqlite3.connect(path))).execute("PRAGMA user_version")
        store = stack.enter_context(owner_store())
        with read_only(Home().folder):
            said = [
                refusal(*command)
                for command in (
                    ["search", "leak"],
                    ["replay", "claude-code:one"],
                    ["memory", "show", NOTE],
                    ["status"],
                    ["export"],
                    ["backup", tmp_path / "copy.db"],
                )
            ]
            said.append(call_tool("search", query="leak"))
            with pytest.raises(StoreError) as refused, store.knowledge.reading():
                pass
    for message in [*said, str(refused.value)]:
        assert "`forget` that has to be finished" in message
        assert REMEDY in message
        assert "zeppelin" not in message
    assert list(tmp_path.glob("copy*")) == []

    assert invoke("status").exit_code == 0
    with read_only(Home().folder):
        found = invoke("search", "zeppelin", "blimp").output
    assert "patched" in found
    assert "zeppelin" not in found


def test_a_damaged_store_exports_nothing_that_a_pending_forget_covers(pending_forget):
    overwrite(Home().history, pages_of(Home().history, "turns_in_order")[-1])
    overwrite(Home().knowledge, 1)
    records, export = exported()
    for path in export.damaged:  # the damage has kept the `forget` from being applied
        assert b"zeppelin" in path.read_bytes()
    assert export.damaged == [Home().history, Home().knowledge]
    assert "patched" in str(records)
    assert "zeppelin" not in str(records)


def test_a_pending_upgrade_is_named_with_its_remedy():
    unpack("store", Home().folder)
    commands = (["sessions"], ["memory", "list"])
    with read_only(Home().folder):
        for command in commands:
            message = refusal(*command)
            assert "has to be upgraded" in message
            assert REMEDY in message
    assert invoke("status").exit_code == 0
    with read_only(Home().folder):
        assert [invoke(*command).exit_code for command in commands] == [0, 0]
