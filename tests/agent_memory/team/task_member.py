"""Members who work on tasks, and the line between them and the server."""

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


class Desk:
    """A machine with a clone. By default a call comes from a session named for the machine."""

    def __init__(self, machine, shares=None):
        self.machine, self.shop = machine, machine.clone()
        self.session = f"codex:{machine.home.parent.name}"
        self.share = shares and machine.share(scope=shares)

    def __call__(self, action, task=None, session="", label=None, folder=None, **arguments):
        session = self.session if session == "" else session
        with self.shelf() as shelf:
            caller = shelf.caller(str(folder or self.shop), session and "codex", session)
            caller = caller._replace(identity=label)
            return work.call(shelf, caller, action, arguments | {"task": task})

    def shelf(self):
        return support.library(self.machine.store.folder)

    def create(self, title="Store cents", **arguments):
        return self("create_task", title=title, **arguments)["task"]["id"]

    def begin(self, title="Store cents", **arguments):
        self("claim_task", id := self.create(title, **arguments))
        return id

    def titles(self, **arguments):
        return [task["title"] for task in self("list_tasks", **arguments)["tasks"]]

    def refused(self, action, task=None, **arguments):
        with pytest.raises(UserError) as refusal:
            self(action, task, **arguments)
        return refusal.value

    def unshare(self):
        with self.shelf() as shelf:
            return membership.unshare(shelf, joined_team(shelf), [self.share])


@contextmanager
def space(server, name="team"):
    with closing(server.backend.store(name)) as opened, opened.knowledge.writing() as sql:
        yield sql


def on_server(server):
    with space(server) as sql:
        return {task.id: task for task in tables.select(sql, "1 = 1")}


def expire(server, id):
    with space(server) as sql:
        task = tables.by_id(sql, id)
        task.expires_at = sql.now() - 60_000
        tables.save(sql, task)


@contextmanager
def line(lost=lambda operation: False, arrives=False):
    """Yields what is sent. Some calls may be lost, or with `arrives` only their answers."""
    ask, sent = TeamClient.ask, []

    def over_line(team, operation, request=b"", *more, **options):
        sent.append((operation, json.dumps(request, default=repr)))
        if not lost(operation):
            return ask(team, operation, request, *more, **options)
        if arrives:
            ask(team, operation, request, *more, **options)
        raise UnavailableError("The team server is unreachable (no line).")

    with mock.patch.object(TeamClient, "ask", over_line):
        yield sent


def offline():
    return line(lambda _: True)
