"""Ways to drive the product that tests of every package share."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import zstandard
from anyio.from_thread import start_blocking_portal

from agent_memory.app.ingest import new_pass
from agent_memory.app.stores import open_store
from agent_memory.core.config import Config, load_config
from agent_memory.core.home import Home
from agent_memory.mcp.dispatcher import ToolDispatcher
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.tool import ToolCall
from agent_memory.recall.service import Filters, SearchService, find
from agent_memory.store.privacy import OWNER
from sinks import rows
from sinks.history import ref_of
from sinks.sqlite.history import connection_of
from sources.custom import INBOX
from tests import in_process
from tests.fork_client import Fork
from tests.fork_server import ForkServer

COMMAND = str(Path(sys.executable).with_name("agent-memory"))
FIXTURES = Path(__file__).parent.parent / "fixtures"
START = datetime(2026, 3, 2, 9, tzinfo=UTC)

_FORK_SERVER = ForkServer()
_COMMANDS_THAT_READ_THEIR_PARENT = ("hook", "mcp")


def run(*arguments, stdin="", check=True, fork=None, **options):
    """Run the command in the test's scratch home, and return the finished process.

    The options are those of `subprocess.run`. For speed, most commands run in this process, and
    others in a fork of one that has already imported the product. Pass `fork=True` if a test needs
    a process apart, or `fork=False` for a new interpreter, to test what happens as it starts.
    """
    command = [COMMAND, *map(str, arguments)]
    has_plain_options = options.keys() <= {"cwd", "env"}
    may_fork = fork is not False and has_plain_options and _can_fork(command, options)
    if may_fork and not fork and in_process.can_run(command):
        done = in_process.run(command, stdin=stdin, **options)
    elif may_fork:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with start(*arguments, encoding="utf-8", **pipes, **options) as process:
            output = process.communicate(stdin)
        done = subprocess.CompletedProcess(command, process.returncode, *output)
    else:
        options |= {"input": stdin, "capture_output": True, "encoding": "utf-8"}
        done = subprocess.run(command, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def start(*arguments, **options):
    """Start the command in the background, as a fork where possible, and return its process.

    The options are those that `Fork` shares with `subprocess.Popen`.
    """
    command = [COMMAND, *map(str, arguments)]
    if _can_fork(command, options):
        return Fork(_FORK_SERVER.address(), command, **options)
    return subprocess.Popen(command, **options)


def fork_server_address():
    """Return the address of the fork server, or None on a system where it does not run."""
    return _FORK_SERVER.address() if _FORK_SERVER.can_run(os.environ) else None


def _can_fork(command, options):
    name = command[1] if len(command) > 1 else None
    env = options.get("env", os.environ)
    return name not in _COMMANDS_THAT_READ_THEIR_PARENT and _FORK_SERVER.can_run(env)


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


@contextmanager
def watching(*options):
    """`ingest --watch` in the background, from when it has caught up."""
    before = _times_caught_up()
    with start("ingest", "--watch", *options) as process:
        try:
            eventually(lambda: _times_caught_up() > before)
            yield process
        finally:
            process.terminate()


def _times_caught_up():
    return Home().log.read_text().count("Caught up") if Home().log.exists() else 0


def git(*arguments):
    """In the scratch home."""
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=Path.home(), check=True, capture_output=True)


def configure(text):
    Home().create()
    Home().config.write_text(text)


def ingest(store=None):
    """One pass in this process, with no embedding. Like a restart, it remembers nothing."""
    home = Home(store) if store else Home()
    capture = new_pass(home, load_config(home.config)).capture
    if not in_process.has_event_loop():
        return anyio.run(capture)
    with start_blocking_portal() as portal:
        return portal.call(capture)


@contextmanager
def owner_store(store=None):
    """Open a store as its owner, who sees everything."""
    home = Home(store) if store else Home()
    with closing(open_store(home, load_config(home.config), OWNER)) as opened:
        yield opened


def contents(store=None):
    """Everything that a user can see in the store, by session id."""
    with owner_store(store) as opened, opened.reading() as history:
        return {
            session.name: SearchService(opened).describe(history, session)
            | {"turns": _turns(history, session)}
            for session in history.sessions()
        }


def turns_by_session(history):
    return {session.name: _turns(history, session) for session in history.sessions()}


def _turns(history, session):
    return [
        {
            "ref": ref_of(session, turn),
            "kind": turn.kind,
            "text": text,
            "at": turn.at,
            "abandoned": bool(turn.flags & rows.ABANDONED),
            "inherited": bool(turn.flags & rows.INHERITED),
            "failed": bool(turn.flags & rows.FAILED),
        }
        for turn, text in history.texts(history.outline(session))
    ]


def turns(id):
    with owner_store() as opened, opened.reading() as history:
        return _turns(history, find(history, id)[0])


def search(query, mode="keyword", limit=10, **filters):
    with owner_store() as opened:
        return SearchService(opened).search(query, Filters(**filters), mode, limit).hits


def call_tool(name, /, **arguments):
    """An MCP tool's reply, without a server, as if it had been started in this directory."""
    call = ToolCall(name, arguments)
    with owner_store() as opened:
        return ToolDispatcher(opened, None, CODING).call(call).text


def snippets(query, **options):
    return [hit.snippet for hit in search(query, **options)]


def every_byte(folder=None):
    """All that we write in the store's folder but the model, with blocks unpacked too."""
    home = Home(folder) if folder else Home()
    not_ours = {home.models, home.folder / INBOX}
    files = [p for p in home.folder.rglob("*") if p.is_file() and not_ours.isdisjoint(p.parents)]
    held = [file.read_bytes() for file in files if file != home.config]
    with open_store(home, Config(), OWNER) as store, store.reading() as history:
        blocks = connection_of(history).execute("SELECT data FROM blocks")
        held += [zstandard.decompress(data) for (data,) in blocks]
    return b"\n".join(held)


def tree(folder):
    """Each path's bytes, mode and link, to tell whether anything at all has changed."""
    return {
        path: (
            path.read_bytes() if path.is_file() else None,
            path.stat().st_mode,
            path.is_symlink() and path.readlink(),
        )
        for path in folder.rglob("*")
    }


def eventually(condition, seconds=20):
    """The limit is there to end a hang, not to measure speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Conversation:
    """Writes a Claude Code session, for tests that need some history and do not mind whose."""

    def __init__(self, home, id, cwd="/home/dev/shop", start=START, branch="main"):
        self.id, self.cwd, self.at, self.branch = id, str(cwd), start, branch
        self.name = f"claude-code:{id}"
        self.path = Path(home, ".claude/projects", self.cwd.replace("/", "-"), f"{id}.jsonl")
        self.last = None

    def record(self, kind, content, **more):
        own = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id}/{self.at}"))
        record = {
            "type": kind,
            "uuid": own,
            "parentUuid": self.last,
            "sessionId": self.id,
            "cwd": self.cwd,
            "gitBranch": self.branch,
            "timestamp": self.at.isoformat(),
            "message": {"role": kind, "content": content},
        }
        self.last, self.at = own, self.at + timedelta(seconds=1)
        return self.write(record | more)

    def write(self, record):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        return self

    def say(self, *texts):
        """A prompt, its reply, the next prompt and so on."""
        for number, text in enumerate(texts):
            self.record("assistant" if number % 2 else "user", text)
        return self

    def think(self, text):
        return self.record("assistant", [{"type": "thinking", "thinking": text}])

    def call(self, name, arguments, output, failed=False):
        id = f"call-{self.last}"
        self.record("assistant", [{"type": "tool_use", "id": id, "name": name, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}
        return self.record("user", [result])

    def fork(self, id):
        """As `/branch` does it."""
        fork = Conversation(self.path.parents[3], id, self.cwd, self.at)
        for line in self.path.read_text().splitlines():
            fork.write(json.loads(line) | {"sessionId": id, "forkedFrom": {"sessionId": self.id}})
        fork.last = self.last
        return fork


def app_line(id, text=None, **more):
    """A turn in the format of custom agents."""
    turn = {"id": id, "kind": "user", "text": text}
    return {"v": 1, "agent": "support-bot", "session": "123", **turn, **more}


def record_lines(*lines):
    """Put records in the inbox and capture them."""
    inbox = Home().folder / INBOX
    inbox.mkdir(parents=True, exist_ok=True)
    for number, line in enumerate(lines):
        (inbox / f"{number}.jsonl").write_text(json.dumps(line) + "\n")
    ingest()
