"""Unsharing, a change of scope and leaving lose no edit, and sharing again keeps its author."""

from contextlib import contextmanager
from unittest import mock

import pytest

from agent_memory.accounts.members import Members
from agent_memory.archive import subjects
from agent_memory.code import tables as anchor_tables
from agent_memory.core.errors import UserError
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.team.client import membership, settings
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.knowledge.conflicts import take_theirs
from agent_memory.team.joined import joined_team
from agent_memory.team.server import withdrawals
from agent_memory.work import snapshot, tables
from pipeline.redaction import Redactor
from tests import support
from tests.agent_memory.code.repos import SETTLE, Repo
from tests.agent_memory.team.knowledge_member import (
    SHOP,
    Member,
    dump,
    one_back_end,
    server_texts,
    sync,
)
from tests.agent_memory.team.task_member import TaskMember, intercept_requests, on_server

THEN = "2026-01-01T00:00:00Z"


@pytest.fixture
def ana(server):
    """Ana, who has sent a.md to the server."""
    ana = Member(server, "ana")
    ana.write("a.md", "First")
    ana.sync()
    return ana


@pytest.fixture
def ben(server, ana):
    """Ben, who has fetched Ana's a.md."""
    ben = Member(server, "ben")
    ben.sync()
    return ben


@contextmanager
def server_memories(server, name, scope="team"):
    """Open the server's memories as a member's viewer or remote client does."""
    member = Members(server.backend.accounts).find_key(server.key_for(name)).member
    space = "team" if scope == "team" else member.id
    with server.site.app.state.store_pool.of(space, REMOTE_CLIENT, member) as store:
        yield Memories(store, Caller(member=name))


def edit(server, name, text, path=f"{SHOP}/a.md", scope="team"):
    """Write a memory directly on the server, as a member."""
    with server_memories(server, name, scope) as memories:
        memories.create(path, text, expected=None)


def change_scope(member, scope):
    """Share the member's project in another scope, and sync."""
    member.share = member.share._replace(scope=scope)
    with member.machine, support.owner_store() as store:
        membership.share(store, joined_team(store), member.share)
    member.sync()


def share_again(member):
    member.machine.share()
    member.sync()


@contextmanager
def before_call(operation, act, times=1):
    """Run `act` just before the client's next calls of an operation."""
    ask = TeamClient.ask
    left = [act] * times

    def interrupted(team, name, *more, **options):
        if name == operation and left:
            left.pop()()
        return ask(team, name, *more, **options)

    with mock.patch.object(TeamClient, "ask", interrupted):
        yield


@pytest.mark.parametrize("remove", [Member.unshare, lambda member: change_scope(member, "private")])
def test_every_version_is_fetched_before_it_is_removed(server, ana, ben, remove, monkeypatch):
    monkeypatch.setattr(withdrawals, "PAGE_MEMORIES", 1)
    ben.write("b.md", "Ben's")
    ben.sync()
    edit(server, "ben", "Second")
    edit(server, "ana", "Third")
    edit(server, "ana", "Hers in his", f"{SHOP}/b.md")
    edit(server, "ben", "His", f"{SHOP}/b.md")
    edit(server, "ana", "Made there", f"{SHOP}/new.md")
    edit(server, "ana", "Deleted there", f"{SHOP}/old.md")
    with server_memories(server, "ben") as memories:
        memories.delete(f"{SHOP}/old.md")
    remove(ana)
    assert set(server_texts(server)) == {"Ben's", "His"}
    assert ana.texts() == {"a.md": "Third", "b.md": "His", "new.md": "Made there"}
    assert ana.history("a.md") == [(None, "First"), ("ben", "Second"), (None, "Third")]
    assert ana.history("b.md") == [(None, "Hers in his"), ("ben", "His")]
    ana.do("restore", "old.md")
    assert ana.texts()["old.md"] == "Deleted there"


def test_personal_memory_that_an_assistant_changed_is_kept(server, ana):
    ana.share = ana.machine.share("", "private")
    ana.write("/memories/me.md", "Tabs")
    ana.sync()
    edit(server, "ana", "Spaces", "/memories/me.md", "private")
    assert ana.unshare()["memory"] == 1
    assert ana.history("/memories/me.md") == [(None, "Tabs"), (None, "Spaces")]


@pytest.mark.parametrize("operation", ["versions_to_withdraw", "withdraw_knowledge"])
def test_an_edit_that_lands_after_the_fetch_is_fetched_too(server, ana, ben, operation):
    def edit_twice():
        edit(server, "ben", "Late")
        edit(server, "ben", "Later")
        if operation == "withdraw_knowledge":
            ana.sync()  # as another process may, which moves the cursor on

    with before_call(operation, edit_twice):
        ana.unshare()
    assert ana.history("a.md") == [(None, "First"), ("ben", "Late"), ("ben", "Later")]
    assert not dump(server)["memories"]


@one_back_end
def test_a_project_that_keeps_changing_is_removed_by_a_later_exchange(server, ana, ben):
    texts = (f"Take {number}" for number in range(100))
    editing = before_call("withdraw_knowledge", lambda: edit(server, "ben", next(texts)), 100)
    with editing, pytest.raises(UserError, match="keeps changing"):
        ana.unshare()
    written = server_texts(server)
    ana.machine.exchange()
    assert [text for _, text in ana.history("a.md")] == written
    assert not dump(server)["memories"]


@one_back_end
@pytest.mark.parametrize("failing", ["task_changes", "knowledge", "versions_to_withdraw"])
def test_nothing_is_removed_if_the_fetch_fails(server, ana, failing):
    support.Conversation(ana.machine.home, "one", ana.root).say("hello")
    with ana.machine:
        support.ingest()
    ana.call("work", action="create_task", title="Ship it")
    ana.machine.exchange()
    before = dump(server), server.turns(), list(on_server(server))
    assert all(before)
    with (
        intercept_requests(lambda name: name == failing),
        pytest.raises(UserError, match="unreachable"),
    ):
        ana.unshare()
    assert (dump(server), server.turns(), list(on_server(server))) == before
    assert settings.load(ana.machine.store).shares == ()


@one_back_end
def test_a_conflict_keeps_both_texts_through_unsharing_and_leaving(server, ana, ben):
    edit(server, "ben", "Ben's")
    ana.write("a.md", "Ana's")
    ana.unshare()
    ana.sync()
    ana.leave()
    assert (ana.texts(), ana.conflicts()) == ({"a.md": "Ana's"}, {"a.md": ["Ben's"]})
    ana.resolve("a.md", take_theirs)
    assert ana.history("a.md") == [(None, "First"), (None, "Ana's"), ("ben", "Ben's")]


@one_back_end
def test_a_withdrawn_side_of_a_conflict_outlives_a_newer_one(server, ana, ben):
    laptop = Member(server, "ana", "laptop")
    laptop.sync()
    edit(server, "ben", "Ben's")
    ana.write("a.md", "Ana's")
    ana.unshare()
    laptop.write("a.md", "Laptop's")
    laptop.sync()
    share_again(laptop)
    ana.sync()
    assert ana.conflicts() == {"a.md": ["Laptop's"]}
    assert ana.history("a.md") == [(None, "First"), ("ben", "Ben's"), (None, "Ana's")]


@one_back_end
def test_two_memories_at_one_path_both_stay(server, ana):
    edit(server, "ana", "There", f"{SHOP}/new.md")
    ana.write("new.md", "Here")
    ana.unshare()
    assert ana.conflicts() == {"new.md": ["There"]}
    ana.do("rename", "new.md", "mine.md")
    ana.sync()
    assert ana.texts() == {"a.md": "First", "new.md": "There", "mine.md": "Here"}


@one_back_end
def test_a_teammate_keeps_an_edit_that_was_not_yet_sent(ana, ben):
    ben.write("a.md", "Unsent")
    ana.unshare()
    ben.sync()
    ben.do("restore", "a.md")
    assert ben.texts() == {"a.md": "Unsent"}


def add_repos(*members):
    """Replace each member's stand-in clone with a real repository, as `member.repo`."""
    for member in members:
        (member.root / ".git/config").unlink()
        (member.root / ".git").rmdir()
        member.root.rmdir()
        remote = "https://git.example.com/acme/shop.git"
        member.repo = Repo(member.root, remote, store=member.machine.store.folder)
        member.repo.commit({"ledger.py": SETTLE})


@one_back_end
def test_attachments_to_an_anchor_outlive_it_whether_or_not_they_were_sent(server, ana, ben):
    add_repos(ana, ben)
    ana.repo.learn("Hers", "settle")
    sync(ana, ben)

    def attach():
        ben.repo.anchor("settle", attach=[ben.do("find", "a.md").id])
        ben.sync()
        ben.repo.learn("Unsent", "settle")

    with before_call("withdraw_knowledge", attach):
        ana.unshare()
    ben.sync()
    assert (set(ana.repo.known("settle")), set(ben.repo.known("settle"))) == (
        {"Hers", "First"},
        {"Unsent"},
    )
    with ben.memories() as memories, memories.db.reading() as sql:
        assert [each.owner for each in anchor_tables.select(sql, "1 = 1")] == [None]


@one_back_end
def test_moving_a_memory_out_of_a_project_keeps_an_edit_that_was_not_fetched(server, ana, ben):
    ana.do("rename", "a.md", "/memories/a.md")
    edit(server, "ben", "Ben's")
    ana.sync()
    assert not dump(server)["memories"]
    ana.do("restore", "a.md")
    assert ana.texts() == {"/memories/a.md": "First", "a.md": "Ben's"}


@one_back_end
def test_a_memory_that_never_arrived_is_sent_after_a_change_of_scope(server, ana):
    ana.write("b.md", "Unsent")
    with intercept_requests(lambda _: True), pytest.raises(UserError):
        ana.sync()
    change_scope(ana, "private")
    laptop = Member(server, "ana", "laptop", shares=False)
    laptop.sync()
    assert laptop.texts() == {"a.md": "First", "b.md": "Unsent"}


@one_back_end
def test_leaving_keeps_the_edits_that_the_server_no_longer_has(server, ana, ben):
    edit(server, "ben", "Second")
    edit(server, "ben", "Third")
    ana.unshare()
    share_again(ana)
    edit(server, "ben", "Still there")
    ana.sync()
    ana.leave()
    assert ana.history("a.md") == [(None, "First"), ("ben", "Second"), ("ben", "Third")]


@one_back_end
def test_leaving_with_unshare_keeps_a_teammates_edit(server, ana, ben):
    edit(server, "ben", "Ben's")
    ana.machine.run("team", "leave", "--unshare")
    assert (ana.texts(), dump(server)["memories"]) == ({"a.md": "Ben's"}, [])


def test_sharing_again_keeps_the_author_who_can_still_take_it_back(server, ana, ben):
    ben.write("a.md", "Ben's")
    ben.sync()
    change_scope(ana, "private")
    laptop = Member(server, "ana", "laptop", shares=False)
    laptop.sync()
    assert laptop.history("a.md") == [("ben", "Ben's")]
    change_scope(ana, "team")
    cleo = Member(server, "cleo")
    cleo.sync()
    assert cleo.history("a.md") == [("ben", "Ben's")]
    assert cleo.do("find", "a.md").owner == "ana"
    ben.unshare()
    sync(ana, cleo, laptop)
    assert ana.texts() == cleo.texts() == laptop.texts() == {"a.md": "First"}
    assert "Ben's" not in str(dump(server))


@one_back_end
def test_a_changed_text_is_not_credited_to_the_teammate(server, ana, ben):
    ben.write("a.md", "Ben's")
    ben.sync()
    ana.unshare()
    with ana.memories() as memories, memories.db.writing() as sql:
        sql.run("UPDATE memory_versions SET text = 'Forged' WHERE author = 'ben'")
    share_again(ana)
    cleo = Member(server, "cleo")
    cleo.sync()
    assert cleo.history("a.md") == [("ana", "Forged")]


def task_done_by_ben(server):
    """Return both members, and the id of a task of Ana's that Ben has completed."""
    ana = TaskMember(server.machine("ana"), "team")
    ben = TaskMember(server.machine("ben"), "team")
    id = ana.create()
    ben("claim_task", id, label="laptop")
    ben("start_iteration", label="laptop")
    ben("checkpoint_iteration", summary="Did it", label="laptop")
    ben("complete_task", summary="Done", label="laptop")
    return ana, ben, id


def test_a_task_that_is_shared_again_names_who_did_what(server):
    ana, ben, id = task_done_by_ben(server)
    before = ben("show_task", id)
    ana.unshare()
    ana.machine.share()
    ana.machine.exchange()
    after = ben("show_task", id)
    assert (after["events"], after["iterations"]) == (before["events"], before["iterations"])


@one_back_end
def test_a_changed_report_is_not_credited_to_the_teammate(server):
    ana, ben, id = task_done_by_ben(server)
    ana.unshare()
    with ana.store() as store, store.knowledge.reading() as sql:
        record = snapshot.transfer_record(sql, tables.by_id(sql, id))
    record["iterations"][0]["summary"] = record["events"][-1]["details"]["summary"] = "Forged"
    ana.machine.share()
    with ana.machine.team() as team:
        team.ask("hand_over_tasks", {"scope": "team", "tasks": [record], "now": THEN}, 30)
    shown = ben("show_task", id)
    assert shown["iterations"][0]["owner"] == shown["events"][-1]["identity"] == "ana/ben/laptop"


@one_back_end
def test_a_task_edit_that_lands_after_the_fetch_is_fetched_too(server):
    ana = TaskMember(server.machine("ana"), "team")
    ben = TaskMember(server.machine("ben"), "team")
    id = ana.create()
    with before_call("withdraw_tasks", lambda: ben("update_plan", id, title="Late")):
        ana.unshare()
    assert (ana.titles(), on_server(server)) == (["Late"], {})


@one_back_end
def test_a_task_that_also_went_on_here_keeps_both_histories(server):
    ana = TaskMember(server.machine("ana"))
    laptop = TaskMember(server.machine("ana", "laptop"))
    id = ana.create()
    with ana.store() as hers, laptop.store() as other:
        with hers.knowledge.reading() as sql:
            [record] = [each for each in subjects.records(sql, None) if each["type"] == "task"]
        subjects.merge(other.knowledge, record, Redactor([]), Caller())
    laptop("block_task", id, reason="No key")
    laptop.share = ana.machine.share()
    ana("update_plan", id, title="Other")
    laptop.unshare()
    actions = [each["action"] for each in laptop("show_task", id)["events"]]
    assert (actions, on_server(server)) == (["create_task", "block_task", "update_plan"], {})
