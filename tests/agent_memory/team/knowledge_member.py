"""Helpers for tests of shared memory. Nothing is replicated unless a test says so."""

import socket
from contextlib import chdir, closing, contextmanager
from functools import partial

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.app.hook_context.session_start import start_note
from agent_memory.mcp.dispatcher import ToolDispatcher
from agent_memory.mcp.profiles import CODING
from agent_memory.mcp.tool import ToolCall
from agent_memory.memory import tables, waiting
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.knowledge import placeholders
from agent_memory.team import rekey
from agent_memory.team.client import settings
from agent_memory.team.client import sync as exchange
from agent_memory.team.client.knowledge import replicator
from agent_memory.team.joined import joined_team
from tests import support

SHOP = "/memories/projects/git.example.com_acme_shop"
# For what is decided on the machines, whichever database the server has.
one_back_end = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
_COPIED = (
    "projects",
    "memories",
    "memory_versions",
    "memory_links",
    "memory_forgotten",
    "memory_stamps",
    "anchors",
    "anchor_sightings",
    "anchor_attachments",
    "anchor_detachments",
    "knowledge_changes",
    "knowledge_removals",
)
# How a machine gives a shared memory a new id when it leaves its project.
REKEY = partial(rekey.assign_new_id, member=None)


class Member:
    """A team member at one machine, with a clone of the shop project."""

    def __init__(self, server, name, machine=None, shares=True):
        self.machine = server.machine(name, machine)
        self.root = self.machine.clone()
        self.share = self.machine.share() if shares else None

    @contextmanager
    def memories(self, directory=None):
        """Open the machine's memories as the person, in the clone or another directory."""
        with self.machine, support.owner_store() as store:
            yield Memories(store, store.caller(str(directory or self.root), None, None))

    def write(self, name, text, **metadata):
        """Create or replace a memory on this machine only."""
        with self.memories() as memories:
            return memories.create(_path(name), text, Metadata(**metadata), None)

    def do(self, method, *names):
        """Call a method of `Memories` with these names as paths."""
        with self.memories() as memories:
            options = {"rekey": REKEY} if method == "rename" else {}
            return getattr(memories, method)(*map(_path, names), **options)

    def texts(self):
        """Return the text of each memory, by name."""
        with self.memories() as memories:
            return {
                m.path.removeprefix(f"{SHOP}/"): memories.read(m.id).text for m in memories.under()
            }

    def history(self, name):
        """Return the author and the text of each of a memory's versions."""
        return [(version.author, version.text) for version in self.do("history", name)]

    def conflicts(self):
        """Return the waiting texts, by the name of the memory that they conflict with."""
        with self.memories() as memories, memories.db.reading() as sql:
            return {
                each.name: [other.version.text for other in waiting.texts(sql, each.id)]
                for each in memories.in_conflict()
            }

    def resolve(self, name, choice):
        """Resolve a conflict with `keep_mine` or `take_theirs`."""
        with self.memories() as memories:
            return choice(memories, memories.find(_path(name), deleted=True).id)

    def sync(self):
        """Replicate memories and anchors, and return how many were sent."""
        with self.machine, support.owner_store() as store:
            return replicator.exchange(store, joined_team(store))

    def unshare(self):
        with self.machine, support.owner_store() as store:
            exchange.stop_sending(store, joined_team(store), self.share)
            return exchange.reconcile(store, joined_team(store))

    def forget(self, id=None, **what):
        with self.machine, support.owner_store() as store:
            return prepare_removal(store, id, **what).execute()

    def leave(self):
        with self.machine, support.owner_store() as store:
            replicator.leave(store)

    def note(self):
        """Return the start note of a new session in the clone."""
        with self.machine:
            return start_note(str(self.root), "codex:new", 8000)

    @contextmanager
    def agent(self):
        """Yield a function that calls an MCP tool, always in the same session."""
        with self.machine, chdir(self.root), support.owner_store() as store:
            dispatcher = ToolDispatcher(store, "codex", CODING)

        def call(tool, **arguments):
            request = ToolCall(tool, arguments, meta={"threadId": "t"})
            with self.machine, chdir(self.root):
                return dispatcher.call(request).text

        with closing(store):
            yield call

    def call(self, tool, **arguments):
        """Call one MCP tool, on a new connection."""
        with self.agent() as call:
            return call(tool, **arguments)

    @contextmanager
    def offline(self):
        """Point the machine at a port that this test holds, and on which nothing listens."""
        joined = settings.load(self.machine.store)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}"
            settings.save(self.machine.store, joined._replace(url=url))
            yield
        settings.save(self.machine.store, joined)


def sync(*members):
    """Sync each member in turn."""
    for member in members:
        member.sync()


def dump(server, space="team"):
    """Return every row of a space's memories and anchors, as a backup would have them."""
    with closing(server.backend.store(space)) as storage, storage.knowledge.reading() as sql:
        return {table: sql.rows(f"SELECT * FROM {table}") for table in (*_COPIED, "memory_words")}


def server_texts(server):
    """Return the text of every version on the server, in order of memory and version."""
    with closing(server.backend.store("team")) as storage, storage.knowledge.reading() as sql:
        rows = sql.rows("SELECT text FROM memory_versions ORDER BY memory, version")
    return [text for (text,) in rows]


def restore(server, dumped):
    """Put the team's space back as it was at a `dump`."""
    with closing(server.backend.store("team")) as storage, storage.knowledge.writing() as sql:
        for table in (*_COPIED, "memory_index", "memory_words"):
            sql.run(f"DELETE FROM {table}")
        for table in _COPIED:
            for row in dumped[table]:
                sql.run(f"INSERT INTO {table} VALUES {placeholders(len(row))}", *row)
        tables.reindex(sql)


def _path(name):
    return name if name.startswith(("/", "mem_")) else f"{SHOP}/{name}"
