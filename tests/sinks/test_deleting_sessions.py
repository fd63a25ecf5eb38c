"""Forgetting a whole session leaves nothing of it in any table, and the others as they were."""

import sqlite3
from contextlib import closing

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.core.home import Home
from tests.support import Conversation, ingest, owner_store

TABLES = ("sessions", "turns", "messages", "blocks", "effects", "backlog", "stale_tool_turns")


def row_counts_and_words():
    """Return the size of each table, and the words in each full-text index."""
    with closing(sqlite3.connect(Home().history)) as db:
        found = {each: db.execute(f"SELECT count(*) FROM {each}").fetchone() for each in TABLES}
        for index in ("words", "tool_words"):
            db.execute(
                f"CREATE VIRTUAL TABLE temp.{index}_list USING fts5vocab (main, {index}, row)"
            )
            found[index] = db.execute(f"SELECT term, doc FROM {index}_list").fetchall()
        return found


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_forgotten_project_leaves_what_was_there_before_it(home, is_damaged):
    Conversation(home, "kept").say("show the cart", "here").call("Bash", {"command": "make"}, "ok")
    ingest()
    before = row_counts_and_words()
    for id in ("one", "two"):
        session = Conversation(home, id, cwd="/home/dev/bank").say("show the ledger", f"see {id}")
        session.call("Bash", {"command": "make audit"}, "error: overdrawn")
    ingest()
    assert row_counts_and_words()["tool_words"] != before["tool_words"]
    if is_damaged:
        with closing(sqlite3.connect(Home().history)) as db, db:
            db.execute("UPDATE messages SET text = 'noise' WHERE text = 'show the ledger'")
    with owner_store() as store:
        prepare_removal(store, project="bank").execute()
    assert row_counts_and_words() == before
