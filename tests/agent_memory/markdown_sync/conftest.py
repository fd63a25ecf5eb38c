"""Fixtures with clones of a project that has Markdown memory."""

from contextlib import contextmanager

import pytest

from agent_memory.markdown_sync.render import Report
from agent_memory.markdown_sync.service import Sync
from agent_memory.memory.service import Memories
from tests.support import owner_store

FOLDER = ".claude/agent-memory"


class Checkout:
    """A clone of one project, and the person who works in it."""

    notes = "/memories/projects/example.com_acme_shop/synced"

    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir(parents=True)
        (root / ".git/config").write_text('[remote "origin"]\nurl = git@example.com:acme/shop\n')

    def write(self, text, name="MEMORY.md"):
        """Write a Markdown memory file from text or bytes, and return its path."""
        file = self.root / FOLDER / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    @contextmanager
    def memories(self, agent=None):
        """Open the memories for the person, or for an agent."""
        with owner_store() as store, store:
            yield Memories(store, store.caller(str(self.root), agent, None))

    @contextmanager
    def open_sync(self, agent=None):
        with self.memories(agent) as memories:
            yield Sync(memories.store, memories.caller)

    def sync(self):
        """Import the files, and return the report."""
        with self.open_sync() as sync:
            return Report(sync, sync.import_notes())

    def states(self):
        """Import the files, and return the state that each entry was found in."""
        return [line.state for line in self.sync().lines]

    def resolve(self, line, keep, agent=None):
        with self.open_sync(agent) as sync:
            sync.resolve([line.id], keep)

    def texts(self):
        """Return the text of each memory that is not superseded, by its file name."""
        with self.memories() as memories:
            readings = [memories.read(memory.id) for memory in memories.under()]
        current = [each for each in readings if not each.link_status.superseded_by]
        return {each.memory.name.rpartition("/")[2]: each.text for each in current}


@pytest.fixture
def repo(home, monkeypatch):
    """A clone, which is also the working directory."""
    checkout = Checkout(home / "shop")
    monkeypatch.chdir(checkout.root)
    return checkout


@pytest.fixture
def clone(home):
    """A second clone of the same project."""
    return Checkout(home / "shop-2")
