"""Restores sessions in this process, and compares what is stored."""

from agent_memory.app.restore import Request, restore
from sources.file_writer import FileWriter
from sources.writers import WRITERS
from tests.support import owner_store

FILE_TARGETS = [runtime for runtime, writer in WRITERS.items() if issubclass(writer, FileWriter)]


def restored(id, **options):
    with owner_store() as store:
        return restore(store, Request(id, **options))


def live(session, kinds=("user", "assistant", "tool_call")):
    """Return the kind and text of a session's turns of these kinds that were not undone."""
    turns = (turn for turn in session["turns"] if not turn["abandoned"])
    return [(turn["kind"], turn["text"]) for turn in turns if turn["kind"] in kinds]
