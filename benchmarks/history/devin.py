"""Generates a Devin database, in which most rows are copies left by resuming a session."""

import sqlite3
from datetime import timedelta
from pathlib import Path
from typing import Any

import orjson

from benchmarks.figures import MB
from benchmarks.history.text import Text
from benchmarks.history.transcripts import START

DATABASE_PATH = ".local/share/devin/cli/sessions.db"
MEDIAN_EXCHANGES = 20
EXCHANGES_PER_RESUME = 8
MOST_EXCHANGES = 100  # the copies grow as the square of it

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, working_directory TEXT, created_at INTEGER, last_activity_at INTEGER,
    title TEXT, main_chain_id INTEGER, hidden INTEGER DEFAULT 0
);
CREATE TABLE message_nodes (
    row_id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, node_id INTEGER,
    parent_node_id INTEGER, chat_message TEXT, created_at INTEGER, metadata TEXT,
    UNIQUE (session_id, node_id)
)"""


class DevinDatabase:
    """Writes sessions to a new database in a home folder, as Devin's CLI does."""

    def __init__(self, home: Path, seed: int = 0) -> None:
        self.path = home / DATABASE_PATH
        self.path.parent.mkdir(parents=True)
        self.sizes: dict[str, int] = {}  # bytes of each session's rows
        self.messages = 0  # prompts and replies, without their copies
        self._db = sqlite3.connect(self.path)
        self._db.executescript(_SCHEMA)
        self._text = Text(seed)
        self._at = START

    def close(self) -> None:
        self._db.close()

    def fill(self, megabytes: float) -> None:
        """Add sessions until their messages reach this size."""
        while sum(self.sizes.values()) < megabytes * MB:
            self.add_session(min(MOST_EXCHANGES, self._text.size(MEDIAN_EXCHANGES, 0.8)))
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def add_session(self, exchanges: int) -> None:
        """Add a session, copying all its messages at intervals as a resume does."""
        id = f"session-{len(self.sizes)}"
        chain = []
        self.sizes[id] = 0
        self._db.execute(
            "INSERT INTO sessions (id, working_directory, created_at) VALUES (?, ?, ?)",
            (id, "/home/dev/shop", int(self._at.timestamp())),
        )
        for number in range(1, exchanges + 1):
            chain += self.add_exchange(id)
            if number % EXCHANGES_PER_RESUME == 0:
                self._append(id, chain, as_new_tree=True)

    def add_exchange(self, id: str) -> list[str]:
        """Append a prompt, some tool calls and a reply to a session, and return them as JSON."""
        text = self._text
        messages = [self._message("user", text.prose(25))]
        for _ in range(text.size(6, 0.8)):
            call = {"id": text.id(), "name": "exec", "arguments": {"command": text.code(100)}}
            thinking = {"thinking": text.prose(20), "signature": text.opaque(300)}
            messages.append(self._message("assistant", "", tool_calls=[call], thinking=thinking))
            messages.append(self._message("tool", text.code(2000), tool_call_id=call["id"]))
        messages.append(self._message("assistant", text.prose(90)))
        self.messages += 2
        self._append(id, messages)
        return messages

    def _message(self, role: str, content: str, **fields: Any) -> str:
        self._at += timedelta(seconds=1)
        metadata = {"is_user_input": role == "user", "created_at": self._at}
        message = {"message_id": self._text.id(), "role": role, "content": content}
        return orjson.dumps(message | fields | {"metadata": metadata}).decode()

    def _append(self, id: str, messages: list[str], as_new_tree: bool = False) -> None:
        [(head,)] = self._db.execute("SELECT main_chain_id FROM sessions WHERE id = ?", (id,))
        first = 0 if head is None else head + 1
        now = int(self._at.timestamp())
        nodes = range(first, first + len(messages))
        parents = [None if as_new_tree else head, *nodes[:-1]]
        with self._db:
            self._db.executemany(
                "INSERT INTO message_nodes VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                [(id, *row, now) for row in zip(nodes, parents, messages, strict=True)],
            )
            self._db.execute(
                "UPDATE sessions SET main_chain_id = ?, last_activity_at = ? WHERE id = ?",
                (nodes[-1], now, id),
            )
        self.sizes[id] += sum(map(len, messages))
