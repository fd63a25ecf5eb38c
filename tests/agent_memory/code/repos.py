"""A git repository for tests to refactor, and some code to put in it."""

from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from agent_memory.app.code import recall_with_sessions
from agent_memory.app.stores import open_store
from agent_memory.code import knowledge, render
from agent_memory.code.service import Anchors
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.privacy import OWNER
from tests.support import git

SETTLE = """\
def settle(account, entries):
    balance = account.opening_balance
    for entry in sorted(entries, key=posted_at):
        if entry.currency != account.currency:
            raise CurrencyMismatch(entry.reference)
        balance += round_half_even(entry.amount)
    return Statement(account.number, balance)
"""
RENAMED = SETTLE.replace("def settle", "def close_books")
EDITED = SETTLE.replace("round_half_even", "round_up")
NOTIFY = """\
def notify(customer, template):
    message = render(template, customer.locale)
    outbox.enqueue(customer.email, message, retries=3)
"""


class Repo:
    """A checkout, and the person who anchors code in it. Nothing here contacts a team."""

    def __init__(self, root, remote="git@example.com:acme/shop.git", store=None):
        self.root = Path(root)
        self.store = store
        if not self.root.exists():
            git("init", "--quiet", "--template=", "--initial-branch=main", str(root))
            if remote:
                self.git("remote", "add", "origin", remote)

    def git(self, *arguments):
        git("-C", str(self.root), *arguments)

    def write(self, files):
        """Write files, given their text or bytes by path. None deletes a file."""
        for path, text in files.items():
            file = self.root / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                file.unlink()
            else:
                file.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return self

    def commit(self, files=None):
        """Write the files, and commit everything."""
        self.write(files or {}).git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self

    @contextmanager
    def anchors(self):
        """Open the repository's anchors, as one request would."""
        home = Home(self.store) if self.store else Home()
        with open_store(home, load_config(home.config), OWNER) as store:
            caller = store.caller(str(self.root), None, None)
            with Anchors(store, caller) as anchors:
                yield anchors

    def anchor(self, ref, **changes):
        """Anchor some code, and return the anchor's JSON."""
        with self.anchors() as anchors:
            return render.anchor_json(knowledge.anchor(anchors, ref, **changes))["anchor"]

    def recall(self, ref):
        """Return the JSON of `code recall`."""
        with self.anchors() as anchors:
            return render.recall_json(recall_with_sessions(anchors, ref))

    def where(self, id):
        """Return an anchor's state, path and name."""
        found = self.recall(id)["anchor"]
        return found["state"], found["path"], found["name"]

    def learn(self, text, *refs, type="lesson"):
        """Create a memory, attach it to the code that the refs name, and return it."""
        with self.anchors() as anchors:
            path = f"/memories/projects/{self.root.name}/{'-'.join(text.split())}.md"
            memory = Memories(anchors.store, anchors.caller).create(path, text, Metadata(type))
            anchors.attach(anchors.prepare(refs), [memory.id])
        return memory

    def known(self, ref):
        """Return the state of everything that is attached to some code, by its summary."""
        return {each["summary"]: each["state"] for each in self.recall(ref)["knowledge"]}
