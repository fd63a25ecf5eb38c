"""Tests that nothing leaves a sealed project, even one that was shared before."""

from contextlib import contextmanager
from unittest import mock

import pytest
import zstandard

from agent_memory.team.client.http import TeamClient
from tests.support import Conversation, call_tool, configure, ingest, run

FOLDER = "/memories/projects/git.example.com_acme_shop"
SEAL = '[privacy]\nsealed_projects = ["shop"]\n'
EXCLUSION = '[capture]\nexclude_projects = ["shop"]\n'


@pytest.fixture
def ana(server, monkeypatch):
    """A member who works in the shop, which they have shared."""
    machine = server.machine("ana")
    machine.shop = machine.clone()
    monkeypatch.chdir(machine.shop)
    with machine:
        machine.share()
        yield machine


@contextmanager
def requests():
    """Yield a list that collects every request that this process sends to the server."""
    sent = []
    begin = TeamClient.begin

    def recording(team, operation, request=b"", *rest, **options):
        is_compressed = request and isinstance(request, bytes)
        sent.append(str(zstandard.decompress(request) if is_compressed else request))
        return begin(team, operation, request, *rest, **options)

    with mock.patch.object(TeamClient, "begin", recording):
        yield sent


def everything_an_agent_does(ana):
    """Put the word "narwhal" in a session, a memory, a task and three searches, and sync."""
    Conversation(ana.home, "new", ana.shop).say("narwhal session")
    ingest()
    call_tool("memory", command="create", path=f"{FOLDER}/n.md", file_text="narwhal memory")
    call_tool("work", action="create_task", title="narwhal task")
    call_tool("search", query="narwhal query", mode="keyword")
    call_tool("search", query="narwhal command", scan=True)
    call_tool("search", file="narwhal/path.md")
    ana.exchange()


@pytest.mark.parametrize("config", [SEAL, EXCLUSION])
def test_sealing_a_shared_project_stops_all_that_it_sends_until_the_seal_is_lifted(ana, config):
    configure(config)
    with requests() as sent:
        everything_an_agent_does(ana)
    assert sent
    assert "narwhal" not in "".join(sent)
    assert "paused" in run("team", "status").stdout
    configure("")
    with requests() as sent:
        everything_an_agent_does(ana)
    for word in ("narwhal session", "narwhal memory", "narwhal task", "narwhal query"):
        assert word in "".join(sent)


def test_a_task_that_the_server_holds_takes_no_more_words(ana):
    task = ana.run_json("work", "create_task", "--title", "Old", cwd=ana.shop)["task"]["id"]
    configure(SEAL)
    with requests() as sent:
        assert "is sealed" in call_tool("work", action="update_plan", task=task, goal="narwhal")
    assert "narwhal" not in "".join(sent)


def test_what_is_forgotten_under_a_seal_still_leaves_the_server(server, ana):
    for id in ("kept", "edited"):
        Conversation(ana.home, id, ana.shop).say(f"{id} narwhal", "reply")
    ingest()
    ana.exchange()
    configure(SEAL)
    run("forget", ana.turns()["claude-code:edited"][0]["ref"], "--yes")
    assert list(server.texts()) == ["claude-code:kept"]


def test_an_excluded_folder_of_a_shared_project_is_not_sent(server, ana):
    (ana.shop / "payroll").mkdir()
    Conversation(ana.home, "open", ana.shop).say("hello")
    Conversation(ana.home, "private", ana.shop / "payroll").say("narwhal")
    ingest()
    configure('[capture]\nexclude_paths = ["~/shop/payroll"]\n')
    ana.exchange()
    assert list(server.texts()) == ["claude-code:open"]


def test_the_person_may_choose_to_share_a_sealed_project_with_their_own_machines(server, ana):
    configure(SEAL)
    assert "is sealed" in run("team", "share", "--yes", check=False).stderr
    run("team", "share", "--private", "--yes")
    with requests() as sent:
        everything_an_agent_does(ana)
    assert "narwhal session" in "".join(sent)
    assert server.texts() == {}
