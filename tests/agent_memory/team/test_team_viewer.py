"""The team server's own pages for memories and tasks, on SQLite and on PostgreSQL."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from agent_memory.app import work
from agent_memory.app.hook_context import session_start
from tests.agent_memory.team.knowledge_member import Member
from tests.agent_memory.team.machines import Server
from tests.agent_memory.team.task_member import SHOP, TaskMember
from tests.agent_memory.team.visitors import PUBLIC_URL, Visit
from tests.pages import Html, visit
from tests.support import Conversation, ingest, run, turns
from tests.tasks_fixture import AgentSession
from tests.web_server import serving


@pytest.fixture
def server(server_home, database_url, tmp_path):
    """A server with a public address, which members' machines reach directly."""
    with serving(public_url=PUBLIC_URL, home=server_home, database_url=database_url) as site:
        server = Server(site, tmp_path)
        server.url = f"http://127.0.0.1:{site.app.state.address.port}"
        yield server


def test_members_write_race_delete_and_restore_a_memory(server):
    ana, ben = Member(server, "ana"), Member(server, "ben")
    hers, his = (Visit([server.site], member.machine) for member in (ana, ben))
    assert visit(hers, "/memory/new").texts("option")[:2] == ["Every project", "shop"]
    editors = (visit(hers, f"/memory/new?scope={space}") for space in ("team", "private"))
    drafts = [page.all("form")[-1].get("data-draft") for page in editors]
    assert drafts == ["ana/memory/new", "ana/memory/new?scope=private"]
    form = {"csrf": hers.csrf(), "form_id": "one", "project": SHOP, "text": "Round down"}
    with ThreadPoolExecutor() as pool:  # a double click
        replies = list(pool.map(lambda _: hers.browser.post("/memory/new", data=form), range(2)))
    [address] = {reply.headers["location"].removesuffix("#saved") for reply in replies}

    his.post(f"{address}/change", action="delete", version=1)
    refused = Html(hers.post(f"{address}/edit", text="Round up", version=1).text)
    assert refused.texts("textarea") == ["Round up"]
    assert "by ben" in refused.texts(".missed")[0]
    assert his.post(f"{address}/change", action="restore", version=1, latest=1).status_code == 409
    his.post(f"{address}/change", action="restore", version=1, latest=2)
    assert visit(his, address).texts(".owner") == ["Owner: ana"]
    assert visit(his, "/memory").texts(".facts") == ["ana"]

    unshared = Html(his.post("/memory/new", project="elsewhere", text="His").text)
    assert "You do not share" in unshared.texts(".notice")[0]
    assert unshared.texts("textarea") == ["His"]
    ana.sync()
    assert ana.texts() == {"round-down.md": "Round down"}


def test_the_board_follows_a_task_that_hooks_hand_from_one_session_to_the_next(server, monkeypatch):
    monkeypatch.setattr(os, "getppid", os.getpid)  # an agent may be running these very tests
    monkeypatch.setattr(work, "HOOK_SECONDS", 30)
    monkeypatch.setattr(session_start, "TEAM_SECONDS", 60)
    ana = TaskMember(server.machine("ana"), shares="team")
    his = Visit([server.site], server.machine("ben"))
    monkeypatch.chdir(ana.shop)
    id = ana.create()
    with ana.machine, ana.store() as store:
        first, second = (AgentSession(name, "claude-code", store) for name in ("one", "two"))
        first.work("start_iteration", task=id)
        assert visit(his, "/work").texts("bdi") == ["ben", "ana"]
        first.hook("SessionEnd")
        assert visit(his, "/work").texts(".badge") == ["lease expired"]
        assert "has taken it over" in second.start()
        for _ in range(3):
            second.work("checkpoint_iteration", summary="Tried", outcome="failed")
        assert visit(his, "/work").texts(".badge") == ["Needs you"]
        second.work("start_iteration")
        Conversation(ana.machine.home, "two", ana.shop, datetime.now(UTC)).say("Use integers")
        second.work("complete_task", summary="Cents are stored")
        ingest()
    ana.machine.exchange()
    page = visit(his, f"/work/{id}")
    assert page.texts(".badge") == ["Done", "completed", *["failed"] * 3, "interrupted"]
    assert "Cents are stored" in page.texts(".prose")
    replay = next(link for link in page.all("a") if link.text == "Replay")
    assert "Use integers" in visit(his, replay.get("href")).texts("article")[0]


def test_an_open_page_is_told_of_a_removed_session_and_not_of_a_new_one(server):
    ana = TaskMember(server.machine("ana"), shares="team")
    hers = Visit([server.site], ana.machine)

    def upload(id):
        Conversation(ana.machine.home, id, ana.shop).say("Use integers")
        with ana.machine:
            ingest()
        ana.machine.exchange()

    def open_page():
        return visit(hers, "/search?q=integers").all("main")[0].get("data-removals")

    upload("one")
    early = open_page()
    upload("two")
    late = open_page()
    assert hers.browser.get(early).status_code == 204
    hers.post("/forget/claude-code:two")
    upload("three")  # which may be given the id of the one that was removed
    assert [hers.browser.get(each).status_code for each in (early, late)] == [204, 205]
    hers.post("/forget/claude-code:one")
    assert hers.browser.get(early).status_code == 205
    assert hers.get("/removals", seen="nonsense").status_code == 205


def test_an_open_page_is_told_of_a_forgotten_turn_memory_or_task_and_not_of_new_ones(server):
    ana = TaskMember(server.machine("ana"), shares="team")
    hers = Visit([server.site], ana.machine)
    talk = Conversation(ana.machine.home, "one", ana.shop).say("Use integers", "Done")

    def add_to_everything(name):
        talk.say(f"Now {name}")
        with ana.machine:
            ingest()
            run("memory", "edit", name, "--from", "-", stdin="Use cents", cwd=ana.shop)
        task = ana.begin()
        ana.machine.exchange()
        return task

    task = add_to_everything("first.md")
    with ana.machine:
        ref = turns(talk.name)[0]["ref"]
    for number, id in enumerate([ref, "first.md", task]):
        page = visit(hers, "/search?q=integers").all("main")[0].get("data-removals")
        add_to_everything(f"note{number}.md")
        assert hers.browser.get(page).status_code == 204
        with ana.machine:
            run("forget", id, "--yes", cwd=ana.shop)
        assert hers.browser.get(page).status_code == 205, id
