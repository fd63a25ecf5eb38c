import random
from contextlib import closing
from unittest import mock

import pytest

from agent_memory.archive.removal import removal_of
from agent_memory.core.errors import UserError
from agent_memory.team.client import membership, sessions
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.status import team_status
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import MAX_BATCH_SESSIONS
from agent_memory.team.server import batches
from pipeline.clock import now
from sinks.copies import SessionCopy
from sinks.history import CUT
from sinks.rows import SessionRow, TurnRow
from sinks.sqlite import session_copies
from tests import support
from tests.agent_memory.team.histories import session
from tests.agent_memory.team.task_member import on_sqlite
from tests.support import Conversation

SHOP = "git.example.com/acme/shop"


@pytest.fixture
def ana(server):
    with server.machine("ana") as machine:
        machine.shop = machine.clone()
        machine.share()
        yield machine


def talk(machine, id, *texts, cwd=None):
    return Conversation(machine.home, id, cwd or machine.shop).say(*texts)


def send(machine):
    support.ingest()
    return machine.exchange()


def forget(id):
    with support.library() as shelf:
        return removal_of(shelf, id).execute()


def failing(operation, after=0, arrives=False):
    """Later calls of an operation are lost, or with `arrives` their answers are."""
    ask, calls = TeamClient.ask, []

    def unreliable(team, name, *more, **options):
        calls.extend([name] * (name == operation))
        if name != operation or len(calls) <= after:
            return ask(team, name, *more, **options)
        if arrives:
            ask(team, name, *more, **options)
        raise UnavailableError("The line went dead.")

    return mock.patch.object(TeamClient, "ask", unreliable)


@pytest.fixture
def small_portions(monkeypatch):
    monkeypatch.setattr(session_copies, "PORTION_CHARS", 500)
    monkeypatch.setattr(sessions, "PORTION_CHARS", 500)


def test_a_shared_project_arrives_whole_and_nothing_else_does(server, ana):
    shared = talk(ana, "one", "why is it slow?").think("hm").call("Bash", {"command": "ls"}, "a b")
    talk(ana, "diary", "dear diary", cwd=ana.clone("diary"))
    assert send(ana) == {"session": 1, "turn": 4}
    assert server.turns() == {shared.name: support.turns(shared.name)}


@on_sqlite
def test_only_what_has_changed_is_sent(server, ana):
    first, _ = talk(ana, "one", "a", "b"), talk(ana, "two", "c", "d")
    send(ana)
    assert send(ana) == {}
    first.say("e")
    assert send(ana) == {"session": 1, "turn": 1}
    assert server.turns() == ana.turns()


@pytest.mark.usefixtures("small_portions")
def test_a_long_session_resumes_where_it_was_cut_off(server, ana):
    talk(ana, "one", *(f"message {number}" for number in range(20)))
    with failing("upload", after=2), pytest.raises(UnavailableError):
        send(ana)
    [arrived] = server.turns().values()
    assert 0 < len(arrived) < 20
    assert send(ana)["turn"] == 20 - len(arrived)
    assert server.turns() == ana.turns()


@pytest.mark.usefixtures("small_portions")
@pytest.mark.parametrize("seed", range(2))
def test_lost_calls_and_lost_answers_lose_and_double_nothing(server, ana, seed):
    chance = random.Random(seed)
    talks = [talk(ana, f"session-{number}", "hello", "hi") for number in range(3)]
    for step in range(12):
        chance.choice(talks).say(*(f"{step} {n}" for n in range(chance.randrange(9))))
        support.ingest()
        if step % 4 == 3:
            forget(chance.choice(support.turns(chance.choice(talks).name))["ref"])
        with failing("upload", chance.randrange(2), chance.random() < 0.5):
            try:
                ana.exchange()
            except UnavailableError:
                continue
    ana.exchange()
    assert server.turns() == ana.turns()


@on_sqlite
def test_a_turn_too_long_to_send_is_cut_and_says_so(server, ana, small_portions):
    name = talk(ana, "one", "long " * 1000).name
    send(ana)
    assert server.turns()[name][0]["text"] == "long " * 100 + CUT


def test_forget_reaches_the_server_even_if_the_upload_was_never_acknowledged(server, ana):
    gone, kept = talk(ana, "one", "a", "b"), talk(ana, "two", "the safe is blue", "d")
    with failing("upload", arrives=True), pytest.raises(UnavailableError):
        send(ana)
    assert forget(gone.name).still_shared is None
    forget(support.turns(kept.name)[0]["ref"])
    assert server.texts() == {kept.name: ["d"]}


@on_sqlite
def test_what_is_forgotten_offline_goes_when_the_server_is_back(server, ana):
    name = talk(ana, "one", "a", "b").name
    send(ana)
    with failing("hello"):
        assert "team sync" in forget(name).still_shared
    assert list(server.turns()) == [name]
    ana.exchange()
    assert server.turns() == {}


def test_a_forgotten_session_is_not_brought_back_by_the_members_other_machine(server, ana):
    name = talk(ana, "one", "a", "b").name
    send(ana)
    forget(name)
    with server.machine("ana", "laptop") as laptop:
        laptop.share()
        talk(laptop, "one", "a", "b", cwd=laptop.clone())
        assert send(laptop) == {}
    assert server.turns() == {}


def test_a_session_is_forgotten_from_another_machine_by_its_member_alone(server, ana):
    name = talk(ana, "one", "a", "b").name
    send(ana)
    laptop, ref = server.machine("ana", "laptop"), support.turns(name)[0]["ref"]
    refusal = server.machine("ben").run_json("forget", name, "--yes", check=False)
    assert refusal["error"]["code"] == "forbidden"
    assert "Forget it there" in laptop.run("forget", ref, "--yes", check=False).stderr
    assert laptop.run_json("forget", name, "--dry-run")["turns"] == 2
    assert list(server.turns()) == [name]
    assert laptop.run_json("forget", name, "--yes")["sessions"] == [name]
    assert server.turns() == {}


@on_sqlite
def test_starting_over_sends_a_server_what_it_has_lost(server, ana):
    name = talk(ana, "one", "a", "b").name
    send(ana)
    server.backend.replica("team").remove("ana", [name])
    with support.library() as shelf:
        membership.start_over(shelf, joined_team(shelf))
    ana.exchange()
    assert server.texts() == {name: ["a", "b"]}


def test_nobody_overwrites_or_removes_anothers_session(server, ana):
    name = talk(ana, "one", "mine").name
    send(ana)
    with server.machine("ben") as ben:
        ben.share()
        talk(ben, "one", "no, mine", cwd=ben.clone())
        send(ben)
        forget(name)
        with support.library() as shelf:
            membership.unshare(shelf, joined_team(shelf), list(joined_team(shelf).settings.shares))
    assert server.texts() == {name: ["mine"]}


def test_a_session_whose_id_is_taken_is_sent_once_it_is_free(server, ana):
    name = talk(ana, "one", "mine").name
    server.backend.replica("team").receive("ben", [session("one", "his", agent="claude-code")])
    assert send(ana) == {}
    server.backend.replica("team").remove("ben", [name])
    with support.library() as shelf:
        assert "teammate" in team_status(shelf)["set_aside"][0]["problem"]
        shelf.clock = lambda: now() + sessions.SET_ASIDE_FOR
        sessions.exchange(shelf, joined_team(shelf))
    assert server.texts() == {name: ["mine"]}


@on_sqlite
def test_what_our_own_commands_say_of_other_projects_is_not_sent(server, ana):
    conversation = talk(ana, "one", "how do things stand?")
    for command in ("team status", "status", "doctor"):
        conversation.call("Bash", {"command": f"agent-memory {command}"}, "acme/diary")
    conversation.call("mcp__claude_ai_Agent_Memory__fetch", {"id": "x"}, "acme/diary")
    send(ana)
    assert server.texts()[conversation.name][2::2] == ["[agent-memory result: no refs]"] * 4


@on_sqlite
def test_an_edit_elsewhere_does_not_name_its_project(server, ana):
    diary, files = ana.clone("diary"), ["diary/a.md", "shop/b.py"]
    conversation = talk(ana, "one", "edit both")
    for file in files:
        conversation.call("Write", {"file_path": f"{diary.parent}/{file}", "content": ""}, "ok")
    send(ana)
    with closing(server.backend.store("team")) as store, store.reading(None) as history:
        effects = history.effects.of([session.id for session in history.sessions()])
    assert [effect.target for effect in effects] == ["b.py"]


@on_sqlite
def test_a_session_that_the_server_refuses_holds_up_no_other(server, ana, monkeypatch):
    names = [talk(ana, f"session-{number}", "a", "b").name for number in range(4)]
    long = talk(ana, "long", "a", "b", "c").name
    with mock.patch.object(batches, "MAX_BATCH_TURNS", 2):
        send(ana)
    assert sorted(server.turns()) == names
    assert send(ana) == {}
    with support.library() as shelf:
        [refused] = team_status(shelf)["set_aside"]
        assert refused["session"] == long
        assert "at most" in refused["problem"]
        shelf.clock = lambda: now() + sessions.SET_ASIDE_FOR
        assert sessions.exchange(shelf, joined_team(shelf)) == {"session": 1, "turn": 3}


def copy(native_id="one", **changes):
    session = SessionRow(0, "", "codex", native_id, "", project=SHOP, last_position=1)
    turn = TurnRow(0, 0, 1, 7, 7, "user", now(), 0, 7, 0, 0, 0, 0, 0, "hello")
    return SessionCopy(session, [turn]).as_json() | changes


def with_turn(place, value):
    [turn] = copy()["turns"]
    return copy(turns=[[*turn[:place], value, *turn[place + 1 :]]])


def test_a_batch_with_any_fault_is_refused_whole(server, ana):
    faulty = [
        *(copy(**{name: ["?"]}) for name in copy() if name != "author"),
        *(with_turn(place, bad) for place in range(10) for bad in (None, 1 << 63, -1, 0.5)),
        *(copy(agent="a:b"), copy(""), copy("\0"), copy("x" * 501), copy(updated_at=1 << 60)),
        *(copy(effects=[[7, "steal", "x", None, None]]), with_turn(3, "system"), {}, "session"),
    ]
    with ana.team() as team:

        def refusal(*sent):
            with pytest.raises(UserError) as refused:
                team.ask("upload", {"scope": "team", "sessions": [copy("good"), *sent]}, 30)
            return refused.value.code

        assert {refusal(each) for each in faulty} == {"malformed"}
        assert refusal(*[copy()] * MAX_BATCH_SESSIONS) == "too_large"
        assert refusal(with_turn(9, "x" * batches.MAX_BATCH_CHARS)) == "too_large"
        assert refusal(copy(project="git.example.com/acme/other")) == "not_shared"
        assert server.turns() == {}
        team.ask("upload", {"scope": "team", "sessions": [copy(author="ben")]}, 30)
    assert server.backend.replica("team").sessions_of("ana", SHOP) == ["codex:one"]
