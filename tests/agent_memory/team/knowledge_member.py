"""A member at a machine, with a clone of the shop. Nothing is exchanged unless a test says so."""

import socket
from contextlib import chdir, closing, contextmanager

import pytest
from mcp.types import CallToolRequestParams

from agent_memory.app.hook_context.session_start import start_note
from agent_memory.archive.removal import removal_of
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.server import ToolDispatcher
from agent_memory.memory import tables
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.knowledge import placeholders
from agent_memory.team.client import settings
from agent_memory.team.client import sync as exchange
from agent_memory.team.client.knowledge import conflicts, replicator
from agent_memory.team.joined import joined_team
from tests import support

SHOP = "/memories/projects/git.example.com_acme_shop"
# For what is decided on the machines, whichever database the server has.
one_back_end = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
_COPIED = (
    *("projects", "memories", "memory_versions", "memory_links", "memory_forgotten"),
    *("memory_stamps", "anchors", "anchor_sightings", "anchor_attachments"),
    *("anchor_detachments", "knowledge_changes", "knowledge_removals"),
)


class Member:
    def __init__(self, server, name, machine=None, shares=True):
        self.machine = server.machine(name, machine)
        self.root = self.machine.clone()
        self.share = self.machine.share() if shares else None

    @contextmanager
    def memories(self, directory=None):
        with self.machine, support.library() as shelf:
            yield Memories(shelf, shelf.caller(str(directory or self.root), None, None))

    def write(self, name, text, **facts):
        with self.memories() as memories:
            return memories.create(_path(name), text, Metadata(**facts), None)

    def do(self, method, *names):
        with self.memories() as memories:
            return getattr(memories, method)(*map(_path, names))

    def texts(self):
        with self.memories() as memories:
            return {
                m.path.removeprefix(f"{SHOP}/"): memories.read(m.id).text for m in memories.under()
            }

    def history(self, name):
        return [(version.author, version.text) for version in self.do("history", name)]

    def conflicts(self):
        """The other texts, by the name of the memory that they stand against."""
        with self.memories() as memories:
            return {
                each.name: [copy.version.text for copy in conflicts.other_side(memories, each)]
                for each in conflicts.in_conflict(memories)
            }

    def resolve(self, name, choice):
        with self.memories() as memories:
            return choice(memories, memories.find(_path(name), deleted=True).id)

    def sync(self):
        with self.machine, support.library() as shelf:
            return replicator.exchange(shelf, joined_team(shelf))

    def unshare(self):
        with self.machine, support.library() as shelf:
            exchange.stop_sending(shelf, joined_team(shelf), self.share)
            return exchange.reconcile(shelf, joined_team(shelf))

    def forget(self, id=None, **what):
        with self.machine, support.library() as shelf:
            return removal_of(shelf, id, **what).execute()

    def leave(self):
        with self.machine, support.library() as shelf:
            replicator.leave(shelf)

    def note(self):
        with self.machine:
            return start_note(str(self.root), "codex:new", 8000)

    @contextmanager
    def agent(self):
        """Gives a function that calls a tool, always in one session."""
        with self.machine, chdir(self.root), support.library() as shelf:
            answers = ToolDispatcher(shelf, "codex", CODING)

        def call(tool, **arguments):
            request = CallToolRequestParams(name=tool, arguments=arguments, _meta={"threadId": "t"})
            with self.machine, chdir(self.root):
                return answers.to(request).content[0].text

        with closing(shelf):
            yield call

    def call(self, tool, **arguments):
        with self.agent() as call:
            return call(tool, **arguments)

    @contextmanager
    def offline(self):
        """The address is that of a port which this test holds, and on which nothing listens."""
        joined = settings.load(self.machine.store)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}"
            settings.save(self.machine.store, joined._replace(url=url))
            yield
        settings.save(self.machine.store, joined)


def sync(*members):
    for member in members:
        member.sync()


def dump(server, space="team"):
    """Every row of a space's memories and anchors, as a backup would have them."""
    with closing(server.backend.store(space)) as held, held.knowledge.reading() as sql:
        return {table: sql.rows(f"SELECT * FROM {table}") for table in (*_COPIED, "memory_words")}


def restore(server, dumped):
    with closing(server.backend.store("team")) as held, held.knowledge.writing() as sql:
        for table in (*_COPIED, "memory_index", "memory_words"):
            sql.run(f"DELETE FROM {table}")
        for table in _COPIED:
            for row in dumped[table]:
                sql.run(f"INSERT INTO {table} VALUES {placeholders(len(row))}", *row)
        tables.reindex(sql)


def _path(name):
    return name if name.startswith(("/", "mem_")) else f"{SHOP}/{name}"
