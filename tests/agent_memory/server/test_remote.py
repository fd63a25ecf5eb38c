"""Tests of the tools of remote MCP, and of the OAuth scopes that each needs."""

import json
import re

from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.work.actions import ACTIONS
from pipeline.refs import QUOTATION_NOTICE
from tests.agent_memory.server.assistant import Assistant
from tests.support import Conversation, configure, ingest, owner_store

MEMORY_PATH = "/memories/queue.md"


def remember(path, text, caller=None, pinned=False):
    """Write a memory straight to the store, and return it."""
    with owner_store() as store:
        memories = Memories(store, caller or Caller())
        memory = memories.create(path, text, expected=None)
        return memories.pin(path) if pinned else memory


def results_text(assistant, query):
    """Return a search's results as JSON text."""
    return json.dumps(assistant.call("search", query=query)["results"])


def test_search_and_fetch_have_the_shapes_that_research_modes_require(site, assistant, home):
    talk = Conversation(home, "talk").say("Where do jobs go?", "Into a Postgres queue.", "Thanks")
    ingest()
    tools = assistant.connect().tools()
    for name, argument in {"search": "query", "fetch": "id"}.items():
        schema = tools[name]["inputSchema"]
        assert list(schema["properties"]) == schema["required"] == [argument]
        assert tools[name]["annotations"]["readOnlyHint"]
        assert tools[name]["outputSchema"]
    reply = assistant.send("tools/call", name="search", arguments={"query": "postgres"}).json()
    [content] = reply["result"]["content"]
    structured = reply["result"]["structuredContent"]
    assert json.loads(content["text"]) == structured
    [result] = structured["results"]
    assert result["title"] == "Where do jobs go? (claude-code, shop, 2026-03-02)"
    source = assistant.call("fetch", id=result["id"])
    assert source["url"] == result["url"] == f"{site.url}/turns/{result['id']}"
    assert source["metadata"]["session"] == talk.name
    assert source["text"].startswith(QUOTATION_NOTICE)
    assert re.search("> Where do jobs go.*> Into a Postgres.*> Thanks", source["text"], re.DOTALL)
    [recent] = assistant.call("search", query="")["results"]
    assert assistant.call("fetch", id=recent["id"])["url"] == f"{site.url}/sessions/{talk.name}"


def test_a_query_can_ask_for_commands_if_history_may_be_read(assistant, home):
    Conversation(home, "talk").say("Build it").call("Bash", {"command": "make zeppelin"}, "Built")
    ingest()
    assert "in:tools" in assistant.connect().call("search", query="make zeppelin")["advice"]
    assert "$ make zeppelin" in results_text(assistant, "in:tools zeppelin")
    assert assistant.connect("memory:read").challenge("search", query="in:tools zeppelin")
    for query in ("in:all zeppelin", "zeppelin"):
        assert assistant.call("search", query=query).keys() == {"notice", "results"}
        assert results_text(assistant, query) == "[]"


def test_a_client_lists_and_calls_only_what_it_was_granted(assistant):
    calls = {
        "search": {"query": "a"},
        "fetch": {"id": "a"},
        "replay": {"id": "a"},
        "save_conversation": {"messages": [{"role": "user", "text": "a"}]},
        "memory": {"command": "view"},
        "work": {"action": "list_tasks"},
    }
    given = {
        "history:read": {"search", "fetch", "replay"},
        "history:write": {"save_conversation"},
        "memory:read": {"search", "fetch", "memory"},
        "memory:write": {"memory"},
        "work:read": {"work"},
        "work:write": {"work"},
    }
    for scope, tools in given.items():
        assert set(assistant.connect(scope).tools()) == tools
        for tool in calls.keys() - tools:
            assert assistant.challenge(tool, **calls[tool])
    assert "No such tool" in assistant.connect().refusal("sync", action="status")


def test_history_and_memory_are_each_read_only_under_their_own_scope(assistant, home):
    talk = Conversation(home, "talk").say("The queue is slow, said the session")
    ingest()
    memory = remember(MEMORY_PATH, "The queue is Postgres, says the memory")
    assistant.connect("history:read")
    assert re.findall("the (session|memory)", results_text(assistant, "queue")) == ["session"] * 2
    for id in (memory.id, MEMORY_PATH):
        assert assistant.challenge("fetch", id=id) == "memory:read"
        assert assistant.challenge("replay", id=id) == "memory:read"
    assistant.connect("memory:read")
    assert re.findall("the (session|memory)", results_text(assistant, "queue")) == ["memory"]
    assert assistant.call("fetch", id=memory.id)["url"].endswith(f"/memory/{memory.id}")
    for id in (talk.name, "nothing"):  # the usual answer to the second lists sessions
        assert assistant.challenge("fetch", id=id) == "history:read"
    assert assistant.challenge("search", query="") == "history:read"


def test_reading_memory_allows_no_change_and_writing_it_no_reading(assistant):
    remember(MEMORY_PATH, "Postgres")
    tool = assistant.connect("memory:read").tools()["memory"]
    assert tool["inputSchema"]["properties"]["command"]["enum"] == ["view"]
    assert tool["annotations"]["readOnlyHint"]
    for command in ("create", "str_replace", "insert", "delete", "rename", "link"):
        assert assistant.challenge("memory", command=command, path=MEMORY_PATH) == "memory:write"
    assistant.connect("memory:write")
    assistant.call("memory", command="create", path="/memories/new.md", file_text="New")
    for command in ("view", "str_replace"):  # whether a guess matches would tell what is there
        assert (
            assistant.challenge("memory", command=command, path=MEMORY_PATH, old_str="P")
            == "memory:read"
        )


def test_work_is_read_and_changed_under_its_own_scopes(site, assistant, home):
    Conversation(home, "talk").say("Hello")
    Conversation(home, "other", "/home/dev/walrus").say("Hello")
    ingest()
    new = {"action": "create_task", "title": "Add refunds", "project": "shop"}
    task = re.search(r"task_\w+", assistant.connect("work:write").call("work", **new))[0]
    assistant.call("work", **new | {"project": "walrus"})
    assert "walrus" not in assistant.refusal("work", action="create_task", title="Anywhere")
    assert assistant.challenge("work", action="claim_task", task=task) == "work:read"
    assert "Add refunds" in assistant.connect("work:read").call("work", action="list_tasks")
    for action in ACTIONS.keys() - {"list_tasks", "show_task", "resume_work"}:
        assert assistant.challenge("work", action=action, task=task) == "work:write"
    for mistake in ("list", None, []):
        assert "list_tasks" in assistant.refusal("work", action=mistake)
    assistant.connect().call("work", action="claim_task", task=task)
    same_name = Assistant(site).connect()
    assert "lease_conflict" in same_name.refusal("work", action="claim_task", task=task)
    assert "forbidden" in same_name.refusal("work", action="release_task", task=task, force=True)
    assistant.call("work", action="start_iteration")  # it is known to hold the task


def test_a_brief_has_lessons_only_under_memorys_scope(assistant, home):
    Conversation(home, "talk").say("Hello")
    ingest()
    lesson = {"path": "/memories/projects/shop/a.md", "file_text": "Refunds need a walrus"}
    assistant.connect().call("memory", command="create", type="lesson", **lesson)
    assistant.call("work", action="create_task", title="Add refunds", project="shop")
    assert "walrus" in assistant.call("work", action="resume_work")
    assert "walrus" not in assistant.connect("work:read").call("work", action="resume_work")


def test_a_projects_name_leads_to_the_folder_that_its_agents_read(assistant, home):
    Conversation(home, "talk", "/home/dev/shop").say("Hello")
    ingest()
    path = "/memories/projects/shop/queue.md"
    assistant.connect().call("memory", command="create", path=path, file_text="Postgres")
    assert "Postgres" in assistant.call("memory", command="view", path=path)
    with owner_store() as store:
        assert [each.project for each in Memories(store, Caller()).under()] == ["/home/dev/shop"]
    assert "No argument" in assistant.refusal("memory", command="link", path=path, anchors=["a.py"])


def test_a_client_replaces_only_a_version_that_it_has_read(assistant):
    remember(MEMORY_PATH, "Postgres")
    replace = {"command": "create", "path": MEMORY_PATH, "file_text": "Redis"}
    assert "has not seen" in assistant.connect().refusal("memory", **replace)
    assistant.call("memory", command="view", path=MEMORY_PATH)
    remember(MEMORY_PATH, "Postgres 17")
    assert "has not seen" in assistant.refusal("memory", **replace)
    assistant.call("fetch", id=MEMORY_PATH)
    assert "Replaced" in assistant.call("memory", **replace)


def test_no_name_makes_a_client_the_person_or_a_local_agent(site):
    remember(MEMORY_PATH, "Postgres", pinned=True)
    for name, agent in {"": "web-unnamed-client", "Claude Code": "web-claude-code"}.items():
        assistant = Assistant(site, name).connect()
        path = f"/memories/{agent}.md"
        assert "is pinned" in assistant.refusal("memory", command="delete", path=MEMORY_PATH)
        assistant.call("memory", command="create", path=path, file_text="Mine")
        with owner_store() as store:
            assert Memories(store, Caller()).find(path).agent == agent


def test_a_project_that_is_sealed_while_the_server_runs_ceases_to_exist(
    assistant, home, monkeypatch
):
    folder = home / "walrus"
    folder.mkdir()
    monkeypatch.chdir(folder)  # where the server runs opens no seal
    talk = Conversation(home, "talk", folder).say("The queue feeds a walrus")
    ingest()
    inside = Caller(directory=str(folder), project=str(folder))
    memory = remember("/memories/projects/walrus/queue.md", "The walrus queue", inside)
    ids = [each["id"] for each in assistant.connect().call("search", query="queue")["results"]]
    assert len(ids) == 2
    assistant.call("work", action="create_task", title="Feed the walrus", project="walrus")
    configure('[privacy]\nsealed_projects = ["walrus"]')
    assert results_text(assistant, "queue") == results_text(assistant, "") == "[]"
    assert "walrus" not in assistant.call("memory", command="view")
    assert "walrus" not in assistant.call("work", action="list_tasks")
    assistant.refusal("work", action="list_tasks", project="walrus")
    assert "does not exist" in assistant.refusal("memory", command="view", path=memory.id)
    for id in [*ids, talk.name]:
        assert "walrus" not in assistant.refusal("fetch", id=id)
        assert "walrus" not in assistant.refusal("replay", id=id)
