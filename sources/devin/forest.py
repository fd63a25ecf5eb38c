"""Finds the conversations that run through the nodes of a Devin session.

Resuming copies the chain under a new root, compaction starts a new tree, a revert leaves a
branch behind, and each sub-agent has a tree of its own.
"""

import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sources.lines import Record, parse_object
from sources.recorder import Recorder
from sources.values import (
    from_epoch,
    from_rfc3339,
    mapping,
    natural_or_none,
    sequence,
    text_or_none,
)


@dataclass(slots=True, eq=False)
class Node:
    """A node without its text, which stays in the snapshot until it is wanted."""

    row: int
    size: int
    parent: int | None
    message_id: str  # copies share it
    is_typed: bool
    is_system: bool
    summarized_from: int | None


class Forest:
    """A session's trees of nodes, read from a snapshot with the tables `nodes` and `heads`."""

    def __init__(self, copy: sqlite3.Connection, session_id: str, out: Recorder) -> None:
        self._copy = copy
        self._nodes: dict[int, Node] = {}
        self._children: dict[int | None, list[int]] = defaultdict(list)
        self._subagent_tips = copy.execute("SELECT * FROM heads").fetchall()
        rows = copy.execute("SELECT rowid, node_id, parent_node_id, message, metadata FROM nodes")
        for row, node_id, parent, message_json, metadata_json in rows:
            if not message_json:
                out.skip()
            # A damaged node stays in the forest, so that the chain through it holds.
            message = parse_object(message_json, out.skipped)
            role, about = message.get("role"), mapping(message.get("metadata"))
            self._children[parent].append(node_id)
            self._nodes[node_id] = Node(
                row=row,
                size=len(message_json or b""),
                parent=parent,
                message_id=text_or_none(message.get("message_id")) or f"{session_id}/{node_id}",
                is_typed=role == "user" and bool(about.get("is_user_input")),
                is_system=role == "system",
                summarized_from=self._summarized_from(parse_object(metadata_json, Counter())),
            )
            link = extensions(message)
            if agent_id := link.get("subagent/agent_id"):
                self._subagent_tips.append((agent_id, link.get("subagent/chain_node_id")))

    def _summarized_from(self, metadata: Record) -> int | None:
        """Return the node that a summary continues. A copy may say so only through its original."""
        if (source := natural_or_none(metadata.get("summarized_from"))) is not None:
            return source
        for node_id in sequence(mapping(metadata.get("extensions")).get("compact/prior_node_ids")):
            original = self._nodes.get(node_id) if isinstance(node_id, int) else None
            if original and original.summarized_from is not None:
                return original.summarized_from
        return None

    def message(self, node: Node) -> tuple[Record, int | None]:
        """Return a node's message, and the time when it was said."""
        query = "SELECT message, created_at FROM nodes WHERE rowid = ?"
        message_json, saved_at = self._copy.execute(query, (node.row,)).fetchone()
        message = parse_object(message_json, Counter())
        said_at = from_rfc3339(mapping(message.get("metadata")).get("created_at"))
        return message, said_at or from_epoch(saved_at, 1000)

    def main_history(self, head: int | None) -> list[Node]:
        """Return the conversation that ends at `head`, or else at the newest node."""
        return self._history(head if head in self._nodes else next(reversed(self._nodes), None))

    def subagents(self) -> dict[str, list[Node]]:
        """Return each sub-agent's history up to the latest tip that anything names, by its id."""
        tips: dict[str, int] = {}
        for agent_id, tip in self._subagent_tips:
            if isinstance(tip, int) and tip in self._nodes:
                tips[str(agent_id)] = max(tip, tips.get(str(agent_id), tip))
        return {agent_id: self._history(tip) for agent_id, tip in tips.items()}

    def with_reverts(self, main: list[Node], delegated: list[Node]) -> list[tuple[Node, bool]]:
        """Return the main history's nodes, each with whether it was reverted.

        A reverted branch comes after the message that it started from.
        """
        live = {node.message_id for node in main}
        known = live | {node.message_id for node in delegated}
        ours = self._trees_of(main)
        reverted: dict[str | None, list[tuple[Node, bool]]] = defaultdict(list)
        for node_id, node in self._nodes.items():
            # A prompt in any other tree is the task of a sub-agent that is still at work.
            if node.is_typed and node.message_id not in known and node in ours:
                before = (other.message_id for other in self._back_from(node.parent))
                anchor = next((message_id for message_id in before if message_id in live), None)
                for undone in self._branch(node_id):
                    if undone.message_id not in known:
                        known.add(undone.message_id)
                        reverted[anchor].append((undone, True))
        entries = reverted[None]
        for node in main:
            entries += [(node, False), *reverted[node.message_id]]
        return entries

    def _history(self, tip: int | None) -> list[Node]:
        """Return the conversation that ends at a node, through compactions, each message once."""
        messages: dict[str, Node] = {}
        for node in reversed(list(self._back_from(tip))):
            messages.setdefault(node.message_id, node)
        return list(messages.values())

    def _back_from(self, tip: int | None) -> Iterator[Node]:
        """Yield a node and those that led to it, through every compaction, the newest first."""
        visited = set()
        tips = deque([tip])
        while tips:
            node_id = tips.popleft()
            while node_id is not None and node_id in self._nodes and node_id not in visited:
                visited.add(node_id)
                node = self._nodes[node_id]
                yield node
                if node.summarized_from is not None:
                    tips.append(node.summarized_from)
                node_id = node.parent

    def _trees_of(self, main: Iterable[Node]) -> set[Node]:
        """Return the nodes of every tree that holds part of this conversation, or a copy of it."""
        on_main = set(main)
        said = {node.message_id for node in on_main if not node.is_system}
        ours: set[Node] = set()
        for node_id, node in self._nodes.items():
            if node.parent not in self._nodes:
                tree = list(self._branch(node_id))
                if any(each in on_main or each.message_id in said for each in tree):
                    ours.update(tree)
        return ours

    def _branch(self, start: int) -> Iterator[Node]:
        visited = set()
        waiting = [start]
        while waiting:
            node_id = waiting.pop()
            if node_id not in visited:
                visited.add(node_id)
                waiting += reversed(self._children[node_id])
                yield self._nodes[node_id]


def extensions(message: Record) -> Record:
    return mapping(mapping(message.get("metadata")).get("extensions"))
