"""Devin: one SQLite database, in which each session is a forest of message nodes."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.model import Batch, Session, digest
from pipeline.protocols import Transcript
from sources.files import base_folder
from sources.lines import MALFORMED, Record, parse_line
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.snapshot import Columns, snapshot
from sources.values import (
    block_texts,
    count_images,
    from_epoch,
    from_rfc3339,
    mapping,
    output_text,
    text_or_none,
)

MESSAGES_PER_BATCH = 200


class Devin:
    runtime = "devin"
    version = 1
    variables = ("CHISEL_SESSION_DB", "XDG_DATA_HOME")

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        usual = base_folder(environ, "XDG_DATA_HOME", ".local/share") / "devin/cli/sessions.db"
        chosen = Path(environ.get("CHISEL_SESSION_DB") or usual).absolute()
        self._databases = [chosen, *(folder / "sessions.db" for folder in extra)]
        self._listings: dict[Path, tuple[object, list[Transcript]]] = {}

    def roots(self) -> list[Path]:
        return [database.parent for database in self._databases]

    def indexes(self) -> list[Path]:
        return [file for database in self._databases for file in _files(database)]

    def discover(self) -> Iterator[Transcript]:
        found: dict[str, Transcript] = {}
        for database in self._databases:
            try:
                transcripts = self._list(database)
            except (OSError, sqlite3.Error) as error:
                files = tuple(map(str, _files(database)))
                transcripts = [Transcript(str(database), str(database), files, error=error)]
            found = {transcript.native_id: transcript for transcript in transcripts} | found
        yield from found.values()

    def _list(self, database: Path) -> list[Transcript]:
        statuses = [os.stat(file) for file in _files(database) if file.exists()]
        if not statuses or not database.exists():
            return []
        stamp = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
        if database not in self._listings or self._listings[database][0] != stamp:
            with snapshot(str(database), _listing) as copy:
                transcripts = [
                    Transcript(
                        str(native_id),
                        str(database),
                        revision=repr((active_at, *revision)),
                        modified_at=from_epoch(active_at, 1000) or 0,
                    )
                    for native_id, active_at, *revision in copy.execute("SELECT * FROM listing")
                ]
            self._listings[database] = stamp, transcripts
        return self._listings[database][1]

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        """A changed session is rebuilt whole; the sink then writes only what differs."""
        with snapshot(transcript.path, _one_session, id=transcript.native_id) as copy:
            found = copy.execute("SELECT * FROM session").fetchone()
            if found is None:
                raise FileNotFoundError(transcript.path)
            cwd, title, head = found
            session = Session(self.runtime, transcript.native_id, text_or_none(cwd))
            out = Recorder([], Counter())
            forest = _Forest(copy, out.skipped)
            main = forest.history(head if head in forest.nodes else max(forest.nodes, default=None))
            subagents = forest.subagents(main)
            for agent_id, history in subagents.items():
                child = replace(session, native_id=f"{session.native_id}/{agent_id}")
                child.parent, child.relation = session.native_id, "subagent"
                yield from _batches(child, [(node, False) for node in history], forest, out)
            session.title = None if title == "Untitled" else text_or_none(title)
            claimed = [node for history in subagents.values() for node in history]
            yield from _batches(session, forest.with_reverts(main, claimed), forest, out)
        yield Batch(session, final=True, skipped=dict(+out.skipped))


def _files(database: Path) -> tuple[Path, Path]:
    return database, database.with_name(database.name + "-wal")


def _optional(columns: set[str], name: str) -> str:
    return name if name in columns else "NULL"


def _listing(columns: Columns) -> dict[str, str]:
    # No one column tells of every change: a rename moves no time, and a revert adds no row.
    has = columns("sessions")
    return {
        "listing": f"""
            SELECT id, last_activity_at, {_optional(has, "title")} AS title,
                {_optional(has, "main_chain_id")} AS head,
                (SELECT count(*) || '/' || max(row_id) FROM live.message_nodes
                 WHERE session_id = sessions.id) AS nodes
            FROM live.sessions WHERE NOT coalesce({_optional(has, "hidden")}, 0)"""
    }


def _one_session(columns: Columns) -> dict[str, str]:
    has = columns("sessions")
    heads = "SELECT agent_id, chain_node_id FROM live.subagent_heads WHERE session_id = :id"
    return {
        "session": f"""
            SELECT working_directory, {_optional(has, "title")} AS title,
                {_optional(has, "main_chain_id")} AS head
            FROM live.sessions WHERE id = :id""",
        "nodes": f"""
            SELECT node_id, parent_node_id, created_at, CAST(chat_message AS BLOB) AS message,
                CAST({_optional(columns("message_nodes"), "metadata")} AS BLOB) AS metadata
            FROM live.message_nodes WHERE session_id = :id ORDER BY node_id""",
        "heads": heads if columns("subagent_heads") else "SELECT 1, 1 WHERE 0",
    }


@dataclass(slots=True, eq=False)
class _Node:
    """A node without its text, which stays in the snapshot until it is wanted."""

    row: int
    parent: int | None
    message_id: str
    is_typed: bool
    is_system: bool
    summarized_from: int | None
    subagent: tuple[str, int] | None  # the agent id and tip that this tool result names


class _Forest:
    def __init__(self, copy: sqlite3.Connection, skipped: Counter[str]) -> None:
        self.copy = copy
        self.nodes: dict[int, _Node] = {}
        self.children: dict[int | None, list[int]] = defaultdict(list)
        rows = copy.execute("SELECT rowid, node_id, parent_node_id, message, metadata FROM nodes")
        for row, node_id, parent, message_json, metadata_json in rows:
            # A damaged node stays in the forest, so that the chain through it holds.
            message = _object(message_json, skipped)
            metadata = _object(metadata_json, Counter())
            extensions = _extensions(message)
            agent_id, tip = (extensions.get(f"subagent/{k}") for k in ("agent_id", "chain_node_id"))
            self.children[parent].append(node_id)
            self.nodes[node_id] = _Node(
                row,
                parent,
                str(message.get("message_id") or f"node {node_id}"),
                _is_typed(message),
                message.get("role") == "system",
                self._summarized_from(metadata),
                (str(agent_id), tip) if agent_id and isinstance(tip, int) else None,
            )

    def _summarized_from(self, metadata: Record) -> int | None:
        """A copy of a summary may say so only through its original."""
        if isinstance(source := metadata.get("summarized_from"), int):
            return source
        prior = mapping(metadata.get("extensions")).get("compact/prior_node_ids")
        for node_id in prior if isinstance(prior, list) else ():
            original = self.nodes.get(node_id) if isinstance(node_id, int) else None
            if original and original.summarized_from is not None:
                return original.summarized_from
        return None

    def history(self, tip: int | None) -> list[_Node]:
        """The conversation that ends at a node, through every compaction, each message once."""
        newest_first: list[_Node] = []
        visited = set()
        tips = [tip]
        while tips:
            node_id = tips.pop()
            while node_id is not None and node_id in self.nodes and node_id not in visited:
                visited.add(node_id)
                newest_first.append(node := self.nodes[node_id])
                if node.summarized_from is not None:
                    tips.insert(0, node.summarized_from)
                node_id = node.parent
        messages: dict[str, _Node] = {}
        for node in reversed(newest_first):
            messages.setdefault(node.message_id, node)
        return list(messages.values())

    def subagents(self, main: list[_Node]) -> dict[str, list[_Node]]:
        tips = {str(agent): tip for agent, tip in self.copy.execute("SELECT * FROM heads")}
        for node in [*self.nodes.values(), *main]:
            if node.subagent and node.subagent[1] in self.nodes:
                agent_id, tip = node.subagent
                tips[agent_id] = max(tip, tips.get(agent_id, tip))
        return {agent_id: self.history(tip) for agent_id, tip in tips.items()}

    def with_reverts(self, main: list[_Node], claimed: list[_Node]) -> list[tuple[_Node, bool]]:
        """The main history, with each reverted branch after the message that it hung from."""
        live = {node.message_id for node in main}
        known = live | {node.message_id for node in claimed}
        on_main = set(main)
        reverted = defaultdict(list)
        for node_id, node in self.nodes.items():
            if not node.is_typed or node.message_id in known:
                continue
            shared = [other for other in self.history(node.parent) if other.message_id in live]
            # A tree that shares only copies of system messages is a sub-agent still at work.
            if all(other.is_system and other not in on_main for other in shared):
                continue
            anchor = shared[-1].message_id
            for undone in self._branch(node_id):
                if undone.message_id not in known:
                    known.add(undone.message_id)
                    reverted[anchor].append((undone, True))
        return [entry for node in main for entry in [(node, False), *reverted[node.message_id]]]

    def _branch(self, start: int) -> Iterator[_Node]:
        visited, waiting = set(), [start]
        while waiting:
            if (node_id := waiting.pop()) not in visited:
                visited.add(node_id)
                waiting += reversed(self.children[node_id])
                yield self.nodes[node_id]

    def message(self, node: _Node) -> tuple[Record, int | None]:
        query = "SELECT message, created_at FROM nodes WHERE rowid = ?"
        message_json, saved_at = self.copy.execute(query, (node.row,)).fetchone()
        message = _object(message_json, Counter())
        said_at = from_rfc3339(mapping(message.get("metadata")).get("created_at"))
        return message, said_at or from_epoch(saved_at, 1000)


def _batches(
    session: Session, history: list[tuple[_Node, bool]], forest: _Forest, out: Recorder
) -> Iterator[Batch]:
    for start in range(0, len(history), MESSAGES_PER_BATCH):
        for node, out.abandoned in history[start : start + MESSAGES_PER_BATCH]:
            message, out.at = forest.message(node)
            try:
                _add_message(node, message, out)
            except SHAPE_ERRORS:
                out.skipped[MALFORMED] += 1
        yield Batch(replace(session), out.take(), restart=not start)


def _add_message(node: _Node, message: Record, out: Recorder) -> None:
    key, role, content = digest(node.message_id), message.get("role"), message.get("content")
    text = "\n".join(block_texts(content))
    images = len(message.get("images") or ()) + count_images(content)
    if node.summarized_from is not None:
        out.add(key, "context", text)
    elif node.is_typed:
        typed = block_texts(_extensions(message).get("chisel/acp-content-blocks"))
        out.add(key, "user", "\n".join(typed) or text)
        out.add_images(key, images)
    elif role == "assistant":
        thinking = message.get("thinking")
        thought = thinking.get("thinking") if isinstance(thinking, dict) else thinking
        out.add(digest(f"{key}/thinking"), "thinking", thought)
        out.add(key, "assistant", text)
        for number, call in enumerate(message.get("tool_calls") or ()):
            call_key = digest(f"{key}/call/{number}")
            out.add_call(call_key, call.get("id"), call.get("name"), call.get("arguments"))
    elif role == "tool":
        outcome = mapping(_extensions(message).get("chisel/tool_result_meta"))
        failed = outcome.get("success") is False
        out.add_result(key, message.get("tool_call_id"), output_text(content), failed)
        out.add_images(key, len(message.get("images") or ()))
    elif role == "system" and text.startswith("[Response interrupted"):
        out.add(key, "context", text)


def _object(document: bytes | None, skipped: Counter[str]) -> Record:
    return next(iter(parse_line(document or b"", skipped)), {})


def _extensions(message: Record) -> dict[str, Any]:
    return mapping(mapping(message.get("metadata")).get("extensions"))


def _is_typed(message: Record) -> bool:
    flagged = mapping(message.get("metadata")).get("is_user_input")
    return message.get("role") == "user" and bool(flagged)
