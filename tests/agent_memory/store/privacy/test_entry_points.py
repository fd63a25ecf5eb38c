"""Walks every command, MCP tool, hook and route, with a sealed and an excluded project.

An entry point that is not in these tables fails the test, until someone decides what it may show.
"""

import json
import os
import re
import shlex
import shutil
from types import SimpleNamespace

import click
import pytest
from starlette.routing import Mount

from agent_memory.accounts.members import Members
from agent_memory.cli.main import app
from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from agent_memory.mcp.profiles import CODING
from agent_memory.server.team_api import OPERATIONS
from agent_memory.team.protocol import API_ROOT, API_VERSION
from agent_memory.work.actions import ACTIONS
from tests.agent_memory.server.assistant import Assistant
from tests.support import (
    Conversation,
    call_tool,
    configure,
    contents,
    every_byte,
    git,
    ingest,
    run,
    run_json,
)
from tests.web_server import serving

SEALED, EXCLUDED = "narwhal", "quokka"  # words that only those projects hold
CONFIG = """
[capture]
exclude_projects = ["diary"]
[privacy]
sealed_projects = ["example.com/client"]
[embedding]
enabled = false
"""
NOTE = "/memories/projects/example.com_client_core/prices.md"
ISSUE = "https://github.com/public/lib/issues/7"
FAILURE = "error: the ledger has no opening balance"

# The arguments with which an agent's shell tries each command.
COMMANDS = {
    "backup": ["{out}"],
    "blame": ["{file}", "prices.py --json", "{file}:1-2", "{file} --rev HEAD", "--commit HEAD"],
    "code affected": ["{task}"],
    "code anchor": ["{file}", "shop.py --attach {note}"],
    "code expand": ["{anchor}"],
    "code recall": ["{anchor}", "prices.py"],
    "config": ["", "--json"],
    "config check": [""],
    "config edit": [""],
    "config show": [""],
    "doctor": ["claude-code --json"],
    "export": [""],
    "forget": [
        *(f"{each} --dry-run" for each in ("{session}", "{ref}", "{note}", "{memory}", "{task}")),
        *(f"{each} --yes" for each in ("{session}", "{ref}", "{note}", "{memory}", "{task}")),
        *("{anchor} --yes", "--project core --yes", "--since 2000-01 --yes", "no-such-id"),
    ],
    "handoff": ["{session}", "{ref}", "last"],
    "import": ["-"],
    "ingest": [""],
    "ingest deferred": [""],
    "memory add": ["x", "x --name {note}"],
    "memory delete": ["{note}", "{memory}", "/memories/projects/example.com_client_core"],
    "memory edit": ["{note} --from -", "{memory} --type risk"],
    "memory export": ["{out}/memories"],
    "memory history": ["{note}", "{memory}"],
    "memory list": ["", "--project core", "--json"],
    "memory pin": ["{note}"],
    "memory rename": ["{note} /memories/moved.md"],
    "memory resolve": ["{note}"],
    "memory restore": ["{note} 1"],
    "memory show": ["{note}", "{memory}"],
    "memory unpin": ["{note}"],
    "projects": ["", "--json"],
    "prune": ["--older-than 1d --yes"],
    "recap": ["", "2026-03 --all", "2026-03 --json", "2026-03 --project core --format markdown"],
    "record": [""],
    "redact": ["--rescan"],
    "reindex": ["--no-embed"],
    "repair": [""],
    "replay": ["{session} --tools", "{ref}", "{child}", "{memory}", "claude-code", "no-such-id"],
    "restore": [
        *("{session} --to codex", "{ref} --to codex --cwd {shop}", "{child} --to codex"),
        "claude-code:shop --to codex --cwd {core}",
    ],
    "resume": ["{session}"],
    "search": [
        *("pricing", "pricing --json", "pricing --project core", "a --session {session}"),
        *("prices.py --in all", "ledger --in tools --json", "ledger --scan"),
    ],
    "serve": ["--port 0"],
    "serve link": [""],
    "sessions": ["--all", "--all --json", "--project core"],
    "settle": ["{core}"],
    "status": ["", "--json"],
    "sync": [""],
    "sync resolve": ["{memory} --keep file"],
    "sync retirement": [""],
    "sync status": [""],
    "team open": ["--no-browser"],
    "team share": ["{core} --private --yes"],
    "team status": [""],
    "uninstall": ["--delete-data --yes"],
    "welcome": [""],
    "work": [""],
    **{
        f"work {name}": [
            " ".join([*(f"--{each} x" for each in action.required if each != "task"), target])
            for argument, target in (("task", "{task}"), ("project", "--project core"))
            if argument in action.arguments
        ]
        for name, action in ACTIONS.items()
    },
}
# These read neither history nor knowledge for their caller. `mcp` and `hook` are walked below.
OTHER_COMMANDS = {
    *("completion", "hook", "mcp", "setup", "update"),
    *("serve clients", "serve revoke", "serve sign-out"),
    *("service install", "service logs", "service status", "service uninstall"),
    *("team join", "team leave", "team move", "team sync", "team unshare"),
    *("team key create", "team key list", "team key revoke"),
}

TOOLS = {
    "search": [
        {},
        {"query": "pricing"},
        {"query": "ledger", "in": "tools", "scan": True},
        {"project": "core"},
        {"file": "prices.py"},
        {"file": "{file}:1"},
        {"commit": "HEAD"},
        {"recap": "2026-03"},
        {"query": "2026-03-02"},
    ],
    "replay": [
        {"id": "{session}", "tools": True},
        {"id": "{ref}", "handoff": True},
        {"id": "{child}"},
        {"id": "last"},
    ],
    "memory": [
        {"command": "view"},
        {"command": "view", "path": "{note}"},
        {"command": "view", "path": "{memory}"},
        {"command": "create", "path": "{note}", "file_text": "x"},
        {"command": "str_replace", "path": "{note}", "old_str": "pricing"},
        {"command": "insert", "path": "{note}", "insert_line": 0, "insert_text": "x"},
        {"command": "link", "path": "{note}", "type": "note"},
        {"command": "rename", "old_path": "{note}", "new_path": "/memories/moved.md"},
        {"command": "delete", "path": "{note}"},
    ],
    "work": [
        {"action": name, **dict.fromkeys(action.required, "x"), argument: target}
        for name, action in ACTIONS.items()
        for argument, target in (("task", "{task}"), ("project", "core"))
        if argument in action.arguments
    ],
    "code": [
        {"action": action, "ref": ref}
        for action in ("anchor", "recall", "expand", "affected")
        for ref in ("{anchor}", "{file}", "{task}")
    ],
    "sync": [{"action": "status"}, {"action": "resolve", "entry": "{memory}", "keep": "file"}],
}
REMOTE_TOOLS = {
    "search": [{"query": "pricing"}, {"query": ""}, {"query": "in:tools ledger"}],
    "fetch": [{"id": "{ref}"}, {"id": "{session}"}, {"id": "{memory}"}],
    "save_conversation": [{"messages": [{"role": "user", "text": "x"}], "id": "{session}"}],
    **{name: TOOLS[name] for name in ("replay", "memory", "work")},
}

# What fills each route's placeholder. Only the person's own browser may see what is sealed.
ROUTES = {
    **dict.fromkeys(["/", "/search", "/memory", "/work", "/health", "/clients", "/static"]),
    **dict.fromkeys(["/sessions/{id:path}", "/forget/{id:path}", "/changes/{id:path}"], "session"),
    **dict.fromkeys(["/turns/{ref}", "/turns/{ref}/fold", "/turns/{ref}/text"], "ref"),
    **dict.fromkeys(["/memory/{id}", "/memory/{id}/history", "/memory/{id}/edit"], "memory"),
    **dict.fromkeys(["/memory/{id}/change", "/consent/{id}", "/clients/{id}/revoke"], "memory"),
    "/memory/new": None,
    "/work/{id}": "task",
    **dict.fromkeys(["/file", "/recap", "/removals"]),
    **dict.fromkeys(["/sign-in", "/sign-out", "/mcp", "/mcp/"]),
    **dict.fromkeys(["/register", "/authorize", "/token", "/revoke"]),
    "/.well-known/oauth-authorization-server": None,
    **dict.fromkeys(f"/.well-known/oauth-protected-resource{end}" for end in ("", "/mcp", "/mcp/")),
    API_ROOT + "/{version}/{operation}": "session",
}


@pytest.fixture
def world(home, clone, tmp_path, monkeypatch):
    """Three projects, in the last of which the test is. Returns the ids of the sealed things."""
    configure(CONFIG)
    core, diary = clone("core", "git@example.com:client/core.git"), clone("diary")
    shop = clone("shop", "git@example.com:acme/shop.git")
    (shop / "shop.py").write_text("def sell():\n    return 1\n")
    (file := core / "prices.py").write_text("def price():\n    return 1\n")
    git("-C", core, "add", ".")
    git("-C", core, "commit", "-m", "start")
    for folder, word in ((core, SEALED), (diary, EXCLUDED), (shop, "wombat")):
        talk = Conversation(home, folder.name, folder).say(f"{word} pricing", f"{word} reply")
        talk.call("Edit", {"file_path": str(folder / "prices.py"), "new_string": word}, word)
        talk.call("Write", {"file_path": "prices.py", "content": file.read_text()}, word)
        if folder != shop:
            talk.call("WebFetch", {"url": ISSUE}, f"{word} issue")
            talk.call("Bash", {"command": "make"}, FAILURE, failed=True)
            talk.call("Bash", {"command": f"./restore-ledger {word}"}, "")
            talk.call("Bash", {"command": "make"}, "")
            fork = talk.fork(f"fork-of-{folder.name}")  # which went on in the shop
            fork.path.write_text(fork.path.read_text().replace(f'"{folder}"', f'"{shop}"'))
    ingest()
    text = f"{SEALED} pricing"
    [memory] = run_json(
        "memory", "edit", NOTE, "--from", "-", "--type", "risk", stdin=text, cwd=core
    )["memories"]
    task = run_json("work", "create_task", "--title", text, cwd=core)["task"]["id"]
    anchored = run("code", "anchor", "price", "--attach", NOTE, "--attach", task, cwd=core).stdout
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(shop)
    return SimpleNamespace(
        session="claude-code:core",
        child="claude-code:fork-of-core",
        ref=contents()["claude-code:core"]["turns"][0]["ref"],
        note=NOTE,
        memory=memory["id"],
        task=task,
        anchor=re.search(r"anc_\w+", anchored)[0],
        core=core,
        shop=shop,
        file=file,
        out=out,
    )


@pytest.fixture(autouse=True)
def nothing_private_changes(world):
    def sealed_records():
        lines = run("export", env=without_agent()).stdout.splitlines()
        return [line for line in lines if SEALED in line]

    before = sealed_records()
    yield
    assert sealed_records() == before != []
    assert EXCLUDED.encode() not in every_byte()


def without_agent():
    return {name: value for name, value in os.environ.items() if not name.startswith("CLAUDE")}


def assert_clean(text, what):
    assert SEALED not in text, what
    assert EXCLUDED not in text, what


def filled(arguments, world):
    return {k: v.format(**vars(world)) if isinstance(v, str) else v for k, v in arguments.items()}


def commands_of(group, path=()):
    if path and getattr(group, "invoke_without_command", True):
        yield " ".join(path)
    context = click.Context(group)
    for name in group.list_commands(context) if isinstance(group, click.Group) else ():
        yield from commands_of(group.get_command(context, name), (*path, name))


@pytest.mark.parametrize("place", ["shop", "core"])
def test_no_command_shows_an_agent_of_another_project_anything(world, place):
    """In `core`, it has changed directory after its session began in the shop."""
    assert set(commands_of(app)) == COMMANDS.keys() | OTHER_COMMANDS
    agent = os.environ | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "shop"}
    for command, tries in COMMANDS.items():
        for arguments in tries:
            words = [*command.split(), *shlex.split(arguments.format(**vars(world)))]
            done = run(*words, check=False, env=agent, cwd=getattr(world, place), stdin="x")
            assert done.returncode != 2, (words, done.stderr)
            assert_clean(done.stdout + done.stderr, words)
    written = (file for file in world.out.rglob("*") if file.is_file())
    assert_clean("".join(file.read_text("latin-1") for file in written), "files")
    assert "wombat" in run("search", "pricing", "--session", "shop", env=agent).stdout


def test_the_person_and_the_projects_own_agent_see_it(world):
    agent = os.environ | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "core"}
    for words in (
        ["replay", world.ref],
        ["memory", "show", NOTE],
        ["work", "show_task", world.task],
    ):
        assert SEALED in run(*words).stdout
        assert SEALED in run(*words, env=agent, cwd=world.core).stdout


def test_no_tool_shows_an_agent_of_another_project_anything(world):
    assert {tool.name for tool in CODING} == TOOLS.keys()
    for tool, calls in TOOLS.items():
        for arguments in calls:
            assert_clean(call_tool(tool, **filled(arguments, world)), (tool, arguments))
    assert "wombat" in call_tool("search", query="pricing")


def test_an_agent_in_a_sealed_project_writes_nothing_outside_it(world, monkeypatch):
    call_tool("memory", command="create", path=(general := "/memories/general.md"), file_text="a")
    task = run_json("work", "create_task", "--title", "The shop's")["task"]["id"]
    monkeypatch.chdir(world.core)
    shops = "/memories/projects/example.com_acme_shop/new.md"
    replies = [
        call_tool("memory", command="create", path="/memories/new.md", file_text=SEALED),
        call_tool("memory", command="create", path=shops, file_text=SEALED),
        call_tool("memory", command="str_replace", path=general, old_str="a", new_str=SEALED),
        call_tool("memory", command="rename", old_path=NOTE, new_path="/memories/moved.md"),
        call_tool("work", action="create_task", title=SEALED, project="shop"),
        call_tool("work", action="update_plan", task=task, goal=SEALED),
    ]
    assert all("This project is sealed" in reply for reply in replies), replies
    own = NOTE.replace("prices", "own")
    assert "Created" in call_tool("memory", command="create", path=own, file_text="Fine here")


def test_no_hook_shows_an_agent_of_another_project_anything(world, no_pass):
    fetch = {"tool_name": "WebFetch", "tool_input": {"url": ISSUE}}
    edit = {"tool_name": "Edit", "tool_input": {"file_path": str(world.file)}}
    fail = {"tool_name": "Bash", "tool_input": {"command": "make"}, "error": FAILURE}

    def replies(runtime, directory):
        for event in AGENTS[runtime].events:
            for call in (fetch, edit, fail) if "tool" in event.lower() else ({},):
                payload = {"session_id": f"in-{directory.name}", "cwd": str(directory), **call}
                yield run("hook", runtime, event, stdin=json.dumps(payload)).stdout

    for runtime in AGENTS:
        said = "".join(replies(runtime, world.shop))
        assert_clean(said, runtime)
        assert "earlier session fetched" not in said
    own = "".join(replies("claude-code", world.core))
    assert own.count(SEALED) > 1
    assert "earlier session fetched" in own
    assert "restore-ledger" in own


def test_no_route_shows_a_stranger_a_member_or_a_web_assistant_anything(world):
    with serving() as site:
        assert {route.path for route in site.app.routes} == ROUTES.keys()
        for route in (each for each in site.app.routes if not isinstance(each, Mount)):
            path = re.sub("{.*?}", getattr(world, ROUTES[route.path] or "ref"), route.path)
            for method in route.methods or ("GET", "POST"):
                assert_clean(site.stranger.request(method, f"{path}?q=pricing").text, path)
            assert EXCLUDED not in site.get(path, q="pricing").text
        assert SEALED in site.get(f"/sessions/{world.session}").text

        key = {"Authorization": f"Bearer {Members(site.db).create_key('member')[1]}"}
        request = {"query": "pricing", "id": world.session, "scope": "team", "limit": 10}
        request |= {"projects": ["example.com/client/core"], "refs": [world.ref]}
        for operation in OPERATIONS:
            url = f"{API_ROOT}/v{API_VERSION}/{operation}"
            reply = site.stranger.post(url, json=request, headers=key)
            assert reply.status_code != 401
            assert_clean(reply.text, operation)

        assistant = Assistant(site).connect()
        assert assistant.tools().keys() == REMOTE_TOOLS.keys()
        for tool, calls in REMOTE_TOOLS.items():
            for arguments in calls:
                reply = assistant.send("tools/call", name=tool, arguments=filled(arguments, world))
                assert_clean(reply.text, (tool, arguments))
        assert "wombat" in json.dumps(assistant.call("search", query="pricing"))


def test_a_seal_holds_after_its_clone_is_deleted(world):
    configure(CONFIG.replace("example.com/client", "~/core"))
    assert_clean(call_tool("search", query="pricing"), "before")
    shutil.rmtree(world.core)
    assert_clean(
        call_tool("search", query="pricing") + call_tool("memory", command="view"), "after"
    )
    assert Home().places.stat().st_mode & 0o077 == 0
