"""Lists and reads the files of an agent's built-in memory."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_memory.memory.markdown import read_markdown
from agent_memory.setup.files import read_table
from pipeline.projects import find_repository, project_name

_INDEX_LINK = re.compile(r"\s*[-*+] +\[[^\]]*\]\((?:\./)?(?P<target>\w[^)]*\.md)\).{0,200}")


@dataclass(frozen=True)
class MemoryFiles:
    """A Markdown file or a folder of them. `MemoryLocations.add` documents the fields."""

    path: Path
    under: str = ""
    directories: Sequence[str] | None = None
    label: str = ""
    is_global: bool = False
    recaps: Sequence[str] = ()
    scaffolding: Sequence[str] = ()
    placeholders: Sequence[str] = ()

    def files(self) -> Iterator[tuple[Path, str]]:
        """Yield each file with its relative name. A folder that cannot be listed is an error."""
        if self.path.is_file():
            yield self.path, self.path.name
        elif self.path.exists():
            for file in _walk(self.path):
                name = file.relative_to(self.path).as_posix()
                if not _matches(name, self.scaffolding):
                    yield file, name

    def is_recap(self, name: str) -> bool:
        return _matches(name, self.recaps)

    def read_text(self, file: Path) -> str:
        """Return a file's text, or "" if it has only placeholders and blank lines."""
        text = read_markdown(file)
        lines = {line.strip() for line in text.splitlines()}
        return text if lines - {"", *self.placeholders} else ""


@dataclass
class FoundMemory:
    """Collects an agent's memory files. It implements `connect.wiring.MemoryLocations`."""

    directories: Sequence[str]  # where the agent is known to have worked
    found: list[MemoryFiles] = field(default_factory=list)

    def add(self, path: str, **fields: Any) -> None:
        self.found.append(MemoryFiles(Path(path), **fields))

    def directories_named(self, name: str) -> list[str]:
        def names(directory: str) -> Iterator[str]:
            repository = find_repository(directory)
            for each in filter(None, repository or [directory]):
                yield _letters_and_digits(project_name(each))

        return [each for each in self.directories if _letters_and_digits(name) in names(each)]

    def read_table(self, path: str, *keys: str) -> dict[str, Any]:
        return read_table(path, *keys)

    def folders_in(self, path: str) -> list[str]:
        folder = Path(path)
        return sorted(str(e) for e in folder.iterdir() if e.is_dir()) if folder.is_dir() else []


def is_only_an_index(file: Path, text: str) -> bool:
    """Return whether a text has only headings and short links to Markdown files beside it."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    links = map(_INDEX_LINK.fullmatch, lines)
    return bool(lines) and all(
        link and os.path.isfile(file.parent / link["target"]) for link in links
    )


def is_markdown(file: Path) -> bool:
    """Return whether a path is a Markdown file, or a broken link with such a name."""
    return file.suffix.lower() == ".md" and (file.is_file() or not file.exists())


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith("."):
            yield from _walk(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
