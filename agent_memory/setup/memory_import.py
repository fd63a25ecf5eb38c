"""Copying an agent's own memory into ours: first as a survey, and then all at once."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from agent_memory.connect.agent import Agent
from agent_memory.memory.archive import forgotten_digests
from agent_memory.memory.model import MAX_BYTES, folder_of
from agent_memory.memory.paths import file_name
from agent_memory.memory.service import Memories
from agent_memory.setup.builtin_memory import Finds, Notes, is_markdown, is_only_an_index
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import project_key
from pipeline.privacy.policy import Origin, Verdict
from pipeline.projects import find_repository
from pipeline.redaction import Redactor
from pipeline.text import digest, storable

IMPORT = "import"  # the action in a memory's history
INDEX = "MEMORY.md"
_PIECE_BYTES = MAX_BYTES * 9 // 10


class Place(NamedTuple):
    project: str  # empty for everywhere
    directory: str | None = None


class Arrival(NamedTuple):
    file: Path
    place: Place
    name: str
    text: str  # as it would be stored

    @property
    def path(self) -> str:
        return f"{folder_of(self.place.project)}/{self.name}"


@dataclass
class Survey:
    arrivals: list[Arrival] = field(default_factory=list)
    remarks: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class MemoryImport:
    agent: Agent
    store: StoreContext

    def survey(self) -> Survey:
        """It changes nothing. Whatever is not to arrive as it is has a remark."""
        self.agent.find_memory(finds := Finds(directories_of(self.agent, self.store)))
        survey = Survey()
        with self.store.knowledge.reading() as sql:
            held, forgotten = _held(sql), forgotten_digests(sql)
        found = (each for notes in finds.notes for each in self._arrivals(notes, survey))
        for arrival in {(each.path, each.text): each for each in found}.values():
            project, text = arrival.place.project, arrival.text
            if digest(text) in forgotten:
                survey.remarks["not imported: you forgot it"].append(arrival.file)
            elif not {(project_key(project), text), (arrival.path, text)} & held:
                survey.arrivals.append(arrival)
                if project and not arrival.place.directory:
                    remark = f"project unknown, so kept in {folder_of(project)}/"
                    survey.remarks[remark].append(arrival.file)
        return survey

    def execute(self) -> int:
        """All or nothing. Returns how many memories it made."""
        with self.store.knowledge.writing():
            writers: dict[str | None, Memories] = {}
            for arrival in (arrivals := self.survey().arrivals):
                if (directory := arrival.place.directory) not in writers:
                    caller = self.store.caller(directory or os.getcwd(), self.agent.runtime, None)
                    writers[directory] = Memories(self.store, caller)
                memories = writers[directory]
                memories.create(_vacant(memories, arrival.path), arrival.text, action=IMPORT)
        return len(arrivals)

    def _arrivals(self, notes: Notes, survey: Survey) -> Iterator[Arrival]:
        redact = Redactor(self.store.config.privacy.patterns).redact
        clean = Memories(self.store, Caller()).cleaned
        places = self._places(notes)
        for file, name in notes.files():
            admitted = [to for about, to in places if self._admits(about, file)]
            if not admitted:
                remark = "not imported: config.toml excludes the project, or might"
            elif notes.is_recap(name):
                remark = "not imported: recap of sessions, which history has"
            elif not is_markdown(file):
                remark = "not imported: not Markdown"
            elif (text := notes.text(file)) and name == INDEX and is_only_an_index(file, text):
                remark = "not imported: only an index, and the start note has ours"
            else:
                # Whole, since a secret could straddle two pieces.
                pieces = list(map(clean, _pieces(redact(storable(text), is_typed=False))))
                names = _names(redact(storable(f"{notes.under}/{name}")), len(pieces))
                for place in admitted:
                    yield from (Arrival(file, place, *e) for e in zip(names, pieces, strict=True))
                remark = "split, being too long for one memory" * (len(pieces) > 1)
            if remark:
                survey.remarks[remark].append(file)

    def _places(self, notes: Notes) -> list[tuple[Place, Place]]:
        """Each project that they are about, with where they go for it."""
        privacy, everywhere = self.store.privacy, Place("")
        if notes.directories is None:
            return [(everywhere, everywhere)]
        if not notes.directories:
            if privacy.has_rules:
                return []  # it could be one of those
            return [(everywhere, everywhere if notes.is_global else Place(file_name(notes.label)))]
        with self.store.reading() as history:
            found = {projects_at(each, history)[0]: each for each in notes.directories}
        places = [Place(*each) for each in found.items()]
        is_sealed = any(privacy.sealed and privacy.sealed(*place) for place in places)
        is_global = notes.is_global and not is_sealed
        return [(place, everywhere if is_global else place) for place in places]

    def _admits(self, place: Place, file: Path) -> bool:
        """Notes are let in wherever a session would be."""
        origin = Origin(place.project or None, place.directory, transcript=str(file))
        is_excluded = self.agent.runtime in self.store.config.capture.exclude_agents
        return not is_excluded and self.store.privacy.policy.verdict(origin) == Verdict.ADMIT


def directories_of(agent: Agent, store: StoreContext) -> list[str]:
    """This one, those of its captured sessions, and the roots of their repositories."""
    with store.reading() as history:
        worked_in = {session.cwd for session in history.sessions("agent = ?", agent.runtime)}
    directories = {os.getcwd(), *filter(None, worked_in), *agent.recorded_directories()}
    return sorted(directories | {each.root for each in map(find_repository, directories) if each})


def _held(sql: Sql) -> set[tuple[str, str]]:
    """Every version, so that what has since been edited, moved or deleted does not come back."""
    rows = sql.rows("SELECT project, path, text FROM memories JOIN memory_versions ON memory = id")
    return {(where, text) for project, path, text in rows for where in (project_key(project), path)}


def _names(name: str, pieces: int) -> list[str]:
    *folders, stem = map(file_name, filter(None, name[: -len(".md")].split("/")))
    endings = [f"-part-{number + 1}" * (pieces > 1) for number in range(pieces)]
    return ["/".join([*folders, f"{stem}{ending}.md"]) for ending in endings]


def _vacant(memories: Memories, path: str) -> str:
    stem = PurePosixPath(path).with_suffix("")
    paths = (f"{stem}-{number}.md" if number > 1 else path for number in count(1))
    return next(p for p in paths if not memories.lookup(p, deleted=True) and not memories.under(p))


def _pieces(text: str) -> Iterator[str]:
    """Cut before a heading, else at the end of a line, else anywhere."""
    rest = text.encode()
    while len(rest) > MAX_BYTES:
        room = rest[:_PIECE_BYTES].decode(errors="ignore").encode()
        cuts = (room.rfind(mark, len(room) // 2) + 1 for mark in (b"\n#", b"\n"))
        cut = next(filter(None, cuts), len(room))
        yield rest[:cut].decode()
        rest = rest[cut:]
    if rest.strip():
        yield rest.decode()
