"""Builds the next batch for the server from what has changed here in shared projects."""

from collections.abc import Collection
from dataclasses import dataclass, field

from agent_memory.memory import tables, waiting
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Database, Sql, placeholders
from agent_memory.team import anchor_copy, memory_copy
from agent_memory.team.client.knowledge import state
from agent_memory.team.client.knowledge.reference_filter import ReferenceFilter
from agent_memory.team.client.knowledge.state import CopyState
from agent_memory.team.protocol import Json, Scope

BATCH_CHARS = 1 << 20  # of memories' texts; the one that passes it is the last


@dataclass
class Batch:
    """The changes that one call sends."""

    entries: list[CopyState] = field(default_factory=list)  # as they were when the batch was made
    memories: list[Json] = field(default_factory=list)
    anchors: list[Json] = field(default_factory=list)
    removals: list[Json] = field(default_factory=list)
    retractions: list[Json] = field(default_factory=list)

    @property
    def offer(self) -> Json:
        """The batch's part of the request."""
        lists = {
            "memories": self.memories,
            "anchors": self.anchors,
            "removals": self.removals,
            "retractions": self.retractions,
        }
        return {name: items for name, items in lists.items() if items}


def may_send(memory: Memory) -> bool:
    """Return whether this machine sends a memory's latest version.

    A teammate's words are theirs to send, unless they have become part of one's own memory.
    """
    return not (memory.owner and memory.author)


def track_new(db: Database, scope: Scope, projects: Collection[str]) -> None:
    """Start tracking one's own memories and anchors in these projects.

    This comes before sending, because a `forget` must know of a copy even if no answer comes.
    """
    with db.reading() as sql:
        if not _untracked(sql, projects):
            return
    with db.writing() as sql:
        for id, project in _untracked(sql, projects):
            state.save(sql, CopyState(id, scope, project))
            # Its anchors may have been sent without their attachments to it.
            sql.run(
                """UPDATE team_copies SET unsent = unsent + 1
                   WHERE id IN (SELECT anchor FROM anchor_attachments WHERE target = ?)""",
                id,
            )


def _untracked(sql: Sql, projects: Collection[str]) -> list[tuple[str, str]]:
    """Return the id and project of each of one's own things that has no `CopyState`."""
    own = f"""project IN {placeholders(len(projects))} AND owner IS NULL
              AND id NOT IN (SELECT id FROM team_copies)"""
    select = f"""SELECT id, project FROM memories WHERE {own} AND deleted = 0
                 UNION ALL SELECT id, project FROM anchors WHERE {own}"""
    return sql.rows(select, *projects, *projects)


def unsent(sql: Sql, scope: Scope, projects: Collection[str]) -> list[CopyState]:
    """Return what has to be sent: removals, then memories, then anchors, in order of change.

    A removal is sent even if its project is no longer shared.
    """
    where = f"""scope = ? AND (removal IS NOT NULL OR (
                    unsent > 0 AND project IN {placeholders(len(projects))}
                    AND id NOT IN ({waiting.RIVAL_IDS})))
                ORDER BY removal IS NULL, id LIKE 'anc%', unsent, id"""
    return state.select(sql, where, scope, *projects)


def next_batch(sql: Sql, entries: list[CopyState], reference_filter: ReferenceFilter) -> Batch:
    """Return a batch with the first of these unsent things, up to about `BATCH_CHARS`."""
    batch = Batch()
    room = BATCH_CHARS
    for entry in entries:
        batch.entries.append(entry)
        if entry.removal:
            batch.removals.append({"id": entry.id, "how": entry.removal})
            continue
        new_flag = {"new": not entry.confirmed}
        memory = tables.get(sql, entry.id)
        anchor = None if memory else anchor_copy.AnchorCopy.of(sql, entry.id)
        if memory and memory.project == entry.project and may_send(memory):
            copy = reference_filter.filter_memory(sql, memory_copy.MemoryCopy.of(sql, memory))
            copy = copy._replace(stamps=copy.stamps[-memory_copy.MAX_STAMPS :], retracted={})
            batch.memories.append(copy.as_json() | new_flag)
            room -= len(copy.version.text)
            if room < 0:
                break
        elif anchor and anchor.anchor.project == entry.project:
            batch.anchors.append(reference_filter.filter_anchor(sql, anchor).as_json() | new_flag)
    return batch


def retractions(sql: Sql, scope: Scope, limit: int) -> Batch:
    """Return a batch that names the versions that `redact --rescan` has replaced."""
    select = """SELECT memory, stamp FROM memory_stamps JOIN team_copies ON id = memory
                WHERE scope = ? LIMIT ?"""
    rows = sql.rows(select, scope, limit)
    return Batch(retractions=[{"id": id, "stamp": stamp} for id, stamp in rows])
