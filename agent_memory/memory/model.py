"""What a memory is."""

from typing import Literal, NamedTuple, get_args

from agent_memory.knowledge.projects import project_key

ROOT = "/memories"
PROJECTS = f"{ROOT}/projects"
ID_PREFIX = "mem"
MAX_BYTES = 100 << 10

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

    @property
    def path(self) -> str:
        return f"{folder_of(self.project)}/{self.name}"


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


class Standing(NamedTuple):
    """What other memories say of one. A superseded memory's word no longer counts."""

    superseded_by: list[Memory]
    contradicted_by: list[Memory]  # whichever of the two said so
    supported_by: list[Memory]

    def remarks(self) -> list[str]:
        return [
            f"{label.replace('_', ' ')} {', '.join(other.path for other in others[:3])}"
            for label, others in self._asdict().items()
            if others
        ]


def folder_of(project: str) -> str:
    return f"{PROJECTS}/{project_key(project)}" if project else ROOT


def names_a_memory(text: str) -> bool:
    return text.strip().startswith((f"{ROOT}/", f"{ID_PREFIX}_"))
