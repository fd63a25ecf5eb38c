"""What a memory is."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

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
    relation: Relation
    target: str  # a turn's ref for `cites`, else a memory's id


class Memory(NamedTuple):
    """As of its latest version, without the text."""

    id: str
    project: str  # empty for one that applies everywhere
    name: str
    version: int
    type: Type
    summary: str
    pinned: bool
    deleted: bool
    origin: str | None  # the file that it was synced from
    agent: str | None  # None for the person
    session: str | None
    at: int
    owner: str | None = None  # the member who made it; on a machine, None for one's own
    author: str | None = None  # likewise, of the latest version
    conflict: bool = False  # another machine's text waits, until someone here chooses

    @property
    def teammate(self) -> str | None:
        """The one who last wrote it, or else made it."""
        return self.author or self.owner

    @property
    def path(self) -> str:
        return f"{folder_of(self.project)}/{self.name}"

    @property
    def provenance(self) -> str:
        """Of its origin, only the end: others name that file, and this reaches the start note."""
        origin = self.origin or ""
        file = f"{'…' * (len(origin) > _ORIGIN_CHARS)}{origin[-_ORIGIN_CHARS:]}"
        member = self.teammate and f"teammate {self.teammate}"
        return ", ".join(f"from {each}" for each in (member, file) if each)

    @property
    def parts(self) -> list[str]:
        """Those of its path, after /memories."""
        return self.path.split("/")[2:]

    def labels(self, standing: "LinkStatus") -> list[str]:
        """What sets it apart from a plain note."""
        facts = {
            self.type: self.type != "note",
            "pinned": self.pinned,
            self.provenance: self.provenance,
            "in conflict": self.conflict,
            "superseded": standing.superseded_by,
            "contradicted": standing.contradicted_by,
        }
        return [label for label, holds in facts.items() if holds]


class Version(NamedTuple):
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
    stamp: str  # the same on every machine, as its number is not. A pin keeps the one before.


class LinkStatus(NamedTuple):
    """What other memories say of one. A superseded memory's word no longer counts."""

    superseded_by: list[Memory]
    contradicted_by: list[Memory]  # whichever of the two said so
    supported_by: list[Memory]

    def without(self, projects: Collection[str]) -> "LinkStatus":
        return LinkStatus(*([m for m in others if m.project not in projects] for others in self))

    def remarks(self) -> list[str]:
        return [
            f"{label.replace('_', ' ')} {', '.join(other.path for other in others[:3])}"
            for label, others in self._asdict().items()
            if others
        ]


def folder_of(project: str) -> str:
    return f"{PROJECTS}/{project_key(project)}" if project else ROOT


def writer_of(written: Memory | Version) -> str:
    by, author = written.session or written.agent, written.author
    return f"{author}{f' ({by})' * bool(by)}" if author else by or "the person"


def names_a_memory(text: str) -> bool:
    return text.strip().startswith(f"{ROOT}/") or bool(ID.fullmatch(text.strip()))


def as_json(memory: Memory, standing: LinkStatus) -> dict[str, object]:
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
        **{name: [other.path for other in others] for name, others in standing._asdict().items()},
    }
