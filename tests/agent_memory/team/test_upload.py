"""Tests of uploading sessions to the team server, and of removing them from it."""

import random
from contextlib import closing
from unittest import mock

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.core.errors import UserError
from agent_memory.team.client import membership, sessions
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.status import team_status
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import MAX_BATCH_SESSIONS
from agent_memory.team.server import batches
from pipeline.clock import now
from sinks.calls import stored_call
from sinks.copies import SessionCopy
from sinks.history import CUT
from sinks.rows import SessionRow, TurnRow
from sinks.sqlite import session_copies
from sources import recorder
from sources.claude_code.source import ClaudeCode
from tests import support
from tests.agent_memory.team.histories import Space, session
from tests.agent_memory.team.task_member import on_sqlite
from tests.support import Conversation

SHOP = "git.example.com/acme/shop"


@pytest.fixture
def ana(server):
    """A member's machine that shares the shop, and which this process acts as."""
    with server.machine("ana") as machine:
        machine.shop = machine.clone()
        machine.share()
        yield machine


def talk(machine, id, *texts, cwd=None):
    """Write a session on a machine, by default in the shop."""
    return Conversation(machine.home, id, cwd or machine.shop).say(*texts)


def send(machine):
    """Ingest and exchange, and return the counts of what was sent."""
    support.ingest()
    return machine.exchange()


def forget(id):
    """Forget a session or a turn on the current machine."""
    with support.owner_store() as store:
        return prepare_removal(store, id).execute()


def failing(operation, after=0, arrives=False):
    """Return a patch that loses an operation's later calls, or with `arrives` their replies."""
    ask = TeamClient.ask
    calls = []

    def unreliable(team, name, *more, **options):
        if name == operation:
            calls.append(name)
        if name != operation or len(calls) <= after:
            return ask(team, name, *more, **options)
        if arrives:
            ask(team, name, *more, **options)
        raise UnavailableError("The line went dead.")

    return mock.patch.object(TeamClient, "ask", unreliable)


@pytest.fixture
def small_portions(monkeypatch):
    """Makes a session of more than 500 characters take several batches."""
    monkeypatch.setattr(session_copies, "PORTION_CHARS", 500)
    monkeypatch.setattr(sessions, "PORTION_CHARS", 500)


def test_a_shared_project_arrives_whole_and_nothing_else_does(server, ana):
    shared = talk(ana, "one", "why is it slow?").think("hm").call("Bash", {"command": "ls"}, "a b")
    talk(ana, "diary", "dear diary", cwd=ana.clone("diary"))
    assert send(ana) == {"session": 1, "turn": 4}
    assert server.turns() == {shared.name: support.turns(shared.name)}


@on_sqlite
def test_only_what_has_changed_is_sent(server, ana):
    first = talk(ana, "one", "a", "b")
    talk(ana, "two", "c", "d")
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
    rng = random.Random(seed)
    talks = [talk(ana, f"session-{number}", "hello", "hi") for number in range(3)]
    for step in range(12):
        rng.choice(talks).say(*(f"{step} {n}" for n in range(rng.randrange(9))))
        support.ingest()
        if step % 4 == 3:
            forget(rng.choice(support.turns(rng.choice(talks).name))["ref"])
        with failing("upload", rng.randrange(2), rng.random() < 0.5):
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
    laptop = server.machine("ana", "laptop")
    ref = support.turns(name)[0]["ref"]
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
    with support.owner_store() as store:
        membership.start_over(store, joined_team(store))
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
        with support.owner_store() as store:
            membership.unshare(store, joined_team(store), list(joined_team(store).settings.shares))
    assert server.texts() == {name: ["mine"]}


def test_a_session_whose_id_is_taken_is_sent_once_it_is_free(server, ana):
    name = talk(ana, "one", "mine").name
    server.backend.replica("team").receive("ben", [session("one", "his", agent="claude-code")])
    assert send(ana) == {}
    server.backend.replica("team").remove("ben", [name])
    with support.owner_store() as store:
        assert "teammate" in team_status(store)["set_aside"][0]["problem"]
        store.clock = lambda: now() + sessions.RETRY_AFTER
        sessions.exchange(store, joined_team(store))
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
    diary = ana.clone("diary")
    files = ["diary/a.md", "shop/b.py"]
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
    with support.owner_store() as store:
        [refused] = team_status(store)["set_aside"]
        assert refused["session"] == long
        assert "at most" in refused["problem"]
        store.clock = lambda: now() + sessions.RETRY_AFTER
        assert sessions.exchange(store, joined_team(store)) == {"session": 1, "turn": 3}


def session_json(native_id="one", **changes):
    """Return a valid session of one turn as it is uploaded, with some fields changed."""
    session = SessionRow(
        id=0, name="", agent="codex", native_id=native_id, tag="", project=SHOP, last_position=1
    )
    turn = TurnRow(
        id=0,
        session=0,
        position=1,
        key=7,
        ref=7,
        kind="user",
        at=now(),
        flags=0,
        digest=7,
        block=0,
        start=0,
        size=0,
        call=0,
        seq=0,
        text="hello",
    )
    return SessionCopy(session, [turn]).as_json() | changes


def with_turn(index, value):
    """Return an uploaded session with one field of its turn replaced."""
    [turn] = session_json()["turns"]
    return session_json(turns=[[*turn[:index], value, *turn[index + 1 :]]])


def test_a_batch_with_any_fault_is_refused_whole(server, ana):
    faulty = [
        *(session_json(**{name: ["?"]}) for name in session_json() if name != "author"),
        *(with_turn(index, bad) for index in range(10) for bad in (None, 1 << 63, -1, 0.5)),
        session_json(agent="a:b"),
        session_json(agent="codex\n"),
        session_json(""),
        session_json("\0"),
        session_json("x" * 501),
        session_json(updated_at=1 << 60),
        session_json(effects=[[7, "steal", "x", None, None]]),
        session_json(effects=[[7, "edit", "x", None, None, "extra"]]),
        with_turn(3, "system"),
        {},
        "session",
    ]
    with ana.team() as team:

        def refusal(*sent):
            with pytest.raises(UserError) as refused:
                team.ask("upload", {"scope": "team", "sessions": [session_json("good"), *sent]}, 30)
            return refused.value.code

        assert {refusal(each) for each in faulty} == {"malformed"}
        assert refusal(*[session_json()] * MAX_BATCH_SESSIONS) == "too_large"
        assert refusal(with_turn(9, "x" * batches.MAX_BATCH_CHARS)) == "too_large"
        assert refusal(session_json(project="git.example.com/acme/other")) == "not_shared"
        assert server.turns() == {}
        team.ask("upload", {"scope": "team", "sessions": [session_json(author="ben")]}, 30)
    assert server.backend.replica("team").sessions_of("ana", SHOP) == ["codex:one"]


def test_a_call_that_gains_its_arguments_gains_them_on_the_server(server, ana, backend):
    def on_server():
        with Space(backend).reading() as history:
            [stored] = history.sessions()
            [(turn, text)] = history.texts(history.outline(stored, ["tool_call"]))
            sent_back = SessionCopy.from_json(SessionCopy(stored, [turn]).as_json())
            return stored_call(sent_back.turns[0], text)

    arguments = {"command": "ls\ntimeout: 1", "timeout": 5}
    with mock.patch.object(recorder, "layout_of", return_value=""):
        shared = talk(ana, "one", "go").call("Bash", arguments, "a b")
        send(ana)
    assert on_server() is None
    with mock.patch.object(ClaudeCode, "version", ClaudeCode.version + 1):
        assert send(ana) == {"session": 1, "turn": 1}
    assert on_server() == ("Bash", arguments)
    assert server.turns() == {shared.name: support.turns(shared.name)}
