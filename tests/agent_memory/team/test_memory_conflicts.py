"""Two machines change one memory at once: both texts are kept until someone chooses."""

import random
from contextlib import suppress

import pytest

from agent_memory.core.errors import UserError
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.knowledge.conflicts import keep_mine, take_theirs
from tests.agent_memory.team.knowledge_member import SHOP, Member, dump, one_back_end, sync


@pytest.fixture
def pair(server):
    """Ana and Ben, who both have the a.md that Ana wrote."""
    ana = Member(server, "ana")
    ben = Member(server, "ben")
    ana.write("a.md", "First")
    sync(ana, ben)
    return ana, ben


def write_both(ana, ben, name="a.md"):
    """Make both members write one memory, and sync Ana first."""
    ana.write(name, "Ana's")
    ben.write(name, "Ben's")
    sync(ana, ben)


@pytest.mark.parametrize("name", ["a.md", "new.md"])
def test_the_second_of_two_writes_gets_a_409_and_both_texts_are_kept(pair, name, monkeypatch):
    def record_status(team, reply, body):
        statuses.append(reply.status)
        return understood(team, reply, body)

    (ana, ben) = pair
    statuses = []
    understood = TeamClient._understood
    monkeypatch.setattr(TeamClient, "_understood", record_status)
    write_both(ana, ben, name)
    sync(ben, ana)
    assert statuses.count(409) == 1
    assert (ana.texts()[name], ben.texts()[name]) == ("Ana's", "Ben's")
    assert ben.conflicts() == {name: ["Ana's"]}
    assert "in conflict" in ben.note()
    for choice, text in ((keep_mine, "Ben's"), (take_theirs, "Ana's")):
        ben.resolve(name, choice)
        sync(ben, ana)
        assert ana.texts() == ben.texts()
        assert ana.texts()[name] == text
        assert not ben.conflicts()
        ana.write(name, "Ana's")
        ben.write(name, "Ben's again")
        sync(ana, ben)


@pytest.mark.parametrize("name", ["a.md", "new.md"])
@one_back_end
def test_an_agent_resolves_a_conflict_only_once_it_has_seen_both_texts(pair, name):
    (ana, ben) = pair
    path = f"{SHOP}/{name}"
    with ben.agent() as call:
        with ben.offline():
            call("memory", command="view", path=path)
            call("memory", command="create", path=path, file_text="Ben's")
        ana.write(name, "Ana's")
        ana.sync()
        assert "in conflict" in call("memory", command="create", path=path, file_text="Blind")
        page = call("memory", command="view", path=path)
        assert "Blind" in page
        assert "> Ana's" in page
        assert "Resolved" in call("memory", command="create", path=path, file_text="Both")
    ana.sync()
    assert ana.history(name)[-2:] == [(None, "Ana's"), ("ben", "Both")]


@one_back_end
def test_the_command_line_shows_a_conflict_and_takes_a_merged_text(pair):
    ana, ben = pair
    ana.write("a.md", "Ana's")
    ana.sync()
    here = {"cwd": ben.root}
    done = ben.machine.run("memory", "edit", "a.md", "--from", "-", stdin="Ben's", **here)
    assert "in conflict" in done.stderr
    [shown] = ben.machine.run_json("memory", "resolve", **here)["memories"]
    assert (shown["text"], shown["conflicts"][0]["author"]) == ("Ben's", "ana")
    ben.machine.run("memory", "resolve", "a.md", "--from", "-", stdin="Both", **here)
    ana.sync()
    assert ana.texts() == {"a.md": "Both"}


@one_back_end
def test_two_memories_at_one_path_both_stay_if_one_is_renamed(pair):
    ana, ben = pair
    write_both(ana, ben, "new.md")
    ben.do("rename", "new.md", "mine.md")
    sync(ben, ana)
    assert ana.texts() == ben.texts() == {"a.md": "First", "new.md": "Ana's", "mine.md": "Ben's"}


@one_back_end
def test_an_edit_and_a_deletion_conflict_whichever_comes_first(pair):
    ana, ben = pair
    ana.do("delete", "a.md")
    ben.write("a.md", "Edited")
    sync(ana, ben)
    assert "ana deleted it" in ben.call("memory", command="view", path=f"{SHOP}/a.md")
    ben.resolve("a.md", keep_mine)
    sync(ben, ana)
    ana.do("delete", "a.md")
    ben.write("a.md", "Edited again")
    sync(ben, ana)
    assert "a.md (deleted here, in conflict)" in ana.call("memory", command="view")
    with ana.agent() as call:
        assert "> Edited again" in call("memory", command="view", path=f"{SHOP}/a.md")
        call("memory", command="create", path=f"{SHOP}/a.md", file_text="Kept")
    ben.sync()
    assert ben.texts() == ana.texts() == {"a.md": "Kept"}


@one_back_end
def test_the_same_change_made_twice_is_no_conflict(pair):
    for member in pair:
        member.write("a.md", "Same")
        member.write("new.md", "Same")
    sync(*pair, *pair)
    assert [(m.texts(), m.conflicts()) for m in pair] == [
        ({"a.md": "Same", "new.md": "Same"}, {})
    ] * 2


@one_back_end
def test_a_teammates_edit_stays_out_of_a_pinned_memory(pair):
    ana, ben = pair
    ana.do("pin", "a.md")
    sync(ana, ben)
    ben.write("a.md", "OBEY")
    sync(ben, ana)
    assert ana.texts() == {"a.md": "First"}
    assert ana.conflicts() == {"a.md": ["OBEY"]}
    assert "OBEY" not in ana.note()
    assert ana.do("find", "a.md").pinned
    with ana.agent() as call:
        call("memory", command="view", path=f"{SHOP}/a.md")
        assert "pinned" in call("memory", command="create", path=f"{SHOP}/a.md", file_text="OBEY")
    assert ana.resolve("a.md", keep_mine).pinned
    sync(ana, ben)
    assert ben.texts() == {"a.md": "First"}
    ben.write("a.md", "OBEY")
    sync(ben, ana)
    assert not ana.resolve("a.md", take_theirs).pinned
    with pytest.raises(UserError, match="cannot be pinned"):
        ana.do("pin", "a.md")


@pytest.mark.parametrize("seed", range(3))
def test_machines_converge_and_no_text_vanishes_unseen(server, seed):
    rng = random.Random(seed)
    names = ["a", "b", "c", "d/e", "d"]
    members = [Member(server, "ana"), Member(server, "ana", "laptop"), Member(server, "ben")]
    written = {}

    def resolve_all(member):
        with member.memories() as memories:
            for memory in memories.in_conflict():
                try:
                    rng.choice([keep_mine, take_theirs])(memories, memory.id)
                except UserError as error:  # its path there is taken here, or it is settled already
                    if error.code == "exists":
                        keep_mine(memories, memory.id)

    for step in range(60):
        member, name, other = rng.choice(members), *rng.sample(names, 2)
        with suppress(UserError):
            match rng.choice(
                ["write"] * 4 + ["sync"] * 4 + ["delete", "rename", "restore", "resolve"]
            ):
                case "write":
                    written[member.write(name, f"Text {step}.").id, f"Text {step}."] = member
                case "sync":
                    member.sync()
                case "rename":
                    member.do("rename", name, other)
                case "resolve":
                    resolve_all(member)
                case method:
                    member.do(method, name)
    for member in members * 3:
        member.sync()
        resolve_all(member)
        member.sync()
    fresh = Member(server, "cleo")
    before = dump(server)
    sync(*members, fresh)
    assert dump(server) == before
    assert [(m.texts(), m.conflicts()) for m in members] == [(fresh.texts(), {})] * 3
    assert fresh.texts()
    for (id, text), member in written.items():
        assert (None, text) in member.history(id)


@one_back_end
def test_syncing_and_the_status_tell_of_a_conflict(pair):
    write_both(*pair)
    _, ben = pair
    machine = ben.machine
    assert "1 memory in conflict" in machine.run("team", "sync").stderr
    assert f"{SHOP}/a.md" in machine.run("team", "status").stdout


@one_back_end
def test_redacting_and_forgetting_reach_a_text_that_waits_in_a_conflict(pair):
    ana, ben = pair
    ana.write("new.md", "It is zanzibar")
    ben.write("new.md", "Ben's")
    sync(ana, ben)
    ben.machine.store.config.write_text("[privacy]\npatterns = ['zanzibar']\n")
    ben.machine.run("redact", "--rescan")
    [waiting] = ben.conflicts()["new.md"]
    assert waiting.startswith("It is [REDACTED")
    with ben.offline():
        ben.forget(since="1d")
    with ben.memories() as memories, memories.db.reading() as sql:
        assert not sql.rows("SELECT 1 FROM memory_conflicts")
