"""Tests that only a member who shares a project may write its memory and tasks, by any route."""

import re
from contextlib import closing

import pytest

from agent_memory.core.errors import UserError
from agent_memory.memory.model import Link
from agent_memory.memory.service import Memories
from agent_memory.server import team_api
from agent_memory.server.remote.authorization import COMMAND_TOOLS
from agent_memory.server.viewer.routes import ROUTES
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.work import snapshot
from agent_memory.work import tables as work_tables
from agent_memory.work.actions import ACTIONS, SESSION_ACTIONS
from tests.agent_memory.server.assistant import Assistant
from tests.agent_memory.team.knowledge_member import SHOP, Member, dump, one_back_end, sync
from tests.agent_memory.team.machines import Server
from tests.agent_memory.team.task_member import SHOP as PROJECT
from tests.agent_memory.team.task_member import TaskMember, on_server, space
from tests.agent_memory.team.visitors import PUBLIC_URL, Visit
from tests.web_server import serving

DOCS_PROJECT = "git.example.com/acme/docs"
DOCS = "/memories/projects/git.example.com_acme_docs"
THEN = "2026-01-01T00:00:00Z"
# Each action with arguments that are valid for a task that the caller holds and has started.
TASK_WRITES = {
    "create_task": {"title": "New"},
    "update_plan": {"title": "Other"},
    "claim_task": {},
    "heartbeat": {},
    "checkpoint_iteration": {"summary": "Done"},
    "abandon_iteration": {},
    "block_task": {"reason": "No key"},
    "release_task": {},
    "complete_task": {},
    "cancel_task": {},
}


@pytest.fixture
def server(server_home, database_url, tmp_path):
    """A team server with a public address, which members' machines reach directly."""
    with serving(public_url=PUBLIC_URL, home=server_home, database_url=database_url) as site:
        server = Server(site, tmp_path)
        server.url = f"http://127.0.0.1:{site.app.state.address.port}"
        yield server


@pytest.fixture
def ana(server):
    """A member who shares the shop, and has written two versions of one memory in it."""
    ana = Member(server, "ana")
    for text in ("One", "Two"):
        ana.write("a.md", text)
        ana.sync()
    return ana


@pytest.fixture
def ben(server):
    """A member who shares another project, and not the shop."""
    ben = Member(server, "ben", shares=False)
    ben.machine.share("docs")
    return ben


def ask(member, operation, **request):
    """Call an operation in the team's scope as a member."""
    with member.machine.team() as team:
        return team.ask(operation, {"scope": "team", **request}, 30)


def stored(server):
    """Return all the memories, anchors and tasks in the team's space, for comparison."""
    with closing(server.backend.store("team")) as store, store.knowledge.reading() as sql:
        tables = ("tasks", "task_events", "task_iterations", "task_changes", "task_ledger")
        tasks = {table: sorted(sql.rows(f"SELECT * FROM {table}")) for table in tables}
    return dump(server) | tasks | {"projects": None}


def end_share(member):
    """End a member's share but leave their items on the server, as if written from the web."""
    ask(member, "unshare", project=PROJECT)


def test_no_form_of_the_viewer_changes_the_project(server, ana, ben):
    visit = Visit([server.site], ben.machine)
    id = ana.do("find", "a.md").id
    before = stored(server)
    posted = {route.path for route in ROUTES if "POST" in route.methods}
    assert posted == {
        "/memory/new",
        "/memory/{id}/edit",
        "/memory/{id}/change",
        "/forget/{id:path}",
    }
    assert visit.post("/memory/new", project=PROJECT, text="His").status_code == 403
    edited = visit.post(f"/memory/{id}/edit", text="What he typed", version=2)
    assert "You do not share" in edited.text
    assert "What he typed" in edited.text
    for action, version in (("delete", 2), ("restore", 1), ("pin", 2), ("unpin", 2)):
        assert visit.post(f"/memory/{id}/change", action=action, version=version).status_code == 403
    assert visit.post(f"/forget/{id}").status_code == 404
    assert stored(server) == before
    ben.machine.share()
    assert visit.post(f"/memory/{id}/edit", text="Three", version=2).status_code == 303


def test_no_command_of_a_remote_client_changes_its_memory(server, ana, ben):
    his = Assistant(Visit([server.site], ben.machine)).connect()
    path, own, elsewhere = f"{SHOP}/a.md", f"{SHOP}/own.md", f"{DOCS}/d.md"
    ben.machine.share()
    for each in (own, elsewhere):
        his.call("memory", command="create", path=each, file_text="His")
    end_share(ben)
    his.call("memory", command="view", path=path)
    before = stored(server)
    writes = [
        ("create", {"path": f"{SHOP}/new.md", "file_text": "New"}),
        ("create", {"path": path, "file_text": "Replaced"}),
        ("str_replace", {"path": path, "old_str": "Two", "new_str": "Three"}),
        ("insert", {"path": path, "insert_line": 0, "insert_text": "First"}),
        ("link", {"path": path, "type": "risk"}),
        ("link", {"path": elsewhere, "supersedes": [path]}),
        ("delete", {"path": path}),
        ("delete", {"path": SHOP}),
        ("rename", {"old_path": path, "new_path": f"{SHOP}/b.md"}),
        ("rename", {"old_path": elsewhere, "new_path": f"{SHOP}/d.md"}),
        ("rename", {"old_path": own, "new_path": f"{DOCS}/own.md"}),
    ]
    assert {"view", *dict(writes)} == set(COMMAND_TOOLS["memory"].commands)
    for command, arguments in writes:
        assert "You do not share" in his.refusal("memory", command=command, **arguments), command
    his.call("save_conversation", messages=[{"role": "user", "text": "About the shop"}])
    assert (stored(server), server.turns()) == (before, {})


@pytest.mark.parametrize("route", ["api", "mcp"])
def test_no_action_changes_its_tasks_even_for_their_holder(server, ana, ben, route):
    his = Assistant(Visit([server.site], ben.machine)).connect()

    def do(action, is_refused=False, **arguments):
        if route == "mcp":
            place = {"project": "shop"} if action == "create_task" else {}
            return his.call("work", is_refused, action=action, **arguments, **place)
        caller = {"project": PROJECT, "session": "codex:one"}
        request = {"action": action, "arguments": arguments, "caller": caller}
        if not is_refused:
            return str(ask(ben, "work", **request))
        with pytest.raises(UserError) as refusal:
            ask(ben, "work", **request)
        return str(refusal.value)

    ben.machine.share()
    running, idle, blocked = (
        re.search(r"task_[0-9a-z]{10}", do("create_task", title=title))[0] for title in "abc"
    )
    do("claim_task", task=idle)
    do("claim_task", task=running)
    do("start_iteration", task=running)
    do("block_task", task=blocked, reason="No key")
    end_share(ben)
    before = stored(server)
    writes = {action: {"task": running} | given for action, given in TASK_WRITES.items()}
    writes["create_task"] = TASK_WRITES["create_task"]
    writes |= {"start_iteration": {"task": idle}, "unblock_task": {"task": blocked}}
    assert set(writes) == {name for name, each in ACTIONS.items() if not each.reads_only}
    for action, arguments in writes.items():
        assert "You do not share" in do(action, is_refused=True, **arguments), action
    assert stored(server) == before


def test_a_session_renews_and_ends_only_the_leases_of_projects_that_are_shared(server, ben):
    ben.machine.share()
    caller = {"session": "codex:one"}
    ids = {}
    for project in (PROJECT, DOCS_PROJECT):
        place = {"caller": caller | {"project": project}}
        made = ask(ben, "work", action="create_task", arguments={"title": "A"}, **place)
        ids[project] = made["result"]["task"]["id"]
        ask(ben, "work", action="claim_task", arguments={"task": ids[project]}, **place)
    end_share(ben)
    before = {id: task.expires_at for id, task in on_server(server).items()}
    writes = {name for name, each in SESSION_ACTIONS.items() if not each.reads_only}
    assert writes == {"take_over_task", "renew_session", "end_session"}
    with pytest.raises(UserError, match="You do not share"):
        ask(ben, "work", action="take_over_task", arguments={"task": ids[PROJECT]}, caller=caller)
    for action in ("renew_session", "end_session"):
        ask(ben, "work", action=action, caller=caller)
    after = on_server(server)
    assert after[ids[PROJECT]].expires_at == before[ids[PROJECT]]
    assert after[ids[DOCS_PROJECT]].expires_at < before[ids[DOCS_PROJECT]]


def test_nothing_that_a_machine_sends_changes_the_project(server, ana, ben):
    task = TaskMember(server.machine("cy"), "team").create()
    place = {"path": "a.py", "name": "f", "kind": "function", "at": THEN}
    location = place | {"line": 1, "first_line": 1, "last_line": 1}
    anchor = {"id": "anc_0000000001", "project": PROJECT, "at": THEN, "new": True}
    anchor |= {"sightings": [location], "detached": {}}
    [memory] = ask(ana, "knowledge", anchors=[anchor])["memories"]
    edited = memory | {"versions": [memory["versions"][0] | {"text": "His", "stamp": "ver_1"}]}
    with space(server) as sql:
        task_snapshot = snapshot.transfer_record(sql, work_tables.by_id(sql, task))
    task_snapshot["events"].append(task_snapshot["events"][0] | {"at": THEN})
    before = stored(server)
    for project in (PROJECT, DOCS_PROJECT):  # whichever he says that they are in
        ask(
            ben,
            "knowledge",
            memories=[edited | {"project": project}],
            anchors=[anchor | {"project": project, "detached": {memory["id"]: 5}}],
            removals=[{"id": id, "how": "forgotten"} for id in (memory["id"], anchor["id"])],
            retractions=[{"id": memory["id"], "stamp": memory["stamps"][-1]}],
        )
        reply = ask(ben, "hand_over_tasks", now=THEN, tasks=[task_snapshot | {"project": project}])
        assert reply["refused"][task]["code"] == "not_shared"
    ask(ben, "forget_tasks", ids=[task, f"{task}/1"])
    ask(ben, "redact_tasks", texts=[{"task": task, "digest": "1", "text": "[REDACTED:x]"}])
    ask(ben, "withdraw_tasks", project=PROJECT, receipt="r")
    cursor = ask(ben, "knowledge")
    ask(ben, "withdraw_knowledge", project=PROJECT, after=cursor["after"], mark=cursor["mark"])
    assert stored(server) == before


@one_back_end
def test_a_memory_that_supersedes_one_of_the_project_holds_up_no_other(server, ana, ben):
    ben.sync()
    with ben.memories(ben.machine.clone("docs")) as memories:
        memories.create(f"{DOCS}/plain.md", "Plain")
    ben.write(f"{DOCS}/newer.md", "Newer", links=[Link("supersedes", f"{SHOP}/a.md")])
    sync(ben, ana)
    assert ana.texts() == {"a.md": "Two", f"{DOCS}/plain.md": "Plain"}


def test_a_route_that_checks_nothing_is_refused_too(server, ana, ben, monkeypatch):
    def careless(call):
        with call.store("team") as store:
            Memories(store, Caller()).delete(f"{SHOP}/a.md")
        return {}

    monkeypatch.setitem(team_api.OPERATIONS, "careless", careless)
    before = stored(server)
    with pytest.raises(UserError, match="do not share"):
        ask(ben, "careless")
    store_pool = server.site.app.state.store_pool
    with (
        store_pool.of("team", REMOTE_CLIENT) as store,
        pytest.raises(UserError, match="do not share"),
    ):
        Memories(store, Caller(member="ana")).delete(f"{SHOP}/a.md")
    assert stored(server) == before
