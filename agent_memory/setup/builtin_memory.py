"""The files of an agent's own memory, as its module finds them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_memory.memory.markdown import read_markdown
from agent_memory.setup.files import peek
from pipeline.projects import find_repository, project_name

_POINTER = re.compile(r"\s*[-*+] +\[[^\]]*\]\((?:\./)?(?P<target>\w[^)]*\.md)\).{0,200}")


@dataclass(frozen=True)
class Notes:
    """A folder of Markdown files, or one file."""

    path: Path
    under: str = ""  # the folder that they get among our memories
    directories: Sequence[str] | None = None  # that they are about; empty if there is no telling
    label: str = ""  # stands for the project, where there is no telling
    is_global: bool = False  # they go in /memories/ though they are about one project
    recaps: Sequence[str] = ()  # patterns for those that only sum up sessions
    scaffolding: Sequence[str] = ()  # patterns for those that hold nothing learned
    placeholders: Sequence[str] = ()  # the lines of one that has yet to be filled in

    def files(self) -> Iterator[tuple[Path, str]]:
        """Each with its name here. A folder that cannot be listed is an error."""
        if self.path.is_file():
            yield self.path, self.path.name
        elif self.path.exists():
            for file in _walk(self.path):
                name = file.relative_to(self.path).as_posix()
                if not _matches(name, self.scaffolding):
                    yield file, name

    def is_recap(self, name: str) -> bool:
        return _matches(name, self.recaps)

    def text(self, file: Path) -> str:
        """Empty if it says nothing."""
        text = read_markdown(file)
        return text if {*map(str.strip, text.splitlines())} - {"", *self.placeholders} else ""


@dataclass
class Finds:
    """Takes what an agent's module finds."""

    directories: Sequence[str]  # where the agent is known to have worked
    notes: list[Notes] = field(default_factory=list)

    def add(self, path: str, **traits: Any) -> None:
        """The traits are those of `Notes`. What does not exist is passed over."""
        self.notes.append(Notes(Path(path), **traits))

    def named(self, name: str) -> list[str]:
        """The known directories whose folder or remote has this name, but for punctuation."""

        def names(directory: str) -> Iterator[str]:
            repository = find_repository(directory)
            for each in filter(None, repository or [directory]):
                yield _letters(project_name(each))

        return [each for each in self.directories if _letters(name) in names(each)]

    peek = staticmethod(peek)

    def folders_in(self, path: str) -> list[str]:
        folder = Path(path)
        return sorted(str(e) for e in folder.iterdir() if e.is_dir()) if folder.is_dir() else []


def is_only_an_index(file: Path, text: str) -> bool:
    """Whether it has nothing but headings, and short pointers to Markdown files beside it."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    targets = [found["target"] if (found := _POINTER.fullmatch(line)) else "" for line in lines]
    return bool(lines) and all(t and os.path.isfile(file.parent / t) for t in targets)


def is_markdown(file: Path) -> bool:
    return file.suffix.lower() == ".md" and (file.is_file() or not file.exists())


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith("."):
            yield from _walk(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
