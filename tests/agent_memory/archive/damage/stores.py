"""A store with pages of every kind, and ways to damage it."""

import io
import json
import random
import shutil
import sqlite3
from contextlib import closing

from agent_memory.app.repair import repair_store
from agent_memory.archive.transfer.export import Export
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.caller import Caller
from sinks.sqlite.database import PAGE_BYTES
from sinks.sqlite.repair.pages import Pages, Tree
from tests.support import Conversation, ingest, owner_store
from tests.tasks_fixture import TaskStore

SESSIONS = 6


def fill(home):
    """Fill the store until turns, messages, blocks and memory versions each have interior pages."""
    draw = random.Random(15)

    def noise(words):
        return " ".join(f"{draw.getrandbits(32):o}" for _ in range(words))

    for number in range(SESSIONS):
        talk = Conversation(home, f"talk{number}")
        for step in range(16):
            talk.say(f"question{number}x{step} {noise(20)}", f"answer {noise(20)}")
            talk.call("Bash", {"command": f"cat part{step}"}, noise(60 * number + 10))
    talk.say(f"long message {noise(4000)}")
    ingest()
    with owner_store() as opened:
        memories = Memories(opened, Caller())
        for number in range(8):
            memories.create(f"/memories/note{number}.md", f"lesson {noise(500)}", Metadata())
        memories.create("/memories/long.md", f"long lesson {noise(4000)}", Metadata())
        memories.pin("/memories/note0.md")
    tasks = TaskStore()
    with tasks.store:
        worker = tasks.worker("claude-code:talk0")
        worker.begin()
        worker.attempt("failed")


def query(path, sql, *parameters):
    """Run one statement directly on a database, and return its rows."""
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql, parameters).fetchall()


def pages_of(path, name):
    """Return the numbers of a table's or an index's pages, with its root first."""
    [(root,)] = query(path, "SELECT rootpage FROM sqlite_schema WHERE name = ?", name)
    with closing(Pages(path)) as pages:
        return Tree(pages, root, is_index=pages.kind(root) in (2, 10)).numbers


def page_with(path, text):
    """Return the number of the first page that holds a text."""
    return path.read_bytes().index(text.encode()) // PAGE_BYTES + 1


def overwrite(path, page, seed=None):
    """Overwrite a page with zeros or, given a seed, with garbage."""
    content = bytes(PAGE_BYTES) if seed is None else random.Random(seed).randbytes(PAGE_BYTES)
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(content)


def flipped(data, at, bit=4):
    """Return the bytes with one bit flipped."""
    return data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]


def flip_in(path, text, bit=4):
    """Flip a bit in every copy of a text in a file, since free space may hold earlier copies."""
    path.write_bytes(path.read_bytes().replace(text.encode(), flipped(text.encode(), 1, bit)))


def delete_agents_files(home):
    shutil.rmtree(home / ".claude")


def exported(hidden=None):
    """Export the store, and return the records and the finished `Export`."""
    file = io.BytesIO()
    with owner_store() as opened:
        export = Export(opened, hidden)
        export.write(file)
    return list(map(json.loads, file.getvalue().splitlines())), export


def repair():
    """Repair the store, and return the report on each damaged database."""
    return list(repair_store(Home(), load_config(Home().config)))


def logged_copies():
    """Return the entries of the backup log."""
    return list(map(json.loads, (Home().folder / "backups.jsonl").read_text().splitlines()))
