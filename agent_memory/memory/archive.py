"""Memory as a `Subject`: exported with every version, merged, redacted again and forgotten."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from agent_memory.core.text import counted
from agent_memory.core.times import rfc3339
from agent_memory.memory import tables
from agent_memory.memory.model import (
    ID,
    MAX_STORED_BYTES,
    RELATIONS,
    STAMP_PREFIX,
    TYPES,
    Link,
    Memory,
    Version,
    folder_of,
)
from agent_memory.memory.paths import segments
from agent_memory.store import change_log
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.ids import derived_id, new_id
from agent_memory.store.knowledge import Sql
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from pipeline.refs import REF
from pipeline.text import digest
from sources.fields import choice_field, flag_field, objects_field, text_field, time_field

RECORD_TYPE = "memory"
STAMP = re.compile(rf"{STAMP_PREFIX}_[0-9a-z_]{{1,30}}")


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    for memory in tables.select(sql, "1 = 1 ORDER BY id"):
        yield record_of(memory, tables.versions(sql, memory.id))


def record_of(memory: Memory, versions: list[Version]) -> dict[str, Any]:
    return {
        "id": memory.id,
        "project": memory.project or None,
        "name": memory.name,
        "pinned": bool(memory.pinned),
        "deleted": bool(memory.deleted),
        "origin": memory.origin,
        "owner": memory.owner,
        "versions": list(map(version_json, versions)),
    }


def version_json(version: Version) -> dict[str, Any]:
    links = [link._asdict() for link in version.links]
    return version._asdict() | {"at": rfc3339(version.at), "links": links}


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Where both sides changed a memory, all versions are kept, and the latest is the current."""
    theirs, given = parse(record, redactor)
    if is_forgotten(sql, theirs.id):
        return False
    ours = tables.get(sql, theirs.id)
    held = tables.versions(sql, theirs.id)
    known = set(map(_identity, held))
    if not (new := [version for version in given if _identity(version) not in known]):
        return False
    is_ahead = len(given) - len(new) == len(held)  # whatever the two clocks said
    versions = given if is_ahead else sorted([*held, *new], key=_identity)
    if not by.is_person:
        _spare_pins(sql, theirs.id, new)
    elif ours and ours.pinned and _overrides_pin(versions, new):
        versions.append(held[-1]._replace(action="pin", at=max(v.at for v in versions) + 1))
    memory = theirs if not ours or versions[-1] in new else ours
    if memory is theirs:
        origin = (ours and ours.origin) or theirs.origin
        owner, conflict = (ours or theirs).owner, (ours or theirs).conflict
        pinned = theirs.pinned and by.is_person and not (origin or owner or versions[-1].author)
        memory = theirs._replace(origin=origin, pinned=pinned, owner=owner, conflict=conflict)
    tables.rewrite(sql, tables.with_a_free_name(sql, memory), versions)
    return True


def _spare_pins(sql: Sql, id: str, new: list[Version]) -> None:
    older = {link.target for each in new for link in each.links if link.relation == "supersedes"}
    if any(tables.select(sql, "id = ? AND pinned = 1", each) for each in (id, *older)):
        raise BadRecordError("it changes a pinned memory, which only the person does")


def _overrides_pin(versions: list[Version], new: list[Version]) -> bool:
    """Whether the last word is an agent's or a teammate's, who had not heard of the pin."""
    by_person = [each.action for each in versions if not (each.agent or each.author)]
    pins = [action for action in by_person if action in ("pin", "unpin", "delete")]
    last = versions[-1]
    return last in new and bool(last.agent or last.author) and pins[-1:] in ([], ["pin"])


def redact(sql: Sql, redactor: Redactor) -> int:
    changed = 0
    for memory in tables.select(sql, "1 = 1"):
        held = tables.versions(sql, memory.id)
        clean = [_redacted(version, redactor) for version in held]
        origin = memory.origin and redactor.redact(memory.origin)
        renamed = memory._replace(name=redactor.redact(memory.name), origin=origin)
        if (renamed, clean) != (memory, held):
            if change_log.has_copy(sql, memory.id):
                clean = _restamped(sql, memory.id, held, clean)
            tables.rewrite(sql, tables.with_a_free_name(sql, renamed), clean)
            changed += 1
    for id, copy in sql.rows("SELECT id, copy FROM memory_conflicts"):
        record = json.loads(copy)
        if (clean_record := record | record_of(*parse(record, redactor))) != record:
            update = "UPDATE memory_conflicts SET copy = ? WHERE id = ?"
            changed += sql.run(update, json.dumps(clean_record), id)
    return changed


def _restamped(sql: Sql, id: str, held: list[Version], clean: list[Version]) -> list[Version]:
    """One's own versions that have changed are new to a team server, which must drop the old."""
    stale = {
        old.stamp for old, new in zip(held, clean, strict=True) if old != new and not old.author
    }
    fresh = {stamp: new_id(STAMP_PREFIX) for stamp in stale}
    for stamp in stale:
        tables.add_stamp(sql, id, stamp, "forgotten")
    return [each._replace(stamp=fresh.get(each.stamp, each.stamp)) for each in clean]


def doomed(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """A memory goes with the session or the time in which it was first written."""
    first = sql.rows("SELECT memory, session, at FROM memory_versions WHERE version = 1")
    began = {id: (session, at) for id, session, at in first}
    return {
        memory.id: f"{memory.path} ({counted(memory.version, 'version')})"
        for memory in tables.select(sql, "1 = 1 ORDER BY project, name")
        if request.id in (memory.id, memory.path)
        or request.covers(memory.project, *began[memory.id])
    }


def edited_in(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """The paths of memories that were changed there or then, by id."""
    memories = {memory.id: memory for memory in tables.select(sql, "1 = 1")}
    edits = sql.rows("SELECT memory, session, at FROM memory_versions ORDER BY at")
    return {
        id: memories[id].path
        for id, session, at in edits
        if request.covers(memories[id].project, session, at)
    }


def forget(sql: Sql, ids: Collection[str]) -> None:
    for memory in tables.select(sql, "1 = 1"):
        if memory.id in ids:
            forget_one(sql, memory.id)


def forget_one(sql: Sql, id: str) -> None:
    note = "INSERT INTO memory_forgotten VALUES (?, ?) ON CONFLICT DO NOTHING"
    sql.run(note, id, digest(tables.versions(sql, id)[0].text))
    tables.erase(sql, id)
    change_log.note_removal(sql, id, "forgotten")


def is_forgotten(sql: Sql, id: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM memory_forgotten WHERE id = ?", id))


def forgotten_digests(sql: Sql) -> set[int]:
    """Of the texts that forgotten memories began with."""
    return {each for (each,) in sql.rows("SELECT digest FROM memory_forgotten")}


def _identity(version: Version) -> tuple[object, ...]:
    return version.at, version.action, version.text, version.type, version.links


def _redacted(version: Version, redactor: Redactor) -> Version:
    return version._replace(text=redactor.redact(version.text), path=redactor.redact(version.path))


def parse(record: dict[str, Any], redactor: Redactor) -> tuple[Memory, list[Version]]:
    id, name = text_field(record, "id") or "", redactor.redact(text_field(record, "name") or "")
    project, origin = text_field(record, "project") or "", text_field(record, "origin")
    versions = [_redacted(_version(each), redactor) for each in objects_field(record, "versions")]
    if not (ID.fullmatch(id) and name and versions):
        raise BadRecordError("a memory needs a valid `id`, `name` and `versions`")
    parts = segments(f"{folder_of(project)}/{name}")
    if "/".join(parts[2 * bool(project) :]) != name or (parts[0] == "projects") != bool(project):
        raise BadRecordError("`name` is not a path within the project's folder")
    deleted = bool(flag_field(record, "deleted"))
    pinned = bool(flag_field(record, "pinned")) and not deleted
    origin = origin and redactor.redact(origin)
    memory = Memory(id, project, name, 0, "note", "", pinned, deleted, origin, "", "", 0)
    return memory._replace(owner=text_field(record, "owner")), versions


def _version(record: dict[str, Any]) -> Version:
    text, at = text_field(record, "text"), time_field(record, "at")
    if text is None or at is None or len(text.encode()) > MAX_STORED_BYTES:
        raise BadRecordError("a version needs an `at`, and a `text` within the limit")
    links = tuple(dict.fromkeys(map(_link, objects_field(record, "links"))))
    action, path = text_field(record, "action") or "edit", text_field(record, "path") or ""
    writer = text_field(record, "agent"), text_field(record, "session")
    stamp = text_field(record, "stamp") or derived_id(STAMP_PREFIX, f"{at} {action} {text}")
    if not STAMP.fullmatch(stamp):
        raise BadRecordError("`stamp` is not as `export` writes it")
    type, author = choice_field(record, "type", TYPES), text_field(record, "author")
    return Version(0, action, path, type, links, *writer, at, text, author, stamp)


def _link(record: dict[str, Any]) -> Link:
    link = Link(choice_field(record, "relation", RELATIONS), text_field(record, "target") or "")
    if not (REF if link.relation == "cites" else ID).fullmatch(link.target):
        raise BadRecordError("a link's `target` is not a ref or a memory's id")
    return link
