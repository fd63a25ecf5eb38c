"""Test helpers for work: a store with a movable clock, its callers, and agents' sessions."""

import os
import time

import pytest

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.hooks.event import Event
from agent_memory.mcp.dispatcher import ToolDispatcher
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.tool import ToolCall
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER
from agent_memory.work.service import Work

SHOP = "example.com/acme/shop"
LEASE_SECONDS = 300


class TaskStore:
    """A store whose clock moves only when a test moves it."""

    def __init__(self, home=None):
        self.now = 1_772_442_000_000
        home = home or Home()
        self.store = open_store(home, load_config(home.config), OWNER, lambda: self.now)

    def wait(self, seconds=1):
        """Move the clock forward."""
        self.now += 1000 * seconds

    def worker(self, session=None, identity="ana", project=SHOP):
        """Return a caller of this store. With no session, it is a person at a terminal."""
        agent = session and session.partition(":")[0]
        return Worker(self, Caller(agent, session, project=project, identity=identity))

    def dump(self):
        """Return every row of the tables of tasks, as SQL."""
        with self.store.knowledge.connected() as db:
            return [line for line in db.iterdump() if line.startswith('INSERT INTO "task')]


class Worker:
    """One caller. Calling it carries out an action, a millisecond after the last."""

    def __init__(self, task_store, caller):
        self.task_store = task_store
        self.caller = caller

    def __call__(self, action, task=None, **arguments):
        self.task_store.now += 1
        return Work(self.task_store.store, self.caller).do(action, arguments | {"task": task})

    def create(self, title="Store cents", **arguments):
        """Create a task, and return its id."""
        return self("create_task", title=title, **arguments)["task"]["id"]

    def begin(self, title="Store cents", **arguments):
        """Create and claim a task, and return its id."""
        id = self.create(title, **arguments)
        self("claim_task", id)
        return id

    def attempt(self, outcome, summary="Tried", step=None, **report):
        """Start an iteration and checkpoint it."""
        self("start_iteration", step=step)
        return self("checkpoint_iteration", outcome=outcome, summary=summary, **report)

    def refused(self, action, task=None, **arguments):
        """Return the error with which an action is refused, and check that nothing changed."""
        before = self.task_store.dump()
        with pytest.raises(UserError) as refusal:
            self(action, task, **arguments)
        assert self.task_store.dump() == before
        return refusal.value


class AgentSession:
    """An agent's session, with its hooks and an MCP server that knows it only by hooks' stamps."""

    def __init__(self, id, runtime, store):
        self.id = id
        self.runtime = runtime
        self.name = f"{runtime}:{id}"
        self.dispatcher = ToolDispatcher(store, runtime, CODING)

    def hook(self, name, **payload):
        """Run a hook, and return its reply."""
        event = Event(self.runtime, name, {"session_id": self.id, "cwd": os.getcwd()} | payload)
        reply = event.reply(str(Home().folder), is_probe=False)
        event.follow(str(Home().folder))
        return reply

    def start(self, source="startup"):
        """Run the start hook, and return the start note."""
        reply = self.hook("SessionStart", source=source)
        return reply and reply["hookSpecificOutput"]["additionalContext"]

    def use(self, tool, **arguments):
        """Call one of our tools after its PreToolUse hook, and return the text."""
        assert not self.hook(
            "PreToolUse", tool_name=f"mcp__agent-memory__{tool}", tool_input=arguments
        )
        return self.dispatcher.call(ToolCall(tool, arguments)).text

    def work(self, action, **arguments):
        return self.use("work", action=action, **arguments)

    def edit(self, *names):
        """Tell the hooks that these files are edited."""
        time.sleep(0.002)  # times are kept to the millisecond
        for name in names:
            self.hook("PreToolUse", tool_name="Edit", tool_input={"file_path": name})

    def stop(self, **payload):
        """Run the stop hook, and return its reminder, if any."""
        return (self.hook("Stop", **payload) or {}).get("reason", "")
