"""Test helpers for shared tasks: a member's machine, the server's tasks, and lost requests."""

import json
from contextlib import closing, contextmanager
from unittest import mock

import pytest

from agent_memory.app import work
from agent_memory.core.errors import UserError
from agent_memory.team.client import membership
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.joined import joined_team
from agent_memory.work import tables
from tests import support

SHOP = "git.example.com/acme/shop"
# For a test that is about the client alone.
on_sqlite = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


class TaskMember:
    """A member's machine with a clone of the shop. Calling it carries out a work action.

    By default the call comes from a session that is named for the machine.
    """

    def __init__(self, machine, shares=None):
        self.machine = machine
        self.shop = machine.clone()
        self.session = f"codex:{machine.home.parent.name}"
        self.share = shares and machine.share(scope=shares)

    def __call__(self, action, task=None, session="", label=None, folder=None, **arguments):
        session = self.session if session == "" else session
        with self.store() as store:
            caller = store.caller(str(folder or self.shop), session and "codex", session)
            caller = caller._replace(identity=label)
            return work.call(store, caller, action, arguments | {"task": task})

    def store(self):
        """Open the machine's store."""
        return support.owner_store(self.machine.store.folder)

    def create(self, title="Store cents", **arguments):
        """Create a task, and return its id."""
        return self("create_task", title=title, **arguments)["task"]["id"]

    def begin(self, title="Store cents", **arguments):
        """Create and claim a task, and return its id."""
        id = self.create(title, **arguments)
        self("claim_task", id)
        return id

    def titles(self, **arguments):
        return [task["title"] for task in self("list_tasks", **arguments)["tasks"]]

    def refused(self, action, task=None, **arguments):
        """Return the error with which an action is refused."""
        with pytest.raises(UserError) as refusal:
            self(action, task, **arguments)
        return refusal.value

    def unshare(self):
        with self.store() as store:
            return membership.unshare(store, joined_team(store), [self.share])


@contextmanager
def space(server, name="team"):
    """Yield a write transaction on the knowledge in one of the server's spaces."""
    with closing(server.backend.store(name)) as opened, opened.knowledge.writing() as sql:
        yield sql


def on_server(server):
    """Return the tasks in the team's space, by id."""
    with space(server) as sql:
        return {task.id: task for task in tables.select(sql, "1 = 1")}


def expire(server, id):
    """Make a task's lease on the server expire."""
    with space(server) as sql:
        task = tables.by_id(sql, id)
        task.expires_at = sql.now() - 60_000
        tables.save(sql, task)


@contextmanager
def intercept_requests(lost=lambda operation: False, arrives=False):
    """Yield a list of the requests that are sent to the server.

    The operations that `lost` picks fail. With `arrives`, the server gets them, and only their
    replies are lost.
    """
    ask = TeamClient.ask
    sent = []

    def intercepted(team, operation, request=b"", *more, **options):
        sent.append((operation, json.dumps(request, default=repr)))
        if not lost(operation):
            return ask(team, operation, request, *more, **options)
        if arrives:
            ask(team, operation, request, *more, **options)
        raise UnavailableError("The team server is unreachable (request lost).")

    with mock.patch.object(TeamClient, "ask", intercepted):
        yield sent


def offline():
    """Make every request to the server fail."""
    return intercept_requests(lambda _: True)
