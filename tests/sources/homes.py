"""Helpers that install the fixtures' homes, write agents' logs and inspect what was stored."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import zstandard

from agent_memory.core.home import Home
from sinks.sqlite import counts
from sources.registry import SOURCES
from tests.support import FIXTURES, contents, ingest

FLAGS = ("abandoned", "failed", "inherited")
JSONL_RUNTIMES = [runtime for runtime in SOURCES if any((FIXTURES / runtime).rglob("*.jsonl"))]


def install(runtime, home):
    """Copy a fixture's home, making real files of those that are kept as text."""
    fixture = FIXTURES / runtime / "home"
    for original in files_in(fixture):
        copy = home / original.relative_to(fixture)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if copy.name.endswith(".zst.txt"):
            copy.with_suffix("").write_bytes(zstandard.compress(original.read_bytes()))
        elif copy.name.endswith(".db.sql"):
            with closing(sqlite3.connect(copy.with_suffix(""))) as db:
                db.executescript(original.read_text("utf-8"))
        else:
            copy.write_bytes(original.read_bytes())
    if name := expected(runtime).get("in_store"):
        Home().create()
        (Home().folder / name).symlink_to(home / expected(runtime)["root"])


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def expected(runtime):
    """Return an agent's `expected.json`."""
    return json.loads((FIXTURES / runtime / "expected.json").read_bytes())


def expected_sessions(runtime):
    """Return the sessions that an agent's fixture should give, by native id."""
    return {session["native_id"]: session for session in expected(runtime)["sessions"]}


def stored_sessions():
    """Return the stored sessions, in the shape of `expected_sessions`."""
    return {
        session["native_id"]: {
            **{key: session[key] for key in ("native_id", "title", "cwd", "project", "branch")},
            "parent": session["parent"] and session["parent"].partition(":")[2],
            "relation": session["relation"],
            "turns": [
                [turn["kind"], turn["text"], *(flag for flag in FLAGS if turn[flag])]
                for turn in session["turns"]
            ],
        }
        for session in contents().values()
    }


def replay(native_id=None):
    """Ingest, and return the texts of a session or of the only one. `~` marks abandoned turns."""
    assert not ingest().failures
    [session] = [each for each in contents().values() if native_id in (None, each["native_id"])]
    return ["~" * turn["abandoned"] + turn["text"] for turn in session["turns"]]


def damage(store=None):
    """Return the counts of damaged records that `status` reports, by reason."""
    total = Counter()
    with closing(sqlite3.connect((Home(store) if store else Home()).history)) as db:
        for _, reason, count in counts.skipped(db):
            total[reason] += count
    return dict(total)


def stored_effects():
    """Return each distinct `[action, target]`, in order."""
    with closing(sqlite3.connect(Home().history)) as db:
        return sorted(map(list, db.execute("SELECT DISTINCT action, target FROM effects")))


def encode(*records):
    """Return a line of JSON for each record. Bytes stay as they are."""
    return b"".join(r if isinstance(r, bytes) else json.dumps(r).encode() + b"\n" for r in records)


class Log:
    """One session's file. Subclasses make each agent's records for a prompt, reply and call."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.second = 0

    def append(self, *records):
        with self.path.open("ab") as file:
            file.write(encode(*records))

    def now(self):
        self.second += 1
        return f"2026-03-02T09:{self.second // 60:02}:{self.second % 60:02}Z"

    def header(self):
        return []

    def move(self, name, depth=0):
        """Rename a folder that says nothing of the session, `depth` above the file's own."""
        folder = self.path.parents[depth]
        self.path = folder.rename(folder.with_name(name)) / self.path.relative_to(folder)


class ClaudeLog(Log):
    """A Claude Code transcript."""

    def __init__(self, home, id="s1"):
        super().__init__(home / f".claude/projects/-shop/{id}.jsonl")
        self.id, self.last = id, None

    def record(self, kind, content, reply_id=None, **more):
        at, parent = self.now(), self.last
        self.last = f"{self.id}-{self.second}"
        message = {"id": reply_id, "content": content}
        place = {"uuid": self.last, "parentUuid": parent, "sessionId": self.id, "timestamp": at}
        return {"type": kind, "message": message, **place, **more}

    def user(self, text, **more):
        return self.record("user", text, **more)

    def assistant(self, text, **more):
        return self.record("assistant", [{"type": "text", "text": text}], **more)

    def call(self, name, arguments=None):
        block = {"type": "tool_use", "id": f"t{self.second}", "name": name, "input": arguments}
        return self.record("assistant", [block])


class CodexLog(Log):
    """A legacy rollout, in which nothing has an id."""

    def __init__(self, home, id="s1"):
        super().__init__(home / f".codex/sessions/2026/03/02/rollout-{id}.jsonl")
        self.id = id

    def record(self, kind, **payload):
        return {"timestamp": self.now(), "type": kind, "payload": payload}

    def header(self, **meta):
        return [self.record("session_meta", id=self.id, cwd="/shop", **meta)]

    def event(self, form, **payload):
        return self.record("event_msg", type=form, **payload)

    def user(self, text):
        return self.event("user_message", message=text)

    def assistant(self, text):
        return self.event("agent_message", message=text)

    def call(self, name, arguments=None):
        call = {"name": name, "call_id": "c1", "arguments": arguments}
        return self.record("response_item", type="function_call", **call)


class GrokLog(Log):
    """A Grok session's `updates.jsonl`."""

    def __init__(self, home, id="s1"):
        super().__init__(home / f".grok/sessions/%2Fshop/{id}/updates.jsonl")
        self.id = id

    def move(self, name):
        super().move(name, depth=1)

    def update(self, form, stream=None, **fields):
        self.second += 1
        at = 1_772_442_000_000 + 1000 * self.second
        meta = {"eventId": f"{self.id}-{self.second}", "agentTimestampMs": at}
        meta["streamStartMs"] = stream
        return {"params": {"update": {"sessionUpdate": form, **fields}, "_meta": meta}}

    def chunk(self, speaker, text, stream=None, **meta):
        content = {"type": "text", "text": text}
        return self.update(f"{speaker}_chunk", stream, content=content, _meta=meta)

    def user(self, text, number=None):
        """A whole prompt, or given a number, a chunk of that one."""
        return self.chunk("user_message", text, promptIndex=number or self.second + 1)

    def assistant(self, text, stream=None):
        """A whole reply, or given a stream, a chunk of that one."""
        return self.chunk("agent_message", text, stream or self.second + 1)

    def call(self, name, arguments=None):
        return self.update("tool_call", toolCallId="c1", title=name, rawInput=arguments)


class CopilotLog(Log):
    """A Copilot CLI session's `events.jsonl`."""

    def __init__(self, home, id="s1"):
        super().__init__(home / f".copilot/session-state/{id}/events.jsonl")
        self.id = id

    def move(self, name):
        """Move the log to the other of its two layouts."""
        old = self.path
        is_flat = old.stem == self.id
        self.path = old.with_suffix("") / "events.jsonl" if is_flat else Path(f"{old.parent}.jsonl")
        if old.exists():
            old.rename(self.path)

    def event(self, kind, agent=None, **data):
        at = self.now()
        event = {"type": kind, "data": data, "id": f"{self.id}-{self.second}", "timestamp": at}
        return event | ({"agentId": agent} if agent else {})

    def header(self):
        return [self.event("session.start", startTime=self.now(), context={"cwd": "/shop"})]

    def user(self, text, agent=None, **more):
        return self.event("user.message", agent, content=text, **more)

    def assistant(self, text, agent=None):
        return self.event("assistant.message", agent, content=text)

    def call(self, name, arguments=None):
        request = {"toolCallId": "c1", "name": name, "arguments": arguments}
        return self.event("assistant.message", content="", toolRequests=[request])


class GeminiLog(Log):
    """A Gemini CLI chat log."""

    def __init__(self, home, id="s1", name="session-1"):
        super().__init__(home / f".gemini/tmp/shop/chats/{name}-{id}.jsonl")
        self.id, self.name = id, name
        self.append(*self.header())  # which alone names the session

    def move(self, name):
        super().move(name, depth=1)

    def header(self):
        return [{"sessionId": self.id, "kind": "main"}]

    def message(self, kind, content, **more):
        at = self.now()
        id = f"{self.name}-{self.id}-{self.second}"
        return {"id": id, "timestamp": at, "type": kind, "content": content, **more}

    def user(self, text, **more):
        return self.message("user", [{"text": text}], **more)

    def assistant(self, text, **more):
        return self.message("gemini", text, thoughts=[], **more)

    def call(self, name, arguments=None, **more):
        return self.assistant("", toolCalls=[{"id": "c1", "name": name, "args": arguments, **more}])


class AntigravityLog(Log):
    """An Antigravity conversation's log of steps."""

    def __init__(self, home, id="s1", name="transcript_full"):
        folder = home / f".gemini/antigravity-cli/brain/{id}/.system_generated/logs"
        super().__init__(folder / f"{name}.jsonl")
        self.index = -1

    def move(self, name):
        """Its path is all that names it, so it has nowhere to go."""

    def step(self, source, form, content=None, index=None, **more):
        self.index = self.index + 1 if index is None else index
        place = {"step_index": self.index, "created_at": self.now()}
        return {"source": source, "type": form, "content": content, **place, **more}

    def user(self, text, **more):
        content = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>"
        return self.step("USER_EXPLICIT", "USER_INPUT", content, **more)

    def assistant(self, text=None, **more):
        return self.step("MODEL", "PLANNER_RESPONSE", text, **more)

    def call(self, name, arguments=None):
        return self.assistant(tool_calls=[{"name": name, "args": arguments}])


class CursorLog(Log):
    """A Cursor transcript."""

    def __init__(self, home, slug="shop", path="s1/s1.jsonl"):
        super().__init__(home / ".cursor/projects" / slug / "agent-transcripts" / path)

    def move(self, name):
        super().move(name, depth=2)

    def record(self, role, *blocks):
        content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return {"role": role, "message": {"content": content}}

    def user(self, text, stamp=""):
        stamp = stamp and f"<timestamp>{stamp}</timestamp>\n"
        return self.record("user", f"{stamp}<user_query>\n{text}\n</user_query>")

    def assistant(self, *blocks):
        return self.record("assistant", *blocks)

    def call(self, name, arguments=None):
        return self.assistant({"type": "tool_use", "name": name, "input": arguments})


LOGS = {
    "claude-code": ClaudeLog,
    "codex": CodexLog,
    "copilot-cli": CopilotLog,
    "gemini-cli": GeminiLog,
    "grok": GrokLog,
    "cursor": CursorLog,
    "antigravity-cli": AntigravityLog,
}
