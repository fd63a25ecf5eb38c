"""A memory as it passes between a machine and its team server: its latest version, and no pin.

Stamps say what that version came from. Of two copies, one follows the other if it has the other's
stamp among its own. If neither does, they are in conflict.
"""

from typing import Any, NamedTuple

from msgspec import Struct

from agent_memory.core.errors import UserError
from agent_memory.memory import records, tables
from agent_memory.memory.model import Memory, Version
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from pipeline.errors import BadRecordError
from pipeline.records import parse
from pipeline.redaction import Redactor

MAX_STAMPS = 2000  # a machine sends only the latest ones
MAX_LINKS = 1000
MAX_LABEL_CHARS = 500


class _Ancestry(Struct):
    """The fields that a copy adds to a memory's export record."""

    stamps: list[str]
    retracted: dict[str, str] = {}


class MemoryCopy(NamedTuple):
    """A memory's latest version, with the stamps of the versions that led to it."""

    memory: Memory
    version: Version
    stamps: list[str]
    retracted: dict[str, str]  # stamps that their authors removed, as withdrawn or forgotten

    @classmethod
    def of(cls, sql: Sql, memory: Memory) -> "MemoryCopy":
        """Return the copy of a stored memory."""
        stamps = tables.stamps(sql, memory.id)
        return cls(memory, tables.last_edit(sql, memory), stamps, retracted(sql, memory.id))

    @classmethod
    def parse(cls, record: dict[str, Any], redactor: Redactor) -> "MemoryCopy":
        """Validate and redact a copy that the other side sent. Raises BadRecordError."""
        try:
            memory, versions = records.parse_memory(record, redactor)
        except UserError:
            raise BadRecordError("`name` is not a memory's path") from None
        ancestry = parse(record, _Ancestry)
        if len(versions) != 1:
            raise BadRecordError("`versions` does not have exactly one version")
        [version] = versions
        if not all(map(records.STAMP.fullmatch, ancestry.stamps)):
            raise BadRecordError("`stamps` is not a list of stamps")
        if len(version.links) > MAX_LINKS or any(memory.id == to for _, to in version.links):
            raise BadRecordError(f"a memory has at most {MAX_LINKS} links, and none to itself")
        if memory.deleted != (version.action == "delete") or version.action in ("pin", "unpin"):
            raise BadRecordError("`action` is not what was done to the memory")
        validate_labels(
            memory.project, memory.origin, version.action, version.agent, version.session
        )
        validate_labels(memory.owner, version.author)
        version = version._replace(path=memory.path)
        return cls(memory._replace(pinned=False), version, ancestry.stamps, ancestry.retracted)

    def as_json(self) -> dict[str, Any]:
        """Return the record that is sent."""
        version = self.version._replace(version=0, path=self.memory.path)
        record = records.to_record(self.memory._replace(pinned=False), [version])
        return record | {"stamps": self.stamps, "retracted": self.retracted}

    def has_same_content(self, other: "MemoryCopy") -> bool:
        """Return whether both are deleted, or have the same name, type, links and text."""
        if self.memory.deleted or other.memory.deleted:
            return self.memory.deleted == other.memory.deleted
        return (
            self.memory.name == other.memory.name
            and self.version.type == other.version.type
            and set(self.version.links) == set(other.version.links)
            and self.version.text == other.version.text
        )


def retracted(sql: Sql, id: str) -> dict[str, str]:
    """Return the stamps that their authors took back, each with `withdrawn` or `forgotten`."""
    select = "SELECT stamp, fate FROM memory_stamps WHERE memory = ? AND fate != 'earlier'"
    return dict(sql.rows(select, id))


def validate_labels(*labels: str | None) -> None:
    """Raise BadRecordError unless each name is one short, printable line."""
    for label in filter(None, labels):
        if len(label) > MAX_LABEL_CHARS or not label.isprintable():
            raise BadRecordError(f"a name is one line of at most {MAX_LABEL_CHARS} characters")


def blocking_memory(sql: Sql, memory: Memory) -> Memory | None:
    """Return another memory that keeps this one from its path."""
    if memory.deleted:
        return None
    return tables.blocking_memory(sql, memory.project, memory.name, memory.id)


def vacate_path(sql: Sql, memory: Memory) -> None:
    """Free the path of a memory that is about to move, as when two have swapped names."""
    unused_name = f"/{memory.id}"  # no real name starts with a slash
    sql.run("UPDATE memories SET name = ? WHERE id = ?", unused_name, memory.id)


def move(sql: Sql, memory: Memory, project: str, name: str) -> None:
    """Give a memory another path, without adding a version."""
    moved = tables.with_free_name(sql, memory._replace(project=project, name=name))
    if project:
        record_project(sql, project)
    sql.run("UPDATE memories SET project = ?, name = ? WHERE id = ?", project, moved.name, moved.id)
    if moved.path != memory.path:
        change_log.record_change(sql, memory.id)


def save(sql: Sql, copy: MemoryCopy) -> Memory:
    """Store a copy as its memory's latest version, unpinned. Its path must be free."""
    memory = copy.memory._replace(version=0)
    if stored := tables.get(sql, memory.id):
        origin = memory.origin or stored.origin
        memory = memory._replace(version=stored.version, owner=stored.owner, origin=origin)
    if memory.project:
        record_project(sql, memory.project)
    return tables.append(sql, memory, copy.version)


def keep_only_versions(sql: Sql, memory: Memory, versions: list[Version]) -> Memory:
    """Cut a memory's history down to these versions, and leave it as the last one did."""
    last = versions[-1]
    folder = memory.path.removesuffix(memory.name)
    if last.version != memory.version:
        name = last.path.removeprefix(folder) if last.path.startswith(folder) else memory.name
        memory = memory._replace(name=name, deleted=last.action == "delete", pinned=False)
    return tables.rewrite(sql, tables.with_free_name(sql, memory), versions)
