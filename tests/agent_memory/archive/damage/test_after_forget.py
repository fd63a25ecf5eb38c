"""Repairing or restoring a store repeats no removal, and loses no mark of what was forgotten."""

import shutil
from datetime import timedelta

import pytest

from agent_memory.core.home import Home
from tests.agent_memory.archive.damage.stores import exported, overwrite, pages_of, query, repair
from tests.support import START, Conversation, call_tool, git, ingest, run

REMOTE = "git@example.com:acme/shop.git"
NOTE = "/memories/crew.md"


def anchor():
    assert "total" in call_tool("code", action="anchor", ref="cart.py:1")


@pytest.fixture
def records(home, monkeypatch):
    """Forget a project, come to have things in it again, and return the export's records."""
    git("init", "shop")
    git("-C", "shop", "remote", "add", "origin", REMOTE)
    git("init", "draft")
    (home / "shop/cart.py").write_text("def total():\n    return 0\n")
    monkeypatch.chdir(home / "shop")
    Conversation(home, "old", home / "shop").say("Why did the zeppelin leak?")
    draft = Conversation(home, "draft", home / "draft").say("Store cents.")
    ingest()
    anchor()
    call_tool("memory", command="create", path=NOTE, file_text="The zeppelin's crew")
    run("forget", NOTE, "--yes")
    run("forget", "--project", "example.com/acme/shop", "--yes")

    anchor()  # which has the id of the forgotten one
    git("-C", "draft", "remote", "add", "origin", REMOTE)  # so its old session joins the project
    Conversation(home, "new", home / "draft", START + timedelta(days=36_500)).say("Go on.")
    ingest()
    records, _ = exported()
    projects = {each["id"]: each["project"] for each in records if each["type"] == "session"}
    assert projects[draft.name] == "example.com/acme/shop"
    assert sum(each["type"] == "anchor" for each in records) == 1
    return records


def lose_header(path, _):
    overwrite(path, 1)


def lose_table(path, table):
    overwrite(path, pages_of(path, table)[0])


@pytest.mark.parametrize("damage", [lose_table, lose_header])
def test_a_repair_keeps_what_came_after_a_forget_and_the_marks(records, damage):
    damage(Home().history, "forgotten")
    damage(Home().knowledge, "memory_forgotten")
    assert exported()[0] == records
    assert len(repair()) == 2
    assert exported()[0] == records
    assert len(query(Home().knowledge, "SELECT id FROM memory_forgotten")) == 1


def test_a_restored_backup_keeps_what_came_after_a_forget(records, tmp_path):
    run("backup", tmp_path / "copy.db")
    for file in Home().folder.glob("*.db*"):
        file.unlink()
    shutil.copy(tmp_path / "copy.db", Home().history)
    shutil.copy(tmp_path / "copy.knowledge.db", Home().knowledge)
    assert exported()[0] == records
