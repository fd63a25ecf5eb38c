"""Makes the marks that record forgotten knowledge, and applies them to a database.

A mark holds only ids and digests, never the forgotten text.
"""

import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple

from agent_memory.archive.subjects import SUBJECTS
from agent_memory.core.home import Home
from agent_memory.memory import drafts, tables, waiting
from agent_memory.memory.archive import mark_forgotten
from agent_memory.memory.model import ROOT, Memory, Version
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.knowledge import Sql
from pipeline.clock import DAY, MINUTE
from pipeline.text import digest
from sinks.rows import ForgetRule
from sinks.sqlite.history import all_sessions
from sinks.sqlite.removal import forget, memory_calls, text_scan
from sinks.sqlite.removal.removal_log import MemoryMark, RemovalRecord

MIN_DISTINCTIVE_CHARS = 16  # a shorter text could be in a call by chance


class MemoryToForget(NamedTuple):
    """A memory's mark, with the versions that it was made from."""

    mark: MemoryMark
    versions: list[Version]


def memories_to_forget(sql: Sql, ids: Collection[str], now: int) -> list[MemoryToForget]:
    """Return the mark and the versions of each of these ids that is a memory's."""
    memories = [memory for memory in tables.select(sql, "1 = 1") if memory.id in ids]
    histories = [(memory, tables.versions(sql, memory.id)) for memory in memories]
    return [
        MemoryToForget(_make_mark(memory, versions, now), versions)
        for memory, versions in histories
    ]


def conflicts_to_forget(sql: Sql, request: DeleteRequest) -> list[tuple[str, str]]:
    """Return the id and stamp of each text that waits in a conflict and a request covers."""
    return [
        (memory.id, version.stamp)
        for memory, version in waiting.texts(sql)
        if request.covers(memory.project, version.session, version.at)
    ]


def calls_that_wrote(
    db: sqlite3.Connection, memories: Sequence[MemoryToForget]
) -> list[ForgetRule]:
    """Return rules for the stored calls that wrote these memories.

    In a session that wrote one, any other call that holds a whole version goes too: that is how a
    file is made for `memory edit --from`.
    """
    if not memories:
        return []
    turns = []
    writers = {version.session for each in memories for version in each.versions}
    for session, turn, write in text_scan.memory_writes(db):
        if any(memory_calls.targets_memory(write, each.mark, session.project) for each in memories):
            turns.append(turn)
            writers.add(session.name)
    texts = {version.text.strip() for each in memories for version in each.versions}
    distinctive = [text.encode() for text in texts if len(text) >= MIN_DISTINCTIVE_CHARS]
    for session in all_sessions(db):
        if session.name in writers:
            holding = text_scan.calls_holding(db, session.id, distinctive)
            turns += [turn for turn in holding if turn.kind == "tool_call"]
    return list(dict.fromkeys(rule for turn in turns for rule in forget.turn_rules(turn)))


def apply_marks(sql: Sql, home: Home, records: Sequence[RemovalRecord]) -> bool:
    """Remove the knowledge that these records name. Returns whether they name any."""
    ids = {id for record in records for id in record.knowledge}
    drafts.forget(home, ids)
    for subject in SUBJECTS:
        subject.forget(sql, ids)
    for record in records:
        for memory in record.memories:
            mark_forgotten(sql, memory.id, memory.digest)
    conflicts = {tuple(each) for record in records for each in record.conflicts}
    if conflicts:
        for text in waiting.texts(sql):
            if (text.memory.id, text.version.stamp) in conflicts:
                waiting.remove(sql, text.memory.id)
    waiting.update_conflict_flags(sql)
    return bool(ids or conflicts)


def _make_mark(memory: Memory, versions: list[Version], now: int) -> MemoryMark:
    """Return the digests and times by which the calls that wrote a memory are recognized."""
    paths = {memory.path, *(version.path for version in versions)}
    below_root = {path.removeprefix(f"{ROOT}/") for path in paths}
    names = {
        path.split("/", 2)[-1] if path.startswith("projects/") else path for path in below_root
    }
    return MemoryMark(
        id=memory.id,
        digest=digest(versions[0].text),
        project=digest(memory.project) if memory.project else 0,
        paths=sorted(map(memory_calls.path_digest, {memory.id, *paths, *below_root - names})),
        names=sorted(map(memory_calls.path_digest, names)),
        texts=memory_calls.text_marks(version.text for version in versions),
        # A call may wait long for permission, and an agent may note its time a little late.
        since=versions[0].at - DAY,
        until=min(now, versions[-1].at + MINUTE),
    )
