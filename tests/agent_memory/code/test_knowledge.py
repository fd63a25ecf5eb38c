"""Attaching memories and tasks to code, and recalling, exporting and forgetting them."""

import json
import os
import re

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.archive import subjects
from agent_memory.core.home import Home
from agent_memory.mcp.definitions import CODE
from agent_memory.mcp.server import tool_definition
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from pipeline.refs import QUOTATION_NOTICE
from tests.agent_memory.code.repos import EDITED, NOTIFY, RENAMED, SETTLE, Repo
from tests.support import Conversation, call_tool, configure, every_byte, ingest, owner_store, run


def code(action, ref=None, **more):
    """Call the `code` tool."""
    return call_tool("code", action=action, ref=ref, **more)


def remember(name, text, *anchors, **more):
    """Create a memory with the `memory` tool, attached to some code."""
    path = f"/memories/projects/shop/{name}"
    return call_tool(
        "memory", command="create", path=path, file_text=text, anchors=[*anchors], **more
    )


def export_records(store):
    with store.knowledge.reading() as sql:
        return list(subjects.records(sql, None))


def copy_store(source, target):
    """Export one store into another, and return whether that added anything."""
    with owner_store(source) as ours, owner_store(target) as theirs:
        records = json.loads(json.dumps(export_records(ours)))
        added = [subjects.merge(theirs.knowledge, each, Redactor(), Caller()) for each in records]
    return any(added)


def test_the_tool_definition_is_short():
    assert (
        len(json.dumps(tool_definition(CODE).model_dump(by_alias=True, exclude_none=True))) <= 1400
    )


def test_a_lesson_is_found_by_the_new_name_the_old_one_and_the_file(repo):
    assert "Anchored to settle (ledger.py:1)" in remember("a.md", "Rounds to even", "settle")
    repo.write({"ledger.py": NOTIFY, "books.py": RENAMED})
    for ref in ("close_books", "settle", "ledger.py:settle", "books.py", "."):
        reply = code("recall", ref)
        assert reply.startswith(QUOTATION_NOTICE)
        assert "Rounds to even" in reply
    assert "Nothing is attached" in code("recall", "ledger.py")
    viewed = call_tool("memory", command="view", path="/memories/projects/shop/a.md")
    assert "Anchored to books.py:close_books" in viewed


def test_changed_is_since_each_piece_was_attached_or_confirmed(repo):
    early = repo.learn("Early", "settle")
    repo.write({"ledger.py": EDITED}).learn("Late", "settle")
    assert repo.known("settle") == {"Early": "changed", "Late": "current"}
    assert repo.anchor("settle", attach=[early.path])["state"] == "current"
    repo.anchor("settle", detach=["Late.md"])
    assert repo.known("settle") == {"Early": "current"}


def test_risks_come_first_and_what_is_superseded_last_and_what_is_deleted_never(repo):
    old, deleted = (repo.learn(text, "settle", type="risk") for text in ("Old", "Deleted"))
    repo.learn("On the file", "ledger.py", type="risk")
    repo.learn("Beside it", "notify")
    remember("new.md", "New", "settle", type="decision", supersedes=[old.path])
    call_tool("memory", command="delete", path=deleted.path)
    assert list(repo.known("settle")) == ["On the file", "New", "Old"]


def test_knowledge_of_deleted_code_can_still_be_read(repo):
    repo.learn("Rounds to even", "settle")
    repo.commit({"ledger.py": NOTIFY})
    assert repo.known("settle") == repo.known("ledger.py") == {"Rounds to even": "gone"}
    assert repo.known("notify") == {}


def test_a_write_with_a_bad_anchor_or_a_bad_target_writes_nothing(repo):
    repo.write({"copy.py": SETTLE})
    assert "names 2 things" in remember("a.md", "Rounds to even", "notify", "settle")
    assert "does not exist" in code("anchor", "notify", attach=["/memories/projects/shop/a.md"])
    assert repo.recall("notify")["anchor"]["id"] is None


def test_only_the_person_takes_a_pinned_memory_off_its_code(repo):
    memory = repo.learn("Rounds to even", "settle")
    id = repo.anchor("settle")["id"]
    with repo.anchors() as anchors:
        Memories(anchors.store, anchors.caller).pin(memory.path)
    assert "is pinned" in code("anchor", "settle", detach=[memory.id])
    assert "is pinned" in code("anchor", "notify", same_as=id)
    as_an_agent = os.environ | {"CLAUDECODE": "1"}
    assert "is pinned" in run("forget", id, "--yes", check=False, env=as_an_agent).stderr
    assert repo.known("settle") == {"Rounds to even": "current"}
    repo.anchor("settle", detach=[memory.id])
    assert repo.known("settle") == {}


def test_sync_anchors_what_it_records(repo):
    repo.write({"memory/notes.md": "# Money\n\nsettle() rounds to even.\n"})
    entry = re.search(r'entry="(\w+)"', call_tool("sync", action="next"))[1]
    record = {"action": "record", "entry": entry, "type": "risk"}
    assert "no symbol" in call_tool("sync", **record, text="Lost", anchors=["nothing"])
    call_tool("sync", **record, text="Rounds to even", anchors=["settle"])
    assert repo.known("settle") == {"Rounds to even": "current"}
    assert "Lost" not in call_tool("memory", command="view")


def test_a_task_is_recalled_with_its_code_and_its_brief_names_that_code(repo):
    task = re.search(r"task_\w+", call_tool("work", action="create_task", title="Add fees"))[0]
    code("anchor", "settle", attach=[task])
    repo.write({"ledger.py": RENAMED})
    assert repo.known("close_books") == {"Add fees": "current"}
    assert "> ledger.py:close_books" in call_tool("work", action="resume_work")


def test_a_sealed_project_s_knowledge_stays_there(repo, tmp_path):
    vault = Repo(tmp_path / "vault", "git@example.com:acme/vault.git")
    repo.anchor("settle", attach=[vault.learn("The combination").id])
    configure('[privacy]\nsealed_projects = ["vault"]')
    assert "combination" not in code("recall", "settle")


def test_past_sessions_survive_a_file_s_renames(repo, home):
    edits = {"Round evenly": SETTLE.splitlines()[5], "Retry mail": "retries=3"}
    for number, (request, new) in enumerate(edits.items()):
        edit = {"file_path": f"{repo.root}/ledger.py", "old_string": "x", "new_string": new}
        Conversation(home, f"s{number}", repo.root).say(request).call("Edit", edit, "ok")
    ingest()
    repo.commit({"ledger.py": None, "books.py": SETTLE + NOTIFY})
    repo.write({"books.py": None, "money/books.py": SETTLE + NOTIFY})
    sessions = [(each["request"], each["changed"]) for each in repo.recall("settle")["sessions"]]
    assert sessions == [("Round evenly", "it"), ("Retry mail", "its file")]


def test_two_stores_converge_on_one_entity(repo, tmp_path):
    other = Repo(repo.root, store=tmp_path / "other")
    repo.learn("Ours", "settle", "notify")
    id = repo.anchor("settle")["id"]
    other.commit({"ledger.py": RENAMED + NOTIFY}).learn("Theirs", "close_books", "notify")
    assert copy_store(None, other.store)
    assert copy_store(other.store, None)
    assert not copy_store(other.store, None)
    for each in (repo, other):
        assert each.anchor("close_books")["id"] == id
        assert (
            each.known("close_books")
            == each.known("notify")
            == dict.fromkeys(["Ours", "Theirs"], "current")
        )


@pytest.mark.parametrize(
    "damage",
    [
        {"path": "../a.py"},
        {"commit": "--output=x"},
        {"words": "xyz"},
        {"words": "abcd\n"},
        {"line": "1"},
        {"line": True},
        {"name": "a\0"},
        {"kind": "module"},
        {"at": None},
    ],
)
def test_a_damaged_record_is_refused(repo, damage):
    repo.anchor("settle")
    with owner_store() as store:
        [record] = export_records(store)
        record["sightings"][0] |= damage
        with pytest.raises(BadRecordError, match=next(iter(damage))):
            subjects.merge(store.knowledge, record, Redactor(), Caller())


def test_no_source_text_is_stored_and_forgetting_leaves_no_trace(repo):
    memory = repo.learn("Rounds to even", "settle")
    ingest()
    assert b"ledger.py" in every_byte()
    assert b"CurrencyMismatch" not in every_byte()
    with owner_store() as store:
        prepare_removal(store, memory.id).execute()
        assert export_records(store)[0]["attachments"] == []
        prepare_removal(store, project="shop").execute()
    assert b"ledger.py" not in every_byte()
    assert not Home().code_cache.exists()
