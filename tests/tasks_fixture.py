"""Callers of work, on a clock that a test moves, and agents' sessions with their hooks."""

import os
import time

import pytest
from mcp.types import CallToolRequestParams

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.hooks.event import Event
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.server import ToolDispatcher
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER
from agent_memory.work.service import Work

SHOP = "example.com/acme/shop"
LEASE_SECONDS = 300


class Office:
    """One store, and those who work in it."""

    def __init__(self, home=None):
        self.now = 1_772_442_000_000
        home = home or Home()
        self.shelf = open_store(home, load_config(home.config), OWNER, lambda: self.now)

    def wait(self, seconds=1):
        self.now += 1000 * seconds

    def worker(self, session=None, identity="ana", project=SHOP):
        """With no session, a person at a terminal."""
        agent = session and session.partition(":")[0]
        return Worker(self, Caller(agent, session, None, project, identity))

    def dump(self):
        with self.shelf.knowledge.connected() as db:
            return [line for line in db.iterdump() if line.startswith('INSERT INTO "task')]


class Worker:
    def __init__(self, office, caller):
        self.office, self.caller = office, caller

    def __call__(self, action, task=None, **arguments):
        self.office.now += 1
        return Work(self.office.shelf, self.caller).do(action, arguments | {"task": task})

    def create(self, title="Store cents", **arguments):
        return self("create_task", title=title, **arguments)["task"]["id"]

    def begin(self, title="Store cents", **arguments):
        self("claim_task", id := self.create(title, **arguments))
        return id

    def attempt(self, outcome, summary="Tried", step=None, **report):
        self("start_iteration", step=step)
        return self("checkpoint_iteration", outcome=outcome, summary=summary, **report)

    def refused(self, action, task=None, **arguments):
        """The error, which must have changed nothing."""
        before = self.office.dump()
        with pytest.raises(UserError) as refusal:
            self(action, task, **arguments)
        assert self.office.dump() == before
        return refusal.value


class Session:
    """Its server is told nothing of who it is, but by the stamps."""

    def __init__(self, id, runtime, shelf):
        self.id, self.runtime, self.name = id, runtime, f"{runtime}:{id}"
        self.answers = ToolDispatcher(shelf, runtime, CODING)

    def hook(self, name, **payload):
        event = Event(self.runtime, name, {"session_id": self.id, "cwd": os.getcwd()} | payload)
        reply = event.reply(str(Home().folder), is_probe=False)
        event.follow(str(Home().folder))
        return reply

    def start(self, source="startup"):
        reply = self.hook("SessionStart", source=source)
        return reply and reply["hookSpecificOutput"]["additionalContext"]

    def use(self, tool, **arguments):
        assert not self.hook(
            "PreToolUse", tool_name=f"mcp__agent-memory__{tool}", tool_input=arguments
        )
        return (
            self.answers.to(CallToolRequestParams(name=tool, arguments=arguments)).content[0].text
        )

    def work(self, action, **arguments):
        return self.use("work", action=action, **arguments)

    def edit(self, *names):
        time.sleep(0.002)  # times are kept to the millisecond
        for name in names:
            self.hook("PreToolUse", tool_name="Edit", tool_input={"file_path": name})

    def stop(self, **payload):
        return (self.hook("Stop", **payload) or {}).get("reason", "")
