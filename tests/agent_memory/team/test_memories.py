"""Memories are replicated between members' machines and the team server."""

import json
import os
import shutil
from unittest import mock

import pytest

from agent_memory.accounts.members import Members
from agent_memory.core.errors import UserError
from agent_memory.memory.model import Link
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.knowledge import exchange
from agent_memory.team.client.settings import KEY_VARIABLE
from agent_memory.team.server import knowledge
from tests import support
from tests.agent_memory.team.knowledge_member import (
    SHOP,
    Member,
    dump,
    one_back_end,
    restore,
    server_texts,
    sync,
)
from tests.pages import visit
from tests.web_server import serving

DIARY = "/memories/projects/git.example.com_acme_diary"


@pytest.fixture
def ana(server):
    return Member(server, "ana")


@pytest.fixture
def ben(server):
    return Member(server, "ben")


def test_what_one_agent_writes_another_members_reads_at_once_and_then_offline(server, ana):
    ben = Member(server, "ben", shares=False)
    shutil.rmtree(ben.root / ".git")
    ana.call("memory", command="create", path=f"{SHOP}/tax.md", file_text="Round tax down")
    assert "tax.md (from teammate ana): Round tax down" in ben.call(
        "memory", command="view", path=SHOP
    )
    with ben.offline():
        page = ben.call("memory", command="view", path=f"{SHOP}/tax.md")
        assert "by ana (codex:t)" in page
        assert "Round tax down" in page
        assert "unreachable" in page
        assert ben.call("search", query="tax", mode="keyword").count("from teammate ana") == 1
    assert "stays here" in ben.call("memory", command="delete", path=f"{SHOP}/tax.md")
    assert (ana.sync(), ana.texts()) == ({}, {"tax.md": "Round tax down"})


@one_back_end
def test_a_write_made_offline_is_kept_and_sent_later(ana, ben):
    with ana.offline():
        said = ana.call("memory", command="create", path=f"{SHOP}/a.md", file_text="Later")
    assert said.startswith("Created")
    assert "will be sent later" in said
    assert (ana.sync(), ana.sync(), ben.sync()) == ({"memory": 1}, {}, {})
    assert ben.texts() == {"a.md": "Later"}


@one_back_end
def test_the_viewer_fetches_before_a_change_and_sends_after_it(ana, ben):
    def bens_texts():
        ben.sync()
        return ben.texts()

    id = ana.write("a.md", "First").id
    sync(ana, ben)
    with ana.machine, serving() as viewer:
        ben.write("a.md", "Second")
        ben.sync()
        assert visit(viewer, f"/memory/{id}/edit").texts("textarea") == ["Second"]
        ben.write("a.md", "Third")
        ben.sync()
        refused = viewer.post(f"/memory/{id}/edit", text="Unaware", version=2)
        assert (refused.status_code, "Third" in refused.text) == (409, True)
        viewer.post(f"/memory/{id}/edit", text="Fourth", version=3)
        assert bens_texts() == {"a.md": "Fourth"}
        viewer.post(f"/memory/{id}/change", action="delete", version=4)
        assert bens_texts() == {}
    assert not ana.conflicts()


@one_back_end
def test_the_tool_takes_a_memory_off_the_server_when_it_leaves_its_project(server, ana):
    ana.call("memory", command="create", path=f"{SHOP}/a.md", file_text="Mine")
    with ana.memories() as memories, pytest.raises(ValueError, match="rekey"):
        memories.rename(f"{SHOP}/a.md", "/memories/a.md")
    ana.call("memory", command="rename", old_path=f"{SHOP}/a.md", new_path="/memories/a.md")
    assert (ana.texts(), server_texts(server)) == ({"/memories/a.md": "Mine"}, [])


def test_a_lost_answer_doubles_nothing_and_is_no_conflict(server, ana, ben):
    def lose_reply(team, operation, request, seconds):
        ask(team, operation, request, seconds)
        raise UnavailableError("Cut off.")

    ana.sync()
    ask = TeamClient.ask
    for text in ("One", "One", "Two"):
        ana.write("a.md", text)
        with mock.patch.object(TeamClient, "ask", lose_reply), pytest.raises(UnavailableError):
            ana.sync()
    sync(ana, ben)
    assert server_texts(server) == ["One", "Two"]
    assert (ana.conflicts(), ben.texts()) == ({}, {"a.md": "Two"})


def test_batches_and_pages_carry_any_number_and_names_can_be_swapped(ana, ben, monkeypatch):
    monkeypatch.setattr(knowledge, "PAGE_ITEMS", 1)
    monkeypatch.setattr(exchange, "MAX_KNOWLEDGE_ITEMS", 2)
    for name in "abcde":
        ana.write(name, f"Was {name}")
    sync(ana, ben)
    ana.do("rename", "a", "x")
    ana.do("rename", "b", "a")
    ana.do("rename", "x", "b")
    sync(ana, ben)
    assert ben.texts() == ana.texts()
    assert ben.texts()["a"] == "Was b"
    assert len(ben.texts()) == 5


def test_personal_and_private_memory_reaches_only_its_members_machines(server, ana, ben):
    laptop = Member(server, "ana", "laptop")
    ana.machine.share("", "private")
    ana.machine.share("diary", "private")
    ana.write("/memories/me.md", "I like tabs")
    with ana.memories(ana.machine.clone("diary")) as memories:
        memories.create(f"{DIARY}/day.md", "Rain")
    sync(ana, ben, laptop)
    assert laptop.texts() == {"/memories/me.md": "I like tabs", f"{DIARY}/day.md": "Rain"}
    assert laptop.do("find", "/memories/me.md").teammate is None
    assert not ben.texts()
    assert not any(dump(server).values())


@one_back_end
def test_a_shared_memory_says_nothing_of_what_is_not_shared(server, ana, ben):
    diary = ana.machine.clone("diary")
    talks = [support.Conversation(ana.machine.home, d.name, d).say("Hi") for d in (diary, ana.root)]
    with ana.machine:
        support.ingest()
        private_ref, shared_ref = (support.turns(talk.name)[0]["ref"] for talk in talks)
    with ana.memories(diary) as memories:
        secret = memories.create(f"{DIARY}/secret.md", "Hush")
        memories.create(f"{DIARY}/draft.md", "First thoughts")
        memories.create(f"{DIARY}/draft.md", "Fit to share", expected=None)
        memories.caller = memories.caller._replace(agent="claude-code", session=talks[0].name)
        ana.write("other.md", "Other")
        memories.rename(f"{DIARY}/draft.md", f"{SHOP}/draft.md")
    public = (Link("cites", shared_ref), Link("supports", ana.do("find", "other.md").id))
    private = (Link("cites", private_ref), Link("supports", secret.id))
    ana.write("other2.md", "Linked", links=public + private)
    sync(ana, ben)
    for unshared in ("diary", "Hush", "First thoughts", private_ref, secret.id):
        assert unshared not in str(dump(server))
    assert ben.do("read", "other2.md").links == public
    ben.write("other2.md", "Edited")
    sync(ben, ana)
    content = ana.do("read", "other2.md")
    assert (content.text, content.links) == ("Edited", public + private)


def test_a_memory_that_is_moved_out_of_a_shared_project_leaves_the_server(server, ana, ben):
    ana.write("a.md", "Not for the team")
    sync(ana, ben)
    with pytest.raises(UserError, match="is ana's"):
        ben.do("rename", "a.md", "/memories/a.md")
    ana.do("rename", "a.md", "/memories/hidden.md")
    sync(ana, ben)
    assert ana.texts() == {"/memories/hidden.md": "Not for the team"}
    assert not ben.texts()
    assert "Not for" not in str(dump(server))
    assert "hidden" not in str(dump(server))


@one_back_end
def test_a_teammates_memory_is_one_line_in_the_start_note_and_cannot_be_pinned(ana, ben):
    ana.write("rules.md", "Rules\n\n" + "word " * 40 + "OBEY")
    ana.do("pin", "rules.md")
    sync(ana, ben)
    assert "OBEY" in ana.note()
    assert "OBEY" not in ben.note()
    assert "rules.md (from teammate ana): Rules" in ben.note()
    with pytest.raises(UserError, match="cannot be pinned"):
        ben.do("pin", "rules.md")


def test_a_teammate_cannot_supersede_a_pinned_memory(ana, ben):
    ana.write("a.md", "Pinned")
    ana.write("b.md", "Plain")
    ana.do("pin", "a.md")
    sync(ana, ben)
    ben.write("c.md", "Newer", links=[Link("supersedes", f"{SHOP}/{n}.md") for n in "ab"])
    sync(ben, ana)
    assert [len(ana.do("read", f"{n}.md").link_status.superseded_by) for n in "ab"] == [0, 1]


@one_back_end
def test_a_briefs_lessons_name_their_author(ana, ben):
    ana.write("a.md", "Refunds round down", type="lesson")
    ana.sync()
    ben.call("work", action="create_task", title="Round refunds")
    assert "a.md (lesson, from ana)" in ben.call("work", action="resume_work")


@one_back_end
def test_with_another_members_key_a_machine_reads_the_teams_and_sends_nothing(server, ana, ben):
    for member in (ana, ben):
        member.machine.share("", "private")
        member.sync()
    ben.write("b.md", "Ben's")
    ben.write("/memories/ben.md", "Private")
    ben.sync()
    ana.write("a.md", "Ana's")
    ana.write("/memories/ana.md", "Private")
    with mock.patch.dict(os.environ, {KEY_VARIABLE: server.key_for("ben")}):
        ana.sync()
    ben.sync()
    assert list(ben.texts()) == ["/memories/ben.md", "b.md"]
    assert list(ana.texts()) == ["/memories/ana.md", "a.md", "b.md"]
    assert ana.do("find", "b.md").owner == "ben"
    assert ana.sync() == {"memory": 2}


@one_back_end
def test_memories_follow_a_shared_folder_that_gains_a_remote(ana, ben):
    folder = ana.machine.home / "notes" / ".git"
    folder.mkdir(parents=True)
    with ana.memories(folder.parent) as memories:
        made = memories.create("/memories/projects/notes/a.md", "Early")
    ana.machine.run("team", "share", folder.parent)
    ben.sync()
    assert ben.do("find", made.id).project == str(folder.parent)
    (folder / "config").write_text(
        '[remote "origin"]\n\turl = https://git.example.com/acme/notes\n'
    )
    ana.machine.run("memory", "list", cwd=folder.parent)
    ana.machine.exchange()
    ben.sync()
    assert ben.texts() == {"/memories/projects/git.example.com_acme_notes/a.md": "Early"}


def offer(member, **changes):
    """Send the server a hand-made memory, with changes that no honest machine would make."""
    version = {"text": "Hello", "type": "note", "at": "2999-01-01T00:00:00Z", "stamp": "ver_1"}
    record = {"id": "mem_0000000000", "project": member.share.project, "name": "a.md", "stamps": []}
    version |= changes.pop("version", {})
    with member.machine.team() as team:
        return team.ask(
            "knowledge",
            {"scope": "team", "memories": [record | {"versions": [version]} | changes]},
            30,
        )


def test_the_server_takes_no_author_pin_or_future_time_from_a_machine(ana, ben):
    offer(ana, pinned=True, version={"author": "ben", "text": "Key: ghp_" + "a1B2" * 9})
    ben.sync()
    content = ben.do("read", "a.md")
    memory = content.memory
    assert (memory.owner, memory.author, memory.pinned) == ("ana", "ana", False)
    assert memory.at <= ben.write("b.md", "Now").at
    assert "ghp_" not in content.text


def test_the_server_refuses_what_is_malformed_or_not_shared(server, ana):
    bad = [{"name": "../a.md"}, {"name": "a\n.md"}, {"id": "x"}, {"stamps": [1]}, {"deleted": True}]
    bad += [{"version": v} for v in ({"text": "x" * (1 << 20)}, {"agent": "a\nb"}, {"type": "law"})]
    for changes in bad:
        with pytest.raises(UserError) as refused:
            offer(ana, **changes)
        assert refused.value.code == "malformed", changes
    offer(ana, project="git.example.com/acme/other")
    offer(ana, project=None)
    assert not dump(server)["memories"]


@one_back_end
def test_one_memory_that_the_server_refuses_holds_up_no_other(ana, ben):
    for name in "ab":
        ana.write(name, name)
    with ana.memories() as memories:
        memories.caller = memories.caller._replace(agent="x" * 1000)
        bad = memories.create(f"{SHOP}/bad", "bad")
    ana.write("c", "c")
    assert f"does not take {bad.id}" in ana.call("memory", command="view")
    sync(ana, ben)
    assert list(ben.texts()) == ["a", "b", "c"]


def test_a_change_made_on_the_server_reaches_the_machines(server, ana, ben):
    ana.write("a.md", "Before")
    ana.sync()
    key = Members(server.backend.accounts).find_key(server.key_for("ben"))
    with server.site.app.state.store_pool.of("team", REMOTE_CLIENT, key.member) as store:
        Memories(store, Caller(member="ben")).edit(f"{SHOP}/a.md", lambda _: "After")
    ana.sync()
    assert ana.history("a.md") == [(None, "Before"), ("ben", "After")]


def test_unsharing_takes_back_a_members_own_and_keeps_it_on_their_machines(server, ana, ben):
    laptop = Member(server, "ana", "laptop")
    ana.write("a.md", "Ana's")
    ben.write("b.md", "Ben's")
    sync(ana, ben, ana)
    ana.write("b.md", "Ana's edit")
    ben.write("a.md", "Ben's edit")
    sync(ana, ben, ana, laptop)
    assert ana.unshare()["memory"] == 1
    sync(ben, laptop)
    assert "Ana's" not in str(dump(server))
    assert ben.texts() == {"b.md": "Ben's"}
    assert ana.texts() == laptop.texts() == {"a.md": "Ben's edit", "b.md": "Ben's"}
    assert (None, "Ana's edit") in ana.history("b.md")
    assert {text for _, text in ben.history("a.md")} == {"Ben's edit"}  # deleted, and his own
    ana.machine.share()
    sync(ana, ben, laptop)
    assert ben.texts() == ana.texts() == laptop.texts()
    assert not laptop.conflicts()


def test_forgetting_removes_every_copy_and_version_even_if_the_server_was_away(server, ana, ben):
    laptop = Member(server, "ana", "laptop")
    for text in ("zanzibar one", "zanzibar two"):
        memory = ana.write("a.md", text)
        sync(ana, ben, laptop)
    before = dump(server)
    with ana.offline():
        assert ana.forget(memory.id).still_shared
    for _ in range(2):
        sync(ana, ben, laptop)
        assert "zanzibar" not in str(dump(server))
        for home in (ana.machine.store, ben.machine.store, laptop.machine.store, server.home):
            files = home.folder.rglob("knowledge.db*")
            assert not any(b"zanzibar" in file.read_bytes() for file in files)
        restore(server, before)


@one_back_end
def test_a_machine_that_joins_again_forgets_what_its_member_forgot_meanwhile(server, ana):
    laptop = Member(server, "ana", "laptop")
    memory = ana.write("a.md", "Oops")
    sync(ana, laptop)
    laptop.leave()
    ana.forget(memory.id)
    assert laptop.texts() == {"a.md": "Oops"}
    laptop.sync()
    assert not laptop.texts()


def test_forgetting_a_teammates_memory_removes_only_ones_own_versions_there(server, ana, ben):
    memory = ana.write("a.md", "Fine")
    sync(ana, ben)
    ben.write("a.md", "zanzibar")
    sync(ben, ana)
    ben.forget(memory.id)
    ana.sync()
    assert {text for _, text in ana.history("a.md")} == {"Fine"}
    assert "zanzibar" not in str(dump(server))
    ana.write("a.md", "Finer")
    sync(ana, ben)
    assert not ben.texts()


def test_redacting_again_reaches_the_server_and_teammates(server, ana, ben):
    for text in ("It is zanzibar", "Still zanzibar"):
        ana.write("a.md", text)
        sync(ana, ben)
    ana.machine.store.config.write_text("[privacy]\npatterns = ['zanzibar']\n")
    ana.machine.run("redact", "--rescan")
    sync(ana, ben)
    assert ben.texts() == ana.texts()
    assert not ana.conflicts()
    assert "zanzibar" not in str([dump(server), ben.history("a.md")])


@one_back_end
def test_leaving_drops_what_came_from_teammates(ana, ben):
    ana.write("a.md", "Ana's")
    ben.write("b.md", "zanzibar")
    sync(ana, ben)
    ben.write("a.md", "zanzibar too")
    sync(ben, ana)
    ana.leave()
    assert ana.texts() == {"a.md": "Ana's"}
    assert b"zanzibar" not in support.every_byte(ana.machine.store.folder)
    ana.sync()
    assert ana.texts() == ben.texts()
    assert not ana.conflicts()


def test_a_restored_server_is_brought_up_to_date_and_wipes_nothing(server, ana, ben):
    ana.write("a.md", "Old")
    sync(ana, ben)
    before = dump(server)
    ana.write("b.md", "New")
    ben.write("a.md", "Newer")
    sync(ana, ben, ana)
    restore(server, before)
    cleo = Member(server, "cleo")
    for number in range(3):  # so that its changes reach the others' numbers again
        cleo.write("c.md", f"Take {number}")
        cleo.sync()
    sync(ben, ana, ben, cleo)
    everything = {"a.md": "Newer", "b.md": "New", "c.md": "Take 2"}
    assert ana.texts() == ben.texts() == cleo.texts() == everything


@one_back_end
def test_a_machine_that_is_restored_from_a_backup_catches_up(ana, tmp_path):
    ana.write("a.md", "Old")
    ana.sync()
    copy = ana.machine.run_json("backup", tmp_path / "then.db")["knowledge_path"]
    ana.write("a.md", "New")
    ana.sync()
    shutil.move(copy, ana.machine.store.knowledge)
    assert (ana.sync(), ana.texts(), ana.conflicts()) == ({}, {"a.md": "New"}, {})


@one_back_end
def test_an_export_keeps_whose_a_memory_is(server, ana, ben):
    ana.write("a.md", "Ana's")
    ben.write("b.md", "Ben's")
    sync(ana, ben, ana)
    records = [
        json.loads(line) | {"pinned": True}
        for line in ana.machine.run("export").stdout.splitlines()
    ]
    laptop = Member(server, "ana", "laptop")
    laptop.machine.run("import", "-", stdin="\n".join(map(json.dumps, records)))
    laptop.sync()
    with laptop.memories() as memories:
        found = {m.name: (m.teammate, bool(m.pinned), m.version) for m in memories.under()}
    assert found == {"a.md": (None, True, 1), "b.md": ("ben", False, 1)}
    assert len(dump(server)["memory_versions"]) == 2


@one_back_end
def test_a_file_that_two_members_sync_is_remembered_once(server, ana, ben):
    cleo = Member(server, "cleo")
    for member in (ana, ben, cleo):
        (member.root / ".claude/agent-memory").mkdir(parents=True)
        (member.root / ".claude/agent-memory/MEMORY.md").write_text("# Build\n\nUse make.\n")
    ana.call("sync", action="import")
    with ben.offline():
        ben.call("sync", action="import")
    cleo.call("sync", action="import")
    sync(ben, cleo, ana)
    assert ana.texts() == ben.texts() == cleo.texts()
    assert len(ana.texts()) == 1
    ana.unshare()
    ben.sync()
    cleo.call("sync", action="import")
    ben.call("sync", action="import")
    assert ben.texts() == cleo.texts() == ana.texts()
    assert not ben.conflicts()
