"""An agent's session on a shared task: its hooks, and what its brief links to."""

import os
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import pytest

from agent_memory.app import work
from agent_memory.app.hook_context import session_start
from agent_memory.code.service import Anchors
from agent_memory.memory.model import folder_of
from agent_memory.memory.service import Memories, Metadata
from tests import support
from tests.agent_memory.code.repos import SETTLE, Repo
from tests.agent_memory.team.task_member import (
    TaskMember,
    expire,
    intercept_requests,
    offline,
    on_server,
    on_sqlite,
)
from tests.support import Conversation
from tests.tasks_fixture import AgentSession

TILL = "https://git.example.com/acme/till.git"


@pytest.fixture
def ana(server):
    return TaskMember(server.machine("ana"), shares="team")


@pytest.fixture
def session(monkeypatch):
    """Return a context manager that runs an agent's session on a member's machine."""
    monkeypatch.setattr(os, "getppid", os.getpid)  # an agent may be running these very tests
    monkeypatch.setattr(work, "HOOK_SECONDS", 30)
    monkeypatch.setattr(session_start, "TEAM_SECONDS", 60)

    @contextmanager
    def at(member, id="one"):
        monkeypatch.chdir(member.shop)
        with member.machine, ExitStack() as stack:
            yield AgentSession(id, "claude-code", stack.enter_context(member.store()))

    return at


def test_a_new_machine_takes_over_its_members_work_and_no_teammates(server, ana, session):
    with session(ana) as first:
        id = ana.create()
        first.work("claim_task", task=(id))
        first.work("start_iteration")
        assert "is still running" in first.stop()
        first.hook("SessionEnd")
    with session(TaskMember(server.machine("ben")), "two") as teammates:
        assert "lease has expired" in teammates.start()
    with session(TaskMember(server.machine("ana", "desktop")), "three") as second:
        assert "has taken it over" in second.start()
        assert on_server(server)[id].holder == second.name
        assert second.work("complete_task").startswith("Completed")


def test_a_takeover_at_the_start_yields_to_its_member_and_to_no_teammate(server, ana, session):
    id = ana.begin(steps=["Add", "Fill", "Drop"])
    expire(server, id)
    with session(ana, "unrelated") as unrelated:
        assert "has taken it over" in unrelated.start()
        expires_at = on_server(server)[id].expires_at
        unrelated.edit("a")
        assert on_server(server)[id].expires_at == expires_at
    assert TaskMember(server.machine("ben")).refused("claim_task", id).code == "lease_conflict"
    desktop = TaskMember(server.machine("ana", "desktop"))
    assert desktop("claim_task", id, label="reviewer")["task"]["lease"]["yours"]


def test_shared_work_is_recorded_in_two_calls_and_loses_no_step(server, ana):
    id = ana.create(steps=["Add", "Fill", "Drop"])
    assert ana("checkpoint_iteration", summary="Half")["task"]["lease"]["yours"]
    ana("update_plan", steps=[{"id": "1", "status": "done"}])
    [removed] = ana("update_plan", steps=["Add", "Fill"])["removed_steps"]
    shown = TaskMember(server.machine("ben"))("show_task", id)
    assert [step["status"] for step in shown["task"]["steps"]] == ["done", "pending"]
    assert (removed["title"], shown["events"][-1]["details"]["removed_steps"]) == (
        "Drop",
        [removed],
    )


@on_sqlite
def test_tool_uses_renew_the_lease_without_a_call_for_each(server, ana, session):
    with session(ana) as one:
        id = ana.create()
        one.work("claim_task", task=(id))
        expire(server, id)
        with intercept_requests() as sent:
            one.edit("a", "b", "c")
            one.stop()
    assert [name for name, _ in sent] == ["work"]
    assert ana("show_task", id)["task"]["lease"]["live"]


@on_sqlite
def test_a_resumed_session_gets_its_lease_back(ana, session):
    with session(ana) as one:
        id = ana.create()
        one.work("claim_task", task=(id))
        one.edit("a")
        one.hook("SessionEnd")
        assert not ana("show_task", id)["task"]["lease"]["live"]
        assert "Lease: yours, epoch 1, until" in one.start("resume")


@on_sqlite
def test_offline_a_session_gets_the_brief_and_a_warning_but_no_lease(server, ana, session):
    id = ana.begin()
    expire(server, id)
    ana("show_task", id)
    with session(ana) as one, offline():
        note = one.start()
        assert one.work("claim_task", task=id).startswith("team_unreachable: ")
        assert "unreachable" in one.work("list_tasks")
    assert "an earlier session of yours left it unfinished" in note
    assert "unreachable" in note
    assert on_server(server)[id].holder == ana.session


def test_a_teammates_brief_has_the_turns_of_an_iteration(server, ana, session):
    with session(ana) as one:
        one.work("claim_task", task=ana.create())
        one.work("start_iteration")
        Conversation(ana.machine.home, "one", ana.shop, datetime.now(UTC)).say("Go on", "Done")
        support.ingest()
    ana.machine.exchange()
    first, last = (turn["ref"] for turn in server.turns()[one.name])
    [iteration] = TaskMember(server.machine("ben"))("resume_work")["iterations"]
    assert iteration["turns"] == {"first": first, "last": last}


@on_sqlite
def test_a_teammates_brief_has_the_tasks_code_and_lessons(server, ana):
    repo = Repo(ana.machine.home / "till", TILL, store=ana.machine.store.folder)
    repo.commit({"ledger.py": SETTLE})
    ana.machine.share("till")
    id = ana.create("Round cents", folder=repo.root)
    with ana.store() as store:
        caller = store.caller(str(repo.root), None, None)
        with Anchors(store, caller) as anchors:
            anchors.anchor("settle", [id])
        path = f"{folder_of(caller.project)}/cents.md"
        Memories(store, caller).create(path, "Round cents half even", Metadata(type="lesson"))
    ana.machine.exchange()
    brief = TaskMember(server.machine("ben"))("resume_work", id)
    assert [each["ref"] for each in brief["code"]] == ["ledger.py:settle"]
    assert [each["summary"] for each in brief["lessons"]] == ["Round cents half even"]


@on_sqlite
def test_a_start_note_that_has_had_its_time_does_without_the_server(ana, session, monkeypatch):
    id = ana.create()
    monkeypatch.setattr(session_start, "TEAM_SECONDS", 0)
    with session(ana) as one:
        note = one.start()
    assert id in note
    assert "too slow" in note
