"""Anchors are replicated, and follow the code in each member's clone."""

import shutil

import pytest

from agent_memory.app.hook_context.pre_edit import pre_edit_context
from tests.agent_memory.code.repos import EDITED, NOTIFY, RENAMED, SETTLE, Repo
from tests.agent_memory.team.knowledge_member import SHOP, Member, dump, one_back_end, sync


@pytest.fixture
def pair(server, tmp_path):
    """Ana and Ben, each with a `repo` that has the same first commit."""
    first = Repo(tmp_path / "shop", "https://git.example.com/acme/shop.git")
    first.commit({"ledger.py": SETTLE + NOTIFY})
    members = Member(server, "ana"), Member(server, "ben")
    for member in members:
        shutil.copytree(first.root, member.root, dirs_exist_ok=True)
        member.repo = Repo(member.root, store=member.machine.store.folder)
    return members


def pull(member, other):
    """Pull another member's commits into this one's clone."""
    member.repo.git("pull", "--quiet", str(other.root), "main")


@one_back_end
def test_what_one_agent_learned_reaches_anothers_before_and_after_a_refactor(pair):
    ana, ben = pair
    lesson = {"path": f"{SHOP}/r.md", "file_text": "Round half even", "type": "lesson"}
    ana.call("memory", command="create", anchors=["settle"], **lesson)
    recalled = ben.call("code", action="recall", ref="settle")
    assert recalled.count("Round half even") == 1
    assert "from teammate ana" in recalled
    ana.repo.commit({"ledger.py": NOTIFY, "books.py": RENAMED})
    assert "Round half even" in ana.call("code", action="recall", ref="close_books")
    assert "Round half even" in ben.call("code", action="recall", ref="settle")
    pull(ben, ana)
    with ben.offline(), ben.machine:
        assert "lesson from teammate ana" in pre_edit_context(
            str(ben.root), "codex:ben", str(ben.root / "books.py")
        )
        assert ben.repo.known("close_books") == {"Round half even": "current"}


@pytest.mark.parametrize("is_moved", [False, True])
def test_code_that_both_anchored_before_sharing_has_one_anchor(server, pair, is_moved):
    ana, ben = pair
    ana.repo.learn("One", "settle")
    if is_moved:
        ben.repo.commit({"ledger.py": NOTIFY, "books.py": SETTLE})
    ben.repo.learn("Two", "settle")
    sync(ben, ana, ben)
    pull(ana, ben)
    assert (
        ana.repo.known("settle") == ben.repo.known("settle") == {"One": "current", "Two": "current"}
    )
    assert ana.repo.anchor("settle")["id"] == ben.repo.anchor("settle")["id"]


@one_back_end
def test_clones_on_two_branches_come_to_rest(server, pair):
    ana, ben = pair
    ana.repo.learn("One", "settle")
    ben.repo.commit({"ledger.py": EDITED + NOTIFY})
    for member in (*pair, *pair):
        member.call("code", action="recall", ref="settle")
    before = dump(server)
    assert "changed since" in ben.call("code", action="recall", ref="settle")
    assert "changed since" not in ana.call("code", action="recall", ref="settle")
    assert dump(server) == before


def test_detaching_and_attaching_again_are_shared_but_spare_a_pinned_memory(pair):
    ana, ben = pair
    one = ana.repo.learn("One", "settle")
    pinned = ana.repo.learn("Pinned", "settle")
    ana.do("pin", pinned.id)
    sync(ana, ben)
    ben.repo.anchor("settle", detach=[one.id, pinned.id])
    sync(ben, ana, ben)
    assert (list(ana.repo.known("settle")), ben.repo.known("settle")) == (["Pinned"], {})
    ana.repo.anchor("settle", attach=[one.id])
    sync(ana, ben)
    assert list(ben.repo.known("settle")) == ["One"]


@one_back_end
def test_an_anchor_does_not_name_an_unshared_memory(server, pair):
    ana, ben = pair
    personal = ana.write("/memories/me.md", "Mine")
    ana.repo.anchor("settle", attach=[personal.id])
    assert ana.sync() == {"anchor": 1}
    assert personal.id not in str(dump(server))
    ana.do("rename", personal.id, "ours.md")
    sync(ana, ben)
    assert list(ben.repo.known("settle")) == ["Mine"]


def test_unsharing_leaves_an_anchor_only_if_a_teammates_memory_is_on_it(server, pair):
    ana, ben = pair
    ana.repo.learn("One", "settle", "notify")
    sync(ana, ben)
    ben.repo.learn("Two", "settle")
    ben.sync()
    ana.unshare()
    ben.sync()
    assert list(ben.repo.known(".")) == ["Two"]
    assert not ben.repo.recall("notify")["anchor"]["id"]
    assert "notify" not in str(dump(server))
    assert len(ana.repo.recall(".")["knowledge"]) == 3
    ana.machine.share()
    sync(ana, ben)
    assert len(ben.repo.recall(".")["knowledge"]) == 3
    ana.unshare()
    ben.unshare()
    assert "shop" not in str(dump(server))


def test_a_forgotten_anchor_leaves_the_server_and_teammates(server, pair):
    ana, ben = pair
    ana.repo.learn("One", "settle")
    sync(ana, ben)
    ana.forget(ana.repo.anchor("settle")["id"])
    sync(ben, ana)
    assert "settle" not in str(dump(server))
    assert ana.repo.known("settle") == ben.repo.known("settle") == {}
