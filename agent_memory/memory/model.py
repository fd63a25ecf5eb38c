"""The types that describe a memory, its versions and its links."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

from agent_memory.core.text import one_line
from agent_memory.core.times import rfc3339
from agent_memory.store.projects import project_key
from pipeline.refs import ALPHABET

ROOT = "/memories"
PROJECTS = f"{ROOT}/projects"
ID_PREFIX = "mem"
STAMP_PREFIX = "ver"
ID = re.compile(f"{ID_PREFIX}_[{ALPHABET}]{{10}}")
MAX_BYTES = 100 << 10
MAX_STORED_BYTES = 8 * MAX_BYTES  # redaction can lengthen a text
_ORIGIN_CHARS = 80

Type = Literal["lesson", "decision", "risk", "claim", "note"]
Relation = Literal["cites", "supersedes", "supports", "contradicts"]
TYPES: tuple[Type, ...] = get_args(Type)
RELATIONS: tuple[Relation, ...] = get_args(Relation)


class Link(NamedTuple):
    """A memory's reference to a turn or to another memory."""

    relation: Relation
    target: str  # a turn's ref for `cites`, else a memory's id


class Memory(NamedTuple):
    """A memory as of its latest version, without the text."""

    id: str
    project: str  # empty for one that applies everywhere
    name: str
    version: int = 0  # 0 until it is stored
    type: Type = "note"
    summary: str = ""
    pinned: bool = False
    deleted: bool = False
    origin: str | None = None  # the file that it was synced from
    agent: str | None = None  # None for the person
    session: str | None = None
    at: int = 0
    owner: str | None = None  # the member who made it; on a machine, None for one's own
    author: str | None = None  # the member who wrote the latest version, or None for oneself
    conflict: bool = False  # another machine's text waits, until someone here chooses

    @property
    def teammate(self) -> str | None:
        """The teammate who last wrote the memory, or else the one who made it."""
        return self.author or self.owner

    @property
    def path(self) -> str:
        return f"{folder_of(self.project)}/{self.name}"

    @property
    def provenance(self) -> str:
        """A phrase for the teammate or file that the memory comes from, or "".

        Only the end of the file's name is given: others choose it, and it reaches the start note.
        """
        file = self.origin or ""
        if len(file) > _ORIGIN_CHARS:
            file = f"…{file[-_ORIGIN_CHARS:]}"
        member = self.teammate and f"teammate {self.teammate}"
        return ", ".join(f"from {each}" for each in (member, file) if each)

    @property
    def parts(self) -> list[str]:
        """The segments of the memory's path, after /memories."""
        return self.path.split("/")[2:]

    def labels(self, status: "LinkStatus") -> list[str]:
        """Return the words that set this memory apart from a plain note."""
        conditions = {
            self.type: self.type != "note",
            "pinned": self.pinned,
            self.provenance: self.provenance,
            "in conflict": self.conflict,
            "superseded": status.superseded_by,
            "contradicted": status.contradicted_by,
        }
        return [label for label, holds in conditions.items() if holds]


class Version(NamedTuple):
    """A memory's text, type and links after one change, with who made the change."""

    version: int
    action: str
    path: str
    type: Type
    links: tuple[Link, ...]
    agent: str | None
    session: str | None
    at: int
    text: str
    author: str | None  # a member; on a machine, None for oneself
    stamp: str  # its id on every machine, unlike its number. A pin keeps the previous stamp.


class LinkStatus(NamedTuple):
    """The memories that supersede, contradict or support one memory.

    A superseded memory no longer counts as contradicting or supporting.
    """

    superseded_by: list[Memory]
    contradicted_by: list[Memory]  # whichever of the two said so
    supported_by: list[Memory]

    def without(self, projects: Collection[str]) -> "LinkStatus":
        """Return this status without the memories of some projects."""

        def keep(memories: list[Memory]) -> list[Memory]:
            return [memory for memory in memories if memory.project not in projects]

        return LinkStatus(
            superseded_by=keep(self.superseded_by),
            contradicted_by=keep(self.contradicted_by),
            supported_by=keep(self.supported_by),
        )

    def remarks(self) -> list[str]:
        """Return a phrase such as "superseded by PATH" for each relation that holds."""
        return [
            f"{label.replace('_', ' ')} {', '.join(other.path for other in others[:3])}"
            for label, others in self._asdict().items()
            if others
        ]


def folder_of(project: str) -> str:
    """Return a project's folder, or for "" the folder that applies everywhere."""
    return f"{PROJECTS}/{project_key(project)}" if project else ROOT


def writer_of(written: Memory | Version) -> str:
    """Return who wrote a version, in words: a member, an agent's session or the person."""
    agent = written.session or written.agent
    if not written.author:
        return agent or "the person"
    return f"{written.author} ({agent})" if agent else written.author


def names_a_memory(text: str) -> bool:
    """Return whether a text has the form of a memory's path or id."""
    return text.strip().startswith(f"{ROOT}/") or bool(ID.fullmatch(text.strip()))


def index_line(memory: Memory, status: LinkStatus) -> str:
    """Return a memory's line in a listing: its path, its labels and its summary."""
    labels = ", ".join(memory.labels(status))
    heading = f"{memory.path} ({labels})" if labels else memory.path
    return one_line(f"{heading}: {memory.summary}")


def as_json(memory: Memory, status: LinkStatus) -> dict[str, object]:
    """Return a memory as `--json` prints it."""
    return {
        "id": memory.id,
        "path": memory.path,
        "project": memory.project or None,
        "type": memory.type,
        "summary": memory.summary,
        "version": memory.version,
        "pinned": bool(memory.pinned),
        "origin": memory.origin,
        "owner": memory.owner,
        "author": memory.author,
        "conflict": bool(memory.conflict),
        "agent": memory.agent,
        "session": memory.session,
        "at": rfc3339(memory.at),
        **{name: [other.path for other in others] for name, others in status._asdict().items()},
    }
