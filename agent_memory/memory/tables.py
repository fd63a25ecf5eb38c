"""Reads and writes memory's tables. The rules are in `service.py`."""

import json
from collections.abc import Collection
from itertools import count

from agent_memory.memory import word_index
from agent_memory.memory.model import Link, LinkStatus, Memory, Version
from agent_memory.store import change_log
from agent_memory.store.knowledge import Row, Sql, placeholders

_SELECT = f"SELECT {', '.join(Memory._fields)} FROM memories"
_SELECT_VERSIONS = f"SELECT {', '.join(Version._fields)} FROM memory_versions"
_MAX_IDS = 10_000  # a statement takes only so many parameters
IS_CURRENT = """deleted = 0 AND NOT EXISTS (
    SELECT 1 FROM memory_links WHERE target = memories.id AND relation = 'supersedes')"""


def select(sql: Sql, where: str, *parameters: object) -> list[Memory]:
    """Return the memories that satisfy a SQL condition."""
    return [Memory(*row) for row in sql.rows(f"{_SELECT} WHERE {where}", *parameters)]


def get(sql: Sql, id: str) -> Memory | None:
    """Return the memory with this id, even if it is deleted."""
    return next(iter(select(sql, "id = ?", id)), None)


def by_ids(sql: Sql, ids: Collection[str]) -> dict[str, Memory]:
    """Return those of these memories that are not deleted, by id."""
    found = select(sql, f"id IN {placeholders(len(ids))} AND deleted = 0", *ids)
    return {memory.id: memory for memory in found}


def by_name(sql: Sql, project: str, name: str) -> Memory | None:
    """Return the memory at a path, unless it is deleted."""
    return next(iter(select(sql, "project = ? AND name = ? AND deleted = 0", project, name)), None)


def in_folder(sql: Sql, project: str, folder: str, deleted: bool = False) -> list[Memory]:
    """Return the memories at any depth in one of a project's folders."""
    if not folder:
        return select(sql, "project = ? AND deleted = ?", project, int(deleted))
    where = "project = ? AND name > ? AND name < ? AND deleted = ?"
    # 0 is the character after /
    return select(sql, where, project, f"{folder}/", f"{folder}0", int(deleted))


def blocking_memory(sql: Sql, project: str, name: str, own_id: str = "") -> Memory | None:
    """Return another memory that is at a path, above it or inside it."""
    parts = name.split("/")
    above = (by_name(sql, project, "/".join(parts[: depth + 1])) for depth in range(len(parts)))
    return next((m for m in [*above, *in_folder(sql, project, name)] if m and m.id != own_id), None)


def latest(sql: Sql, memory: Memory) -> Version:
    """Return a memory's latest version."""
    where = "WHERE memory = ? AND version = ?"
    return _to_version(sql.rows(f"{_SELECT_VERSIONS} {where}", memory.id, memory.version)[0])


def last_edit(sql: Sql, memory: Memory) -> Version:
    """Return a memory's latest version, as it was before any pinning or unpinning."""
    last = latest(sql, memory)
    if last.action not in ("pin", "unpin"):
        return last
    first = next(each for each in versions(sql, memory.id) if each.stamp == last.stamp)
    return first._replace(action="edit") if first.action in ("pin", "unpin") else first


def versions(sql: Sql, id: str) -> list[Version]:
    """Return a memory's versions, oldest first."""
    rows = sql.rows(f"{_SELECT_VERSIONS} WHERE memory = ? ORDER BY version", id)
    return list(map(_to_version, rows))


def stamps(sql: Sql, id: str) -> list[str]:
    """Return the stamps of a memory's versions, and of earlier ones whose text is not here."""
    select = """SELECT stamp FROM (
                    SELECT stamp, version FROM memory_versions WHERE memory = ?1
                    UNION ALL SELECT stamp, 0 FROM memory_stamps WHERE memory = ?1
                ) AS known ORDER BY version, stamp"""
    return [stamp for (stamp,) in sql.rows(select, id)]


def add_stamp(sql: Sql, id: str, stamp: str, fate: str) -> None:
    """Record a version whose text is not here. `fate` is earlier, withdrawn or forgotten."""
    sql.run("INSERT INTO memory_stamps VALUES (?, ?, ?) ON CONFLICT DO NOTHING", id, stamp, fate)


def link_statuses(sql: Sql, ids: Collection[str]) -> dict[str, LinkStatus]:
    """Return, by id, which memories supersede, contradict or support each of these."""
    if len(ids) > _MAX_IDS:
        ids = list(ids)
        return link_statuses(sql, ids[:_MAX_IDS]) | link_statuses(sql, ids[_MAX_IDS:])
    among = placeholders(len(ids))
    links = sql.rows(
        f"""SELECT target, relation, memory FROM memory_links WHERE target IN {among} UNION
            SELECT memory, relation, target FROM memory_links
            WHERE memory IN {among} AND relation = 'contradicts' ORDER BY 3""",
        *ids,
        *ids,
    )
    others = by_ids(sql, {other for _, _, other in links})
    current = {
        m.id for m in select(sql, f"id IN {placeholders(len(others))} AND {IS_CURRENT}", *others)
    }
    found = {id: LinkStatus([], [], []) for id in ids}
    for id, relation, other in links:
        if relation == "supersedes":
            found[id].superseded_by.append(others[other])
        elif other in current:
            status = found[id]
            side = status.supported_by if relation == "supports" else status.contradicted_by
            side.append(others[other])
    return found


def supersedes(sql: Sql, newer: str, older: str) -> bool:
    """Return whether one memory supersedes another, directly or through others.

    The query walks up from `older`, which seldom has far to go.
    """
    walk = """WITH RECURSIVE later (id) AS (
                  SELECT memory FROM memory_links WHERE target = ? AND relation = 'supersedes'
                  UNION SELECT memory FROM memory_links, later
                  WHERE target = later.id AND relation = 'supersedes')
              SELECT 1 FROM later WHERE id = ?"""
    return newer == older or bool(sql.rows(walk, older, newer))


def is_linked_to(sql: Sql, id: str) -> bool:
    """Return whether any memory links to this one."""
    return bool(sql.rows("SELECT 1 FROM memory_links WHERE target = ? LIMIT 1", id))


def save(sql: Sql, memory: Memory, version: Version) -> None:
    """Store a version as a memory's latest, and update its links and the index."""
    add_version(sql, memory.id, version)
    sql.run("DELETE FROM memories WHERE id = ?", memory.id)
    row = [int(value) if isinstance(value, bool) else value for value in memory]
    sql.run(f"INSERT INTO memories VALUES {placeholders(len(row))}", *row)
    change_log.record_change(sql, memory.id)
    sql.run("DELETE FROM memory_links WHERE memory = ?", memory.id)
    word_index.remove(sql, memory.id)
    if not memory.deleted:
        for link in version.links:
            if link.relation != "supersedes" or _may_supersede(sql, memory, link.target):
                sql.run("INSERT INTO memory_links VALUES (?, ?, ?)", memory.id, *link)
        word_index.add(sql, memory.id, memory.name, version.text)


def _may_supersede(sql: Sql, memory: Memory, older: str) -> bool:
    if memory.teammate and select(sql, "id = ? AND pinned = 1", older):
        return False
    # Two machines may each have superseded the other's. A circle would hide them both.
    return not supersedes(sql, older, memory.id)


def append(sql: Sql, memory: Memory, version: Version) -> Memory:
    """Store a version under the memory's next number, and return the updated memory."""
    from agent_memory.memory.markdown import summary  # a start hook only reads

    version = version._replace(version=memory.version + 1)
    names = ("version", "type", "agent", "session", "at", "author")
    fields = {name: getattr(version, name) for name in names}
    memory = memory._replace(summary=summary(version.text), **fields)
    save(sql, memory, version)
    return memory


def rewrite(sql: Sql, memory: Memory, versions: list[Version]) -> Memory:
    """Replace a memory's whole history with these versions, and return the updated memory."""
    sql.run("DELETE FROM memory_versions WHERE memory = ?", memory.id)
    for number, version in enumerate(versions[:-1], 1):
        add_version(sql, memory.id, version._replace(version=number))
    return append(sql, memory._replace(version=len(versions) - 1), versions[-1])


def with_free_name(sql: Sql, memory: Memory) -> Memory:
    """Return the memory, renamed if another blocks its path.

    Two machines may each have made a memory at one path, and both are kept.
    """
    ending = memory.parts[-1][-40:]
    candidates = (f"{memory.id}-{'' if n == 1 else f'{n}-'}{ending}" for n in count(1))
    while not memory.deleted and blocking_memory(sql, memory.project, memory.name, memory.id):
        memory = memory._replace(name=next(candidates))
    return memory


def add_version(sql: Sql, id: str, version: Version) -> None:
    """Insert a version's row, and change nothing else."""
    row = [json.dumps(value) if isinstance(value, tuple) else value for value in version]
    sql.run(f"INSERT INTO memory_versions VALUES {placeholders(len(row) + 1)}", id, *row)


def reindex(sql: Sql) -> None:
    """Rebuild the full-text index of all memories."""
    for memory in select(sql, "deleted = 0 ORDER BY at"):
        word_index.remove(sql, memory.id)
        word_index.add(sql, memory.id, memory.name, latest(sql, memory).text)


def erase(sql: Sql, id: str) -> None:
    """Delete a memory with its versions, its links and any text that waits under its id."""
    word_index.remove(sql, id)
    sql.run("DELETE FROM memory_stamps WHERE memory = ?", id)
    sql.run("DELETE FROM memory_conflicts WHERE id = ?", id)
    sql.run("DELETE FROM memories WHERE id = ?", id)
    sql.run("DELETE FROM memory_versions WHERE memory = ?", id)
    sql.run("DELETE FROM memory_links WHERE memory = ?", id)
    change_log.record_change(sql, id)


def retarget_links(sql: Sql, old: str, new: str) -> None:
    """Point the links to one id at another, in every version of the memories that have one."""
    sql.run("UPDATE memory_links SET target = ? WHERE target = ?", new, old)
    update = """UPDATE memory_versions SET links = replace(links, ?1, ?2)
                WHERE memory IN (SELECT memory FROM memory_links WHERE target = ?2)"""
    sql.run(update, old, new)


def _to_version(row: Row) -> Version:
    fields = dict(zip(Version._fields, row, strict=True))
    fields["links"] = tuple(Link(*pair) for pair in json.loads(fields["links"]))
    return Version(**fields)
