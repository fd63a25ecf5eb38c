"""Exports, imports, redacts and forgets memories. This module is an `Archivable`."""

from collections.abc import Collection, Iterator
from typing import Any

from agent_memory.core.text import format_count
from agent_memory.memory import tables, waiting
from agent_memory.memory.model import (
    STAMP_PREFIX,
    Version,
)
from agent_memory.memory.records import parse_memory, redact_version, to_record
from agent_memory.store import change_log
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from pipeline.text import digest

RECORD_TYPE = "memory"


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    """Yield the export record of each memory, with every version."""
    for memory in tables.select(sql, "1 = 1 ORDER BY id"):
        yield to_record(memory, tables.versions(sql, memory.id))


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Import one record, and return whether it added anything.

    If both stores have changed the memory, every version is kept and the latest becomes current.
    """
    imported, imported_versions = parse_memory(record, redactor)
    if is_forgotten(sql, imported.id):
        return False
    stored = tables.get(sql, imported.id)
    stored_versions = tables.versions(sql, imported.id)
    known = set(map(_identity, stored_versions))
    new = [version for version in imported_versions if _identity(version) not in known]
    if not new:
        return False
    if len(imported_versions) - len(new) == len(stored_versions):
        versions = imported_versions  # they continue this history, whatever the two clocks said
    else:
        versions = sorted([*stored_versions, *new], key=_identity)
    if not by.is_person:
        _refuse_change_to_pinned(sql, imported.id, new)
    elif stored and stored.pinned and _overrides_pin(versions, new):
        after_all = max(version.at for version in versions) + 1
        versions.append(stored_versions[-1]._replace(action="pin", at=after_all))
    if stored and versions[-1] not in new:
        memory = stored
    else:
        earlier = stored or imported
        origin = earlier.origin or imported.origin
        others_can_change = origin or earlier.owner or versions[-1].author
        memory = imported._replace(
            origin=origin,
            pinned=imported.pinned and by.is_person and not others_can_change,
            owner=earlier.owner,
            conflict=earlier.conflict,
        )
    tables.rewrite(sql, tables.with_free_name(sql, memory), versions)
    return True


def _refuse_change_to_pinned(sql: Sql, id: str, new: list[Version]) -> None:
    """Raise if the new versions change or supersede a pinned memory."""
    older = {link.target for each in new for link in each.links if link.relation == "supersedes"}
    if any(tables.select(sql, "id = ? AND pinned = 1", each) for each in (id, *older)):
        raise BadRecordError("it changes a pinned memory, which only the person does")


def _overrides_pin(versions: list[Version], new: list[Version]) -> bool:
    """Return whether the last version is by an agent or teammate who never saw the pin."""
    by_person = [each.action for each in versions if not (each.agent or each.author)]
    pins = [action for action in by_person if action in ("pin", "unpin", "delete")]
    last = versions[-1]
    return last in new and bool(last.agent or last.author) and pins[-1:] in ([], ["pin"])


def redact(sql: Sql, redactor: Redactor) -> int:
    """Redact every version and waiting text again, and return how many memories changed."""
    changed = 0
    for memory in tables.select(sql, "1 = 1"):
        stored = tables.versions(sql, memory.id)
        redacted = [redact_version(version, redactor) for version in stored]
        origin = memory.origin and redactor.redact(memory.origin)
        renamed = memory._replace(name=redactor.redact(memory.name), origin=origin)
        if renamed != memory or redacted != stored:
            if change_log.is_replicated(sql, memory.id):
                redacted = _restamp(sql, memory.id, stored, redacted)
            tables.rewrite(sql, tables.with_free_name(sql, renamed), redacted)
            changed += 1
    return changed + waiting.redact(sql, redactor)


def _restamp(sql: Sql, id: str, stored: list[Version], redacted: list[Version]) -> list[Version]:
    """Give new stamps to one's own versions that redaction has changed.

    The old stamps are recorded as forgotten, so that copies elsewhere drop those versions.
    """
    stale = {
        old.stamp
        for old, new in zip(stored, redacted, strict=True)
        if old != new and not old.author
    }
    replacements = {stamp: new_id(STAMP_PREFIX) for stamp in stale}
    for stamp in stale:
        tables.add_stamp(sql, id, stamp, "forgotten")
    return [each._replace(stamp=replacements.get(each.stamp, each.stamp)) for each in redacted]


def plan_delete(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return a line to show for each memory that a request would remove, by id.

    A memory is removed with the session or the time in which it was first written.
    """
    first = sql.rows("SELECT memory, session, at FROM memory_versions WHERE version = 1")
    began = {id: (session, at) for id, session, at in first}
    return {
        memory.id: f"{memory.path} ({format_count(memory.version, 'version')})"
        for memory in tables.select(sql, "1 = 1 ORDER BY project, name")
        if request.id in (memory.id, memory.path)
        or request.covers(memory.project, *began[memory.id])
    }


def edited_in(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return, by id, the paths of memories that were changed in a request's sessions or time."""
    memories = {memory.id: memory for memory in tables.select(sql, "1 = 1")}
    edits = sql.rows("SELECT memory, session, at FROM memory_versions ORDER BY at")
    return {
        id: memories[id].path
        for id, session, at in edits
        if request.covers(memories[id].project, session, at)
    }


def forget(sql: Sql, ids: Collection[str]) -> None:
    """Forget each of these ids that is a memory's."""
    for memory in tables.select(sql, "1 = 1"):
        if memory.id in ids:
            forget_one(sql, memory.id)


def forget_one(sql: Sql, id: str) -> None:
    """Erase a memory with all its versions, and keep it from coming back."""
    mark_forgotten(sql, id, digest(tables.versions(sql, id)[0].text))
    tables.erase(sql, id)
    change_log.record_removal(sql, id, "forgotten")


def mark_forgotten(sql: Sql, id: str, text_digest: int) -> None:
    """Keep an id, and a first text with this digest, from being imported again."""
    sql.run("INSERT INTO memory_forgotten VALUES (?, ?) ON CONFLICT DO NOTHING", id, text_digest)


def is_forgotten(sql: Sql, id: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM memory_forgotten WHERE id = ?", id))


def forgotten_digests(sql: Sql) -> set[int]:
    """Return the digests of the texts that forgotten memories began with."""
    return {each for (each,) in sql.rows("SELECT digest FROM memory_forgotten")}


def _identity(version: Version) -> tuple[object, ...]:
    """Return what makes two versions the same in an import. It sorts by time."""
    return version.at, version.action, version.text, version.type, version.links
