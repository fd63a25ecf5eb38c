"""A memory as it passes between a machine and its team server: its latest version, and no pin.

Stamps say what that version came from. Of two copies, one follows the other if it has the other's
stamp among its own. If neither does, they are in conflict.
"""

from typing import Any, NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory import archive, tables
from agent_memory.memory.model import Memory, Version
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

MAX_STAMPS = 2000  # that a machine sends: the latest
MAX_LINKS = 1000
MAX_LABEL_CHARS = 500


class MemoryCopy(NamedTuple):
    memory: Memory
    version: Version
    stamps: list[str]
    retracted: dict[str, str]  # the stamps that their authors took back: withdrawn or forgotten

    @classmethod
    def of(cls, sql: Sql, memory: Memory) -> "MemoryCopy":
        stamps = tables.stamps(sql, memory.id)
        return cls(memory, tables.written(sql, memory), stamps, retracted(sql, memory.id))

    @classmethod
    def parse(cls, record: dict[str, Any], redactor: Redactor) -> "MemoryCopy":
        try:
            memory, (version, *others) = archive.parse(record, redactor)
        except UserError:
            raise BadRecordError("`name` is not a memory's path") from None
        stamps, retracted = record.get("stamps"), record.get("retracted", {})
        if not (isinstance(stamps, list) and isinstance(retracted, dict)) or others:
            raise BadRecordError("a memory needs `stamps`, and just one version")
        if not all(isinstance(each, str) and archive.STAMP.fullmatch(each) for each in stamps):
            raise BadRecordError("`stamps` is not a list of stamps")
        if len(version.links) > MAX_LINKS or any(memory.id == to for _, to in version.links):
            raise BadRecordError(f"a memory has at most {MAX_LINKS} links, and none to itself")
        if memory.deleted != (version.action == "delete") or version.action in ("pin", "unpin"):
            raise BadRecordError("`action` is not what was done to the memory")
        check_labels(memory.project, memory.origin, version.action, version.agent, version.session)
        check_labels(memory.owner, version.author)
        version = version._replace(path=memory.path)
        return cls(memory._replace(pinned=False), version, stamps, retracted)

    def as_json(self) -> dict[str, Any]:
        version = self.version._replace(version=0, path=self.memory.path)
        record = archive.record_of(self.memory._replace(pinned=False), [version])
        return record | {"stamps": self.stamps, "retracted": self.retracted}

    def says_the_same(self, other: "MemoryCopy") -> bool:
        return self._content == other._content

    @property
    def _content(self) -> object:
        version = self.version
        return self.memory.deleted or (
            self.memory.name,
            version.type,
            {*version.links},
            version.text,
        )


def retracted(sql: Sql, id: str) -> dict[str, str]:
    """Return the stamps that their authors took back, each with `withdrawn` or `forgotten`."""
    select = "SELECT stamp, fate FROM memory_stamps WHERE memory = ? AND fate != 'earlier'"
    return dict(sql.rows(select, id))


def check_labels(*labels: str | None) -> None:
    for label in filter(None, labels):
        if len(label) > MAX_LABEL_CHARS or not label.isprintable():
            raise BadRecordError(f"a name is one line of at most {MAX_LABEL_CHARS} characters")


def obstacle(sql: Sql, memory: Memory) -> Memory | None:
    """Another memory that keeps this one from its path."""
    return (
        None if memory.deleted else tables.in_the_way(sql, memory.project, memory.name, memory.id)
    )


def set_aside(sql: Sql, memory: Memory) -> None:
    """For one that is about to move anyway, as when two have swapped names."""
    no_ones = f"/{memory.id}"  # no memory's name starts so
    sql.run("UPDATE memories SET name = ? WHERE id = ?", no_ones, memory.id)


def move(sql: Sql, memory: Memory, project: str, name: str) -> None:
    """With no new version."""
    moved = tables.with_a_free_name(sql, memory._replace(project=project, name=name))
    if project:
        record_project(sql, project)
    sql.run("UPDATE memories SET project = ?, name = ? WHERE id = ?", project, moved.name, moved.id)
    if moved.path != memory.path:
        change_log.note(sql, memory.id)


def take(sql: Sql, copy: MemoryCopy) -> Memory:
    """As the latest version here, unpinned. Its path must be free."""
    memory = copy.memory._replace(version=0)
    if held := tables.get(sql, memory.id):
        origin = memory.origin or held.origin
        memory = memory._replace(version=held.version, owner=held.owner, origin=origin)
    if memory.project:
        record_project(sql, memory.project)
    return tables.append(sql, memory, copy.version)


def keep_only(sql: Sql, memory: Memory, versions: list[Version]) -> Memory:
    """Some of its history. It is then as the last of them left it."""
    last, folder = versions[-1], memory.path.removesuffix(memory.name)
    if last.version != memory.version:
        name = last.path.removeprefix(folder) if last.path.startswith(folder) else memory.name
        memory = memory._replace(name=name, deleted=last.action == "delete", pinned=False)
    return tables.rewrite(sql, tables.with_a_free_name(sql, memory), versions)
