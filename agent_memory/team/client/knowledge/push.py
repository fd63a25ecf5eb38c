"""The next batch for the server: what has changed here, in the projects that are shared."""

from collections.abc import Collection
from dataclasses import dataclass, field

from agent_memory.memory import tables
from agent_memory.memory.model import Memory
from agent_memory.store.knowledge import Database, Sql, placeholders
from agent_memory.team import anchor_copy as anchor_copies
from agent_memory.team import memory_copy
from agent_memory.team.client.knowledge import state
from agent_memory.team.client.knowledge.boundary import Boundary
from agent_memory.team.client.knowledge.state import Entry
from agent_memory.team.protocol import Json, Scope

BATCH_CHARS = 1 << 20  # of memories' texts; the one that passes it is the last


@dataclass
class Batch:
    entries: list[Entry] = field(default_factory=list)  # as they were when it was made
    memories: list[Json] = field(default_factory=list)
    anchors: list[Json] = field(default_factory=list)
    removals: list[Json] = field(default_factory=list)
    retractions: list[Json] = field(default_factory=list)

    @property
    def offer(self) -> Json:
        return {name: some for name, some in vars(self).items() if some and name != "entries"}


def may_offer(memory: Memory) -> bool:
    """A teammate's words are theirs to send, unless they have become part of one's own memory."""
    return not (memory.owner and memory.author)


def enlist(db: Database, scope: Scope, projects: Collection[str]) -> None:
    """Before anything is sent: a `forget` must know of it even if no answer ever comes."""
    with db.reading() as sql:
        if not _unlisted(sql, projects):
            return
    with db.writing() as sql:
        for id, project in _unlisted(sql, projects):
            state.save(sql, Entry(id, scope, project))
            # It may have been left out of what was said of its anchors.
            sql.run(
                """UPDATE team_copies SET unsent = unsent + 1
                   WHERE id IN (SELECT anchor FROM anchor_attachments WHERE target = ?)""",
                id,
            )


def _unlisted(sql: Sql, projects: Collection[str]) -> list[tuple[str, str]]:
    own = f"""project IN {placeholders(len(projects))} AND owner IS NULL
              AND id NOT IN (SELECT id FROM team_copies)"""
    select = f"""SELECT id, project FROM memories WHERE {own} AND deleted = 0
                 UNION ALL SELECT id, project FROM anchors WHERE {own}"""
    return sql.rows(select, *projects, *projects)


def unsent(sql: Sql, scope: Scope, projects: Collection[str]) -> list[Entry]:
    """Removals, which need no share, then memories and then anchors, each in order of change."""
    where = f"""scope = ? AND (removal IS NOT NULL OR (
                    unsent > 0 AND project IN {placeholders(len(projects))}
                    AND id NOT IN (SELECT rival FROM memory_conflicts)))
                ORDER BY removal IS NULL, id LIKE 'anc%', unsent, id"""
    return state.entries(sql, where, scope, *projects)


def next_batch(sql: Sql, waiting: list[Entry], boundary: Boundary) -> Batch:
    batch, room = Batch(), BATCH_CHARS
    for entry in waiting:
        is_new = {"new": not entry.confirmed}
        batch.entries.append(entry)
        if entry.removal:
            batch.removals.append({"id": entry.id, "how": entry.removal})
        elif (memory := tables.get(sql, entry.id)) and memory.project == entry.project:
            if may_offer(memory):
                copy = boundary.memory(sql, memory_copy.MemoryCopy.of(sql, memory))
                copy = copy._replace(stamps=copy.stamps[-memory_copy.MAX_STAMPS :], retracted={})
                batch.memories.append(copy.as_json() | is_new)
                if (room := room - len(copy.version.text)) < 0:
                    break
        elif (
            anchor := anchor_copies.AnchorCopy.of(sql, entry.id)
        ) and anchor.anchor.project == entry.project:
            batch.anchors.append(boundary.anchor(sql, anchor).as_json() | is_new)
    return batch


def retractions(sql: Sql, scope: Scope, most: int) -> Batch:
    """The versions that `redact --rescan` has replaced."""
    select = """SELECT memory, stamp FROM memory_stamps JOIN team_copies ON id = memory
                WHERE scope = ? LIMIT ?"""
    rows = sql.rows(select, scope, most)
    return Batch(retractions=[{"id": id, "stamp": stamp} for id, stamp in rows])
