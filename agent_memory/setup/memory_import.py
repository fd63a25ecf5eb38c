"""Imports an agent's built-in memory into ours."""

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
from agent_memory.setup.builtin_memory import (
    FoundMemory,
    MemoryFiles,
    is_markdown,
    is_only_an_index,
)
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


class Destination(NamedTuple):
    """The project that a memory belongs to, and a directory of it if one is known."""

    project: str  # empty for everywhere
    directory: str | None = None


class NewMemory(NamedTuple):
    """A memory that the import would create, and the file that it comes from."""

    file: Path
    destination: Destination
    name: str
    text: str  # as it would be stored

    @property
    def path(self) -> str:
        return f"{folder_of(self.destination.project)}/{self.name}"


@dataclass
class ImportPlan:
    """What an import would create, and remarks on the files that it skips or alters."""

    new_memories: list[NewMemory] = field(default_factory=list)
    remarks: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class MemoryImport:
    """The import of one agent's built-in memory."""

    agent: Agent
    store: StoreContext

    def plan(self) -> ImportPlan:
        """Return what the import would do, changing nothing."""
        located = FoundMemory(working_directories(self.agent, self.store))
        self.agent.find_memory(located)
        plan = ImportPlan()
        with self.store.knowledge.reading() as sql:
            stored = _stored_versions(sql)
            forgotten = forgotten_digests(sql)
        found = (each for files in located.found for each in self._new_memories(files, plan))
        for new in {(each.path, each.text): each for each in found}.values():
            project = new.destination.project
            text = new.text
            if digest(text) in forgotten:
                plan.remarks["not imported: you forgot it"].append(new.file)
            elif not {(project_key(project), text), (new.path, text)} & stored:
                plan.new_memories.append(new)
                if project and not new.destination.directory:
                    remark = f"project unknown, so kept in {folder_of(project)}/"
                    plan.remarks[remark].append(new.file)
        return plan

    def execute(self) -> int:
        """Import everything in one transaction, and return the number of memories created."""
        with self.store.knowledge.writing():
            writers: dict[str | None, Memories] = {}
            new_memories = self.plan().new_memories
            for new in new_memories:
                directory = new.destination.directory
                if directory not in writers:
                    caller = self.store.caller(directory or os.getcwd(), self.agent.runtime, None)
                    writers[directory] = Memories(self.store, caller)
                memories = writers[directory]
                memories.create(_free_path(memories, new.path), new.text, action=IMPORT)
        return len(new_memories)

    def _new_memories(self, files: MemoryFiles, plan: ImportPlan) -> Iterator[NewMemory]:
        """Yield the memories that some files would become, adding any remarks to the plan."""
        redact = Redactor(self.store.config.privacy.patterns).redact
        clean = Memories(self.store, Caller()).sanitize
        destinations = self._destinations(files)
        for file, name in files.files():
            admitted = [to for about, to in destinations if self._admits(about, file)]
            if not admitted:
                remark = "not imported: config.toml excludes the project, or might"
            elif files.is_recap(name):
                remark = "not imported: recap of sessions, which history has"
            elif not is_markdown(file):
                remark = "not imported: not Markdown"
            elif name == INDEX and is_only_an_index(file, files.read_text(file)):
                remark = "not imported: only an index, and the start note has ours"
            else:
                # Redact before splitting, since a secret could straddle two pieces.
                text = redact(storable(files.read_text(file)), is_typed=False)
                pieces = list(map(clean, _split(text)))
                names = _piece_names(redact(storable(f"{files.under}/{name}")), len(pieces))
                for destination in admitted:
                    for piece_name, piece in zip(names, pieces, strict=True):
                        yield NewMemory(file, destination, name=piece_name, text=piece)
                remark = "split, being too long for one memory" if len(pieces) > 1 else ""
            if remark:
                plan.remarks[remark].append(file)

    def _destinations(self, files: MemoryFiles) -> list[tuple[Destination, Destination]]:
        """Return each project that the files are about, paired with where they are to go."""
        privacy = self.store.privacy
        everywhere = Destination("")
        if files.directories is None:
            return [(everywhere, everywhere)]
        if not files.directories:
            if privacy.has_rules:
                return []  # the unknown project could be an excluded or sealed one
            return [
                (everywhere, everywhere if files.is_global else Destination(file_name(files.label)))
            ]
        with self.store.reading() as history:
            found = {projects_at(each, history)[0]: each for each in files.directories}
        destinations = [Destination(*each) for each in found.items()]
        is_sealed = any(
            privacy.sealed and privacy.sealed(*destination) for destination in destinations
        )
        is_global = files.is_global and not is_sealed
        return [
            (destination, everywhere if is_global else destination) for destination in destinations
        ]

    def _admits(self, destination: Destination, file: Path) -> bool:
        """Return whether the capture rules would admit a session from the same place."""
        origin = Origin(destination.project or None, destination.directory, transcript=str(file))
        is_excluded = self.agent.runtime in self.store.config.capture.exclude_agents
        return not is_excluded and self.store.privacy.policy.verdict(origin) == Verdict.ADMIT


def working_directories(agent: Agent, store: StoreContext) -> list[str]:
    """Return this directory, those the agent has worked in, and their repositories' roots."""
    with store.reading() as history:
        worked_in = {session.cwd for session in history.sessions("agent = ?", agent.runtime)}
    directories = {os.getcwd(), *filter(None, worked_in), *agent.recorded_directories()}
    return sorted(directories | {each.root for each in map(find_repository, directories) if each})


def _stored_versions(sql: Sql) -> set[tuple[str, str]]:
    """Return (project key, text) and (path, text) for every version of every memory.

    Old versions count, so that what has since been edited, moved or deleted does not come back.
    """
    rows = sql.rows("SELECT project, path, text FROM memories JOIN memory_versions ON memory = id")
    return {(where, text) for project, path, text in rows for where in (project_key(project), path)}


def _piece_names(name: str, pieces: int) -> list[str]:
    *folders, stem = map(file_name, filter(None, name[: -len(".md")].split("/")))
    endings = [""] if pieces == 1 else [f"-part-{number + 1}" for number in range(pieces)]
    return ["/".join([*folders, f"{stem}{ending}.md"]) for ending in endings]


def _free_path(memories: Memories, path: str) -> str:
    """Return the path, with a number added if a memory or folder already has it."""
    stem = PurePosixPath(path).with_suffix("")
    paths = (f"{stem}-{number}.md" if number > 1 else path for number in count(1))
    return next(p for p in paths if not memories.lookup(p, deleted=True) and not memories.under(p))


def _split(text: str) -> Iterator[str]:
    """Split a text to fit in memories: before a heading, else after a line, else anywhere."""
    rest = text.encode()
    while len(rest) > MAX_BYTES:
        room = rest[:_PIECE_BYTES].decode(errors="ignore").encode()
        cuts = (room.rfind(mark, len(room) // 2) + 1 for mark in (b"\n#", b"\n"))
        cut = next(filter(None, cuts), len(room))
        yield rest[:cut].decode()
        rest = rest[cut:]
    if rest.strip():
        yield rest.decode()
