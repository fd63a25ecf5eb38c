"""Memory's tables. The rules are in `memories.py`."""

import json
from collections.abc import Collection
from itertools import count

from agent_memory.memory import word_index
from agent_memory.memory.markdown import summary
from agent_memory.memory.model import Link, LinkStatus, Memory, Version
from agent_memory.store import change_log
from agent_memory.store.knowledge import Row, Sql, placeholders

_SELECT = f"SELECT {', '.join(Memory._fields)} FROM memories"
_SELECT_VERSIONS = f"SELECT {', '.join(Version._fields)} FROM memory_versions"
_AT_ONCE = 10_000  # a statement takes only so many parameters
IS_CURRENT = """deleted = 0 AND NOT EXISTS (
    SELECT 1 FROM memory_links WHERE target = memories.id AND relation = 'supersedes')"""


def select(sql: Sql, where: str, *parameters: object) -> list[Memory]:
    return [Memory(*row) for row in sql.rows(f"{_SELECT} WHERE {where}", *parameters)]


def get(sql: Sql, id: str) -> Memory | None:
    """Living or deleted."""
    return next(iter(select(sql, "id = ?", id)), None)


def by_ids(sql: Sql, ids: Collection[str]) -> dict[str, Memory]:
    """The living ones."""
    found = select(sql, f"id IN {placeholders(len(ids))} AND deleted = 0", *ids)
    return {memory.id: memory for memory in found}


def named(sql: Sql, project: str, name: str) -> Memory | None:
    return next(iter(select(sql, "project = ? AND name = ? AND deleted = 0", project, name)), None)


def inside(sql: Sql, project: str, folder: str, deleted: bool = False) -> list[Memory]:
    if not folder:
        return select(sql, "project = ? AND deleted = ?", project, int(deleted))
    where = "project = ? AND name > ? AND name < ? AND deleted = ?"
    # 0 is the character after /
    return select(sql, where, project, f"{folder}/", f"{folder}0", int(deleted))


def in_the_way(sql: Sql, project: str, name: str, own_id: str = "") -> Memory | None:
    """A memory at that path, above it or inside it."""
    parts = name.split("/")
    above = (named(sql, project, "/".join(parts[: depth + 1])) for depth in range(len(parts)))
    return next((m for m in [*above, *inside(sql, project, name)] if m and m.id != own_id), None)


def latest(sql: Sql, memory: Memory) -> Version:
    where = "WHERE memory = ? AND version = ?"
    return _version(sql.rows(f"{_SELECT_VERSIONS} {where}", memory.id, memory.version)[0])


def written(sql: Sql, memory: Memory) -> Version:
    """The latest version, as it was before any pinning."""
    if (last := latest(sql, memory)).action not in ("pin", "unpin"):
        return last
    first = next(each for each in versions(sql, memory.id) if each.stamp == last.stamp)
    return first._replace(action="edit") if first.action in ("pin", "unpin") else first


def versions(sql: Sql, id: str) -> list[Version]:
    rows = sql.rows(f"{_SELECT_VERSIONS} WHERE memory = ? ORDER BY version", id)
    return list(map(_version, rows))


def stamps(sql: Sql, id: str) -> list[str]:
    """Those of its versions, and of any that it is known to have come from."""
    select = """SELECT stamp FROM (
                    SELECT stamp, version FROM memory_versions WHERE memory = ?1
                    UNION ALL SELECT stamp, 0 FROM memory_stamps WHERE memory = ?1
                ) AS known ORDER BY version, stamp"""
    return [stamp for (stamp,) in sql.rows(select, id)]


def add_stamp(sql: Sql, id: str, stamp: str, fate: str) -> None:
    sql.run("INSERT INTO memory_stamps VALUES (?, ?, ?) ON CONFLICT DO NOTHING", id, stamp, fate)


def standings(sql: Sql, ids: Collection[str]) -> dict[str, LinkStatus]:
    if len(ids) > _AT_ONCE:
        ids = list(ids)
        return standings(sql, ids[:_AT_ONCE]) | standings(sql, ids[_AT_ONCE:])
    among = placeholders(len(ids))
    said = sql.rows(
        f"""SELECT target, relation, memory FROM memory_links WHERE target IN {among} UNION
            SELECT memory, relation, target FROM memory_links
            WHERE memory IN {among} AND relation = 'contradicts' ORDER BY 3""",
        *(*ids, *ids),
    )
    others = by_ids(sql, {other for _, _, other in said})
    current = {
        m.id for m in select(sql, f"id IN {placeholders(len(others))} AND {IS_CURRENT}", *others)
    }
    found = {id: LinkStatus([], [], []) for id in ids}
    for id, relation, other in said:
        if relation == "supersedes":
            found[id].superseded_by.append(others[other])
        elif other in current:
            standing = found[id]
            side = standing.supported_by if relation == "supports" else standing.contradicted_by
            side.append(others[other])
    return found


def supersedes(sql: Sql, newer: str, older: str) -> bool:
    """Directly or through others. It walks up from `older`, which seldom has far to go."""
    walk = """WITH RECURSIVE later (id) AS (
                  SELECT memory FROM memory_links WHERE target = ? AND relation = 'supersedes'
                  UNION SELECT memory FROM memory_links, later
                  WHERE target = later.id AND relation = 'supersedes')
              SELECT 1 FROM later WHERE id = ?"""
    return newer == older or bool(sql.rows(walk, older, newer))


def is_linked_to(sql: Sql, id: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM memory_links WHERE target = ? LIMIT 1", id))


def save(sql: Sql, memory: Memory, version: Version) -> None:
    """Make a version the latest."""
    add_version(sql, memory.id, version)
    change_log.note(sql, memory.id)
    sql.run("DELETE FROM memories WHERE id = ?", memory.id)
    row = [int(value) if isinstance(value, bool) else value for value in memory]
    sql.run(f"INSERT INTO memories VALUES {placeholders(len(row))}", *row)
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
    """As `save`, for a version that was written elsewhere or earlier. It gets the next number."""
    version = version._replace(version=memory.version + 1)
    names = ("version", "type", "agent", "session", "at", "author")
    facts = {name: getattr(version, name) for name in names}
    save(sql, memory := memory._replace(summary=summary(version.text), **facts), version)
    return memory


def rewrite(sql: Sql, memory: Memory, versions: list[Version]) -> Memory:
    """These become its whole history."""
    sql.run("DELETE FROM memory_versions WHERE memory = ?", memory.id)
    for number, version in enumerate(versions[:-1], 1):
        add_version(sql, memory.id, version._replace(version=number))
    return append(sql, memory._replace(version=len(versions) - 1), versions[-1])


def with_a_free_name(sql: Sql, memory: Memory) -> Memory:
    """Two machines may each have made a memory at one path. Both stay."""
    ending = memory.parts[-1][-40:]
    spares = (f"{memory.id}-{'' if n == 1 else f'{n}-'}{ending}" for n in count(1))
    while not memory.deleted and in_the_way(sql, memory.project, memory.name, memory.id):
        memory = memory._replace(name=next(spares))
    return memory


def add_version(sql: Sql, id: str, version: Version) -> None:
    row = [json.dumps(value) if isinstance(value, tuple) else value for value in version]
    sql.run(f"INSERT INTO memory_versions VALUES {placeholders(len(row) + 1)}", id, *row)


def reindex(sql: Sql) -> None:
    for memory in select(sql, "deleted = 0 ORDER BY at"):
        word_index.remove(sql, memory.id)
        word_index.add(sql, memory.id, memory.name, latest(sql, memory).text)


def erase(sql: Sql, id: str) -> None:
    word_index.remove(sql, id)
    change_log.note(sql, id)
    sql.run("DELETE FROM memory_stamps WHERE memory = ?", id)
    sql.run("DELETE FROM memory_kept_versions WHERE memory = ?", id)
    sql.run("DELETE FROM memory_conflicts WHERE id = ?", id)
    sql.run("DELETE FROM memories WHERE id = ?", id)
    sql.run("DELETE FROM memory_versions WHERE memory = ?", id)
    sql.run("DELETE FROM memory_links WHERE memory = ?", id)


def _version(row: Row) -> Version:
    links = tuple(Link(*pair) for pair in json.loads(row[4]))
    return Version(*row)._replace(links=links)
