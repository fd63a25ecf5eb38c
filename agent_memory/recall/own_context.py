"""Finds the turns that a calling session still has in its context, which a search leaves out."""

from agent_memory.connect.registry import AGENTS
from pipeline.kinds import COMPACTED
from pipeline.text import digest, storable
from sinks.history import History
from sinks.rows import ABANDONED, SessionRow

RECENT_TURNS = 30  # are taken to be in the context of an agent that records no compaction

_LIVE = f"flags & {ABANDONED} = 0"


def turns_in_context(history: History, name: str | None) -> set[int]:
    """Return the ids of a session's turns since its last compaction, less any that were rewound.

    The turns that it copied from a parent count in the parent too. A sub-agent calls under its
    parent's name, so those that are still at work are included.
    """
    found: set[int] = set()
    for session in history.sessions("name = ?", storable(name)) if name else ():
        found |= _own_and_originals(history, session)
        for child in history.children_of(session):
            if child.relation == "subagent" and (child.updated_at or 0) > (session.updated_at or 0):
                found |= _own_and_originals(history, child)
    return found


def _own_and_originals(history: History, session: SessionRow) -> set[int]:
    rows = history.sql.rows
    last_compaction = f"""SELECT position FROM turns WHERE session = ? AND digest = ?
                          AND kind = 'context' AND {_LIVE} ORDER BY position DESC LIMIT 1"""
    positions = [position for (position,) in rows(last_compaction, session.id, digest(COMPACTED))]
    since = f"SELECT id, key FROM turns WHERE session = ? AND position > ? AND {_LIVE}"
    agent = AGENTS.get(session.agent)
    if not (agent and agent.records_compaction):
        since += f" ORDER BY position DESC LIMIT {RECENT_TURNS}"
    keys = dict(rows(since, session.id, max(positions, default=-(2**31))))
    found = set(keys)
    originals = f"SELECT id FROM turns WHERE session = ? AND key {history.sql.among}"
    for ancestor in _ancestors(history, session):
        found.update(id for (id,) in rows(originals, ancestor, list(keys.values())))
    return found


def _ancestors(history: History, session: SessionRow) -> set[int]:
    ids: set[int] = set()
    while session.parent and (parent := history.parent_of(session)) and parent.id not in ids:
        ids.add(parent.id)
        session = parent
    return ids
