"""A memory with its versions as JSON: the format of exports and of replication."""

import re
from typing import Any

from msgspec import Struct

from agent_memory.core.times import rfc3339
from agent_memory.memory.model import (
    ID,
    MAX_STORED_BYTES,
    STAMP_PREFIX,
    Link,
    Memory,
    Relation,
    Type,
    Version,
    folder_of,
)
from agent_memory.memory.paths import segments
from agent_memory.store.ids import derived_id
from pipeline.errors import BadRecordError
from pipeline.records import Timestamp, parse
from pipeline.redaction import Redactor
from pipeline.refs import REF

STAMP = re.compile(rf"{STAMP_PREFIX}_[0-9a-z_]{{1,30}}")


class _LinkRecord(Struct):
    """One of a version's `links`."""

    relation: Relation
    target: str


class _VersionRecord(Struct):
    """One of a memory's `versions`. Its number is not read, since each store counts for itself."""

    text: str
    at: Timestamp
    type: Type
    action: str | None = None
    path: str | None = None
    links: list[_LinkRecord] | None = None
    agent: str | None = None
    session: str | None = None
    author: str | None = None
    stamp: str | None = None


class _MemoryRecord(Struct):
    """A memory, as `to_record` writes it."""

    id: str
    name: str
    versions: list[_VersionRecord]
    project: str | None = None
    pinned: bool | None = None
    deleted: bool | None = None
    origin: str | None = None
    owner: str | None = None


def to_record(memory: Memory, versions: list[Version]) -> dict[str, Any]:
    """Return the JSON of a memory with these versions."""
    return {
        "id": memory.id,
        "project": memory.project or None,
        "name": memory.name,
        "pinned": bool(memory.pinned),
        "deleted": bool(memory.deleted),
        "origin": memory.origin,
        "owner": memory.owner,
        "versions": list(map(version_to_json, versions)),
    }


def version_to_json(version: Version) -> dict[str, Any]:
    """Return the JSON of one version."""
    links = [link._asdict() for link in version.links]
    return version._asdict() | {"at": rfc3339(version.at), "links": links}


def parse_memory(data: dict[str, Any], redactor: Redactor) -> tuple[Memory, list[Version]]:
    """Return the memory and the versions in a record, redacted.

    The memory's fields that come from its latest version are set when it is stored. Raises
    BadRecordError, or UserError for a name that no path may have.
    """
    record = parse(data, _MemoryRecord)
    name = redactor.redact(record.name)
    project = record.project or ""
    versions = [redact_version(_to_version(each), redactor) for each in record.versions]
    if not (ID.fullmatch(record.id) and name and versions):
        raise BadRecordError("a memory needs a valid `id`, `name` and `versions`")
    _validate_name(project, name)
    memory = Memory(
        id=record.id,
        project=project,
        name=name,
        pinned=bool(record.pinned) and not record.deleted,
        deleted=bool(record.deleted),
        origin=record.origin and redactor.redact(record.origin),
        owner=record.owner,
    )
    return memory, versions


def redact_version(version: Version, redactor: Redactor) -> Version:
    """Return a version without the secrets in its text and its path."""
    return version._replace(text=redactor.redact(version.text), path=redactor.redact(version.path))


def _validate_name(project: str, name: str) -> None:
    parts = segments(f"{folder_of(project)}/{name}")
    within_folder = parts[2:] if project else parts  # after projects/KEY
    if "/".join(within_folder) != name or (parts[0] == "projects") != bool(project):
        raise BadRecordError("`name` is not a path within the project's folder")


def _to_version(record: _VersionRecord) -> Version:
    if len(record.text.encode()) > MAX_STORED_BYTES:
        raise BadRecordError("a version's `text` is over the limit")
    at = int(record.at)
    action = record.action or "edit"
    stamp = record.stamp or derived_id(STAMP_PREFIX, f"{at} {action} {record.text}")
    if not STAMP.fullmatch(stamp):
        raise BadRecordError("`stamp` is not as `export` writes it")
    return Version(
        version=0,
        action=action,
        path=record.path or "",
        type=record.type,
        links=tuple(dict.fromkeys(map(_to_link, record.links or ()))),
        agent=record.agent,
        session=record.session,
        at=at,
        text=record.text,
        author=record.author,
        stamp=stamp,
    )


def _to_link(record: _LinkRecord) -> Link:
    pattern = REF if record.relation == "cites" else ID
    if not pattern.fullmatch(record.target):
        raise BadRecordError("a link's `target` is not a ref or a memory's id")
    return Link(record.relation, record.target)
