"""The tools are described truthfully, and their replies stay where the model can read them."""

import pytest
from jsonschema import Draft202012Validator

from agent_memory.core.home import Home
from agent_memory.mcp.profiles import CODING, offered_tools
from agent_memory.mcp.server import tool_definition
from agent_memory.mcp.tool import plainly_fits, within_limit
from tests.support import Conversation, call_tool, configure, ingest, run, turns

RULE = "Run the database migrations before starting the API server, or its health check fails."


def test_every_tool_that_can_delete_says_so():
    hints = {tool.name: tool_definition(tool).annotations for tool in CODING}
    assert {name for name, each in hints.items() if each.destructive_hint} == {
        name for name, each in hints.items() if not each.read_only_hint
    }


def test_the_quick_check_of_arguments_passes_only_what_jsonschema_does():
    plain = ["a", "hybrid", "", 0, 1, -1, 10**9, 2.0, 2.5, True, None]
    steps = [{"title": each} for each in plain] + [{"status": "a"}, {"after": [1]}, {"other": 1}]
    values = [*plain, [], {}, *([each] for each in plain + steps)]
    for tool in CODING:
        assert plainly_fits({}, tool.schema) == (not tool.required)
        for name, schema in tool.parameters.items():
            passed = [
                each for each in values + schema.get("enum", []) if plainly_fits(each, schema)
            ]
            assert passed, name
            assert all(map(Draft202012Validator(schema).is_valid, passed)), name


@pytest.mark.parametrize(("program", "is_offered"), [("/bin/sh", True), ("/absent", False)])
def test_the_actions_that_need_codegraph_are_offered_only_with_it(program, is_offered):
    configure(f"code.codegraph = '{program}'")
    [code] = (tool for tool in offered_tools("coding", Home()) if tool.name == "code")
    definition = tool_definition(code).model_dump_json()
    assert ("expand" in definition, "affected" in definition) == (is_offered, is_offered)


@pytest.mark.parametrize(
    ("text", "is_repeat"),
    [
        (RULE, True),
        ("The API server's health check fails unless database migrations were run first.", True),
        ("Database migrations live in db/migrate, and are named by date.", False),
        ("The API server listens on port 8080.", False),
    ],
)
def test_a_new_memory_that_nearly_repeats_one_says_so(text, is_repeat):
    call_tool("memory", command="create", path="/memories/order.md", file_text=RULE)
    reply = call_tool("memory", command="create", path="/memories/new.md", file_text=text)
    assert reply.startswith("Created /memories/new.md")
    assert ("nearly repeats /memories/order.md" in reply) == is_repeat


def test_the_command_says_so_too():
    call_tool("memory", command="create", path="/memories/order.md", file_text=RULE)
    assert "nearly repeats /memories/order.md" in run("memory", "add", RULE).stderr


def test_a_memory_is_no_repeat_of_the_one_that_it_supersedes():
    call_tool("memory", command="create", path="/memories/order.md", file_text=RULE)
    new = {"path": "/memories/new.md", "file_text": RULE, "supersedes": ["/memories/order.md"]}
    assert "repeats" not in call_tool("memory", command="create", **new)


def test_replay_takes_a_ref_by_either_name(home):
    Conversation(home, "one").say("Hello.")
    ingest()
    ref = turns("one")[0]["ref"]
    assert "Hello." in call_tool("replay", ref=ref) == call_tool("replay", id=ref)


def test_no_reply_is_long_enough_for_claude_code_to_move_it_to_a_file(home):
    Conversation(home, "one").say(*(f"Message {number}. " * 700 for number in range(30)))
    ingest()
    page = call_tool("replay", id="one", max_tokens=20_000)
    assert 40_000 < len(page) < 50_000
    assert page.splitlines()[-1].startswith("More: cursor=")
    assert len(call_tool("replay", id="one", handoff=True, max_tokens=10**6)) < 50_000
    assert len(within_limit("😀" * 50_000).encode("utf-16")) // 2 < 50_000
