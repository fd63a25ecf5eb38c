"""The answers that are given before the SDK loads are the SDK's own, and it then carries on."""

import io
import json
import os
import socket
import subprocess
import threading
from typing import get_args

import anyio
import psutil
import pytest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from agent_memory.core.home import Home
from agent_memory.markdown_sync.service import Side
from agent_memory.mcp import definitions, handshake, memory, relay, sdk_sessions, sync
from agent_memory.mcp.channel import Channel
from agent_memory.mcp.dispatcher import SessionTools
from agent_memory.mcp.instructions import instructions_for
from agent_memory.mcp.profiles import PROFILES, offered_tools
from agent_memory.mcp.server import build_server, run_server
from agent_memory.recall.service import MAX_HITS
from agent_memory.recall.tools.places import Place
from agent_memory.runtime import shared_process
from agent_memory.runtime.shared_process import Connection, Listener
from tests.support import COMMAND, Conversation, configure, eventually, ingest

CLIENT = {"name": "tests", "version": "1"}
INITIALIZED = {"method": "notifications/initialized"}
SEARCH = {"name": "search", "arguments": {"project": "."}}


def request(method, **params):
    return {"id": method, "method": method, "params": params}


def initialize(version="2025-11-25", **changes):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT}
    return request("initialize", **params | changes)


def stateless(method, version="2026-07-28", **params):
    meta = {"protocolVersion": version, "clientCapabilities": {}, "clientInfo": CLIENT}
    prefixed = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    return request(method, _meta=prefixed, **params)


def line(message):
    return json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n"


def talk(messages, is_quick, profile="coding", runtime=None):
    """Send each message and await its reply. Return the replies, and how many preceded the SDK.

    A quick server has the handshake and the relay. The other is the SDK alone.
    """
    (source, requests), (replies, sink) = os.pipe(), os.pipe()
    early = []

    def serve():
        with open(sink, "wb") as output:
            channel = Channel(source, output)
            write = channel.write
            channel.write = lambda reply: (early.append(reply), write(reply))
            instructions = instructions_for(Home(), runtime, profile, None)
            if is_quick:
                handshake.Handshake(channel, instructions, offered_tools(profile, Home())).run()
            channel.write = write
            tools = SessionTools(Home(), runtime, profile)
            if not (is_quick and relay.relay(channel, tools, instructions, Home().sockets)):
                run_server(build_server(tools, instructions), channel)
        os.close(source)

    threading.Thread(target=serve, daemon=True).start()
    answers = []
    with open(replies, "rb") as incoming:
        with open(requests, "wb", buffering=0) as outgoing:
            for message in messages:
                outgoing.write(line(message))
                if "id" in message:
                    answers.append(json.loads(incoming.readline()))
        assert not incoming.read()  # such as a second reply to the first request
    return answers, len(early)


def opening(version):
    """Return the messages with which a client of this version lists the tools, and calls one."""
    if version in MODERN_PROTOCOL_VERSIONS:
        listing = [stateless(method, version) for method in ("server/discover", "tools/list")]
        return [*listing, stateless("tools/call", version, **SEARCH)]
    listing = [initialize(version), INITIALIZED, request("tools/list")]
    return [*listing, request("tools/call", **SEARCH)]


@pytest.fixture(autouse=True)
def patient_handshake(monkeypatch):
    monkeypatch.setattr(handshake, "QUIET_SECONDS", 60)


@pytest.fixture(autouse=True)
def sdk_sockets(tmp_path_factory, monkeypatch):
    """Have each relay reach the SDK in a thread, which saves a second, and list their sockets."""
    sockets = []

    def connect(*_):
        listening, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        listening.bind(str(tmp_path_factory.mktemp("sdk") / "s"))
        listening.listen()
        client.connect(listening.getsockname())
        arguments = (sdk_sessions.serve, Listener(listening))
        threading.Thread(target=anyio.run, args=arguments, daemon=True).start()
        sockets.append(client)
        return Connection(client)

    monkeypatch.setattr(relay, "connect", connect)
    return sockets


@pytest.fixture
def shop(home, monkeypatch):
    """A project with one session, as the working directory."""
    (folder := home / "shop").mkdir()
    Conversation(home, "s", folder).say("Round the totals.", "Done.")
    ingest()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("version", [*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS])
def test_the_quick_answers_are_the_sdks_own_in_every_version(shop, version):
    for profile, runtime in zip(PROFILES, ["grok", "claude-code"], strict=True):
        expected, _ = talk(opening(version), False, profile, runtime)
        assert talk(opening(version), True, profile, runtime) == (expected, 2)
        first, _, called = (each["result"] for each in expected)
        assert ("Round the totals" in first["instructions"]) == (runtime == "grok")
        assert "Round the totals" in called["content"][0]["text"]


@pytest.mark.parametrize(
    ("messages", "early"),
    [
        ([initialize("2099-01-01"), INITIALIZED, request("tools/list")], 0),
        ([initialize(clientInfo=None), initialize(), request("tools/list")], 0),
        ([initialize(capabilities={"roots": 5})], 0),
        ([request("tools/list"), initialize()], 0),
        ([request("server/discover"), initialize()], 0),
        ([stateless("server/discover", "2099-01-01"), stateless("tools/list")], 0),
        ([{"id": 1, "method": "initialize", "params": []}, initialize()], 0),
        ([initialize(), request("ping"), request("tools/list")], 1),
        ([initialize(), initialize("2024-11-05")], 1),
        ([initialize(), stateless("tools/list")], 1),
        ([initialize(), request("tools/list", cursor=5)], 1),
        ([initialize(), {"id": 0, "method": "tools/list"}, request("resources/list")], 2),
        ([initialize(), {"id": 0, "method": "tools/list", "params": None}], 2),
        ([initialize(), request("tools/list", _meta=None)], 2),
        ([stateless("server/discover"), initialize(), request("tools/list")], 1),
        ([stateless("tools/list"), stateless("tools/list"), stateless("prompts/list")], 2),
    ],
)
def test_an_unusual_request_is_left_to_the_sdk(messages, early):
    assert talk(messages, True) == (talk(messages, False)[0], early)


def test_the_sdk_knows_of_roots_that_were_declared_before_it_loaded(shop, home, monkeypatch):
    monkeypatch.chdir(home)
    declared = initialize(capabilities={"roots": {"listChanged": True}})
    roots = {"id": 1, "result": {"roots": [{"uri": shop.as_uri()}]}}
    (_, asked, called), early = talk(
        [declared, INITIALIZED, request("tools/call", **SEARCH), roots], True
    )
    assert (early, asked["method"], asked["id"]) == (1, "roots/list", roots["id"])
    assert "Round the totals" in called["result"]["content"][0]["text"]


@pytest.mark.parametrize("first", [initialize(), initialize("2099-01-01")])
def test_a_call_whose_sdk_is_lost_is_not_run_again(shop, sdk_sockets, monkeypatch, first):
    calls = []
    run_call = SessionTools.call

    def lose_the_sdk_once(tools, call):
        calls.append(call)
        if len(calls) == 1:
            sdk_sockets[0].shutdown(socket.SHUT_RDWR)
        return run_call(tools, call)

    monkeypatch.setattr(SessionTools, "call", lose_the_sdk_once)
    search = request("tools/call", **SEARCH)
    (_, lost, answered), _ = talk([first, INITIALIZED, search, search], True)
    assert "The call ran" in lost["error"]["message"]
    assert "Round the totals" in answered["result"]["content"][0]["text"]
    assert (len(calls), len(sdk_sockets)) == (2, 2)


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28", "2099-01-01"])
def test_a_server_whose_shared_sdk_is_silent_loads_its_own(shop, monkeypatch, version):
    ours, silent = socket.socketpair()
    monkeypatch.setattr(relay, "connect", lambda *_: Connection(ours))
    monkeypatch.setattr(relay, "PROBE_SECONDS", 0.01)
    with silent:
        assert talk(opening(version), True)[0] == talk(opening(version), False)[0]


@pytest.mark.parametrize("client", ["gone", "pinging", "with null fields"])
def test_a_silent_sdk_is_given_up_and_not_offered_to_later_servers(monkeypatch, client):
    Home().create()
    path = Home().sockets / "silent"
    source, requests = socket.socketpair()
    requests.settimeout(5)  # a server that never gives up stops reading
    monkeypatch.setattr(relay, "connect", lambda *_: shared_process._connect_to(path))
    monkeypatch.setattr(relay, "PROBE_SECONDS", 0.1)
    channel = Channel(source.fileno(), io.BytesIO())
    arguments = (channel, SessionTools(Home(), None, "coding"), "", Home().sockets)
    server = threading.Thread(target=relay.relay, args=arguments, daemon=True)

    def has_given_up():
        if client == "pinging":
            requests.sendall(line(request("ping")))
        return not server.is_alive()

    with source, requests, shared_process.listen(path):
        if client == "gone":
            requests.close()
        elif client == "with null fields":
            requests.sendall(line(request("tools/list", _meta=None)))
        server.start()
        eventually(has_given_up)
        assert not path.exists()


def test_a_slow_call_is_waited_for_and_a_bug_is_reported(shop, sdk_sockets, monkeypatch):
    def fail_slowly(*_):
        threading.Event().wait(0.7)
        raise ValueError("a bug")

    monkeypatch.setattr(relay, "PROBE_SECONDS", 0.3)
    monkeypatch.setattr(SessionTools, "call", fail_slowly)
    replies, _ = talk(opening("2025-11-25"), True)
    assert replies == talk(opening("2025-11-25"), False)[0]
    assert "error" in replies[-1]
    assert len(sdk_sockets) == 1


def test_sessions_share_one_sdk_but_not_their_folders_or_seals(shop, home):
    def start(folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        return subprocess.Popen([COMMAND, "mcp"], cwd=folder, **pipes)

    def sees_the_shop(server):
        server.stdin.write(line(stateless("tools/call", name="search", arguments={})))
        result = json.loads(server.stdout.readline())["result"]
        assert not result["isError"]
        return "Round the totals" in result["content"][0]["text"]

    configure(f"privacy.sealed_projects = ['{shop}']")
    (elsewhere := home / "elsewhere").mkdir()
    with start(elsewhere) as outside:
        with start(shop) as inside:
            assert [sees_the_shop(each) for each in (inside, outside)] == [True, False]
            [sdk] = psutil.Process(inside.pid).children()
        assert not sees_the_shop(outside)
        assert not psutil.Process(outside.pid).children()
        assert [each.is_socket() for each in Home().sockets.iterdir()].count(True) == 1
    eventually(lambda: not sdk.is_running() or sdk.status() == psutil.STATUS_ZOMBIE)
    assert not any(each.is_socket() for each in Home().sockets.iterdir())


def test_the_tools_are_listed_without_the_sdk_the_model_or_a_use_case(shop):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    messages = b"".join(map(line, opening("2026-07-28")[:2]))
    streams = {"input": messages, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([COMMAND, "mcp"], env=environment, check=True, **streams)
    before, listed, _ = done.stdout.decode().partition('"name":"search"')
    loaded = {each.rpartition("|")[2].strip() for each in before.splitlines()}
    assert listed
    assert "agent_memory.mcp.definitions" in loaded
    slow = {"mcp", "anyio", "jsonschema", "numpy", "agent_memory.recall", "agent_memory.archive"}
    assert not loaded & slow


def test_the_listed_choices_are_those_that_the_tools_take():
    search = definitions.SEARCH.parameters
    assert (search["in"]["enum"], search["limit"]["maximum"]) == ([*get_args(Place)], MAX_HITS)
    assert definitions.MEMORY.parameters["command"]["enum"] == list(memory._COMMANDS)
    assert definitions.SYNC.parameters["action"]["enum"] == list(sync._ACTIONS)
    assert definitions.SYNC.parameters["keep"]["enum"] == list(get_args(Side))
