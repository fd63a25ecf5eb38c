"""Finds and reads agents' files."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path

from pipeline.folder_access import protected_folder, without_blocking
from pipeline.protocols import Transcript
from sources.lines import Record, parse_line, parse_object, read_lines


def home_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def base_folder(environ: Mapping[str, str], variable: str, under_home: str) -> Path:
    """Return the folder that an agent's variable names, or else its usual one."""
    if configured := environ.get(variable):
        return Path(configured).expanduser().absolute()
    return home_folder(environ) / under_home


def read_json_object(path: str | Path) -> Record:
    """Return the JSON object in a metadata file, or an empty one if it is missing or damaged."""
    try:
        return parse_object(Path(path).read_bytes(), Counter())
    except FileNotFoundError:
        return {}


def records_in(path: Path) -> Iterator[Record]:
    """Yield the records of a JSONL index, passing over any damage."""
    with path.open("rb") as file:
        for line, _ in read_lines(file):
            yield from parse_line(line, Counter())


def walk(folder: str | Path, depth: int, unreadable: list[Transcript]) -> Iterator[str]:
    """Yield the files in a folder and `depth` levels below it, following links.

    Whatever exists and cannot be listed or followed is added to `unreadable`.
    """
    for entry in _entries(folder, unreadable):
        if entry.is_file():
            yield entry.path
        elif depth:
            yield from walk(entry.path, depth - 1, unreadable)


def subfolders(folder: str | Path, unreadable: list[Transcript]) -> list[str]:
    """Return a folder's subfolders, for an agent that keeps too much else there to walk."""
    return [entry.path for entry in _entries(folder, unreadable) if entry.is_dir()]


def _entries(folder: str | Path, unreadable: list[Transcript]) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's files and folders in order of name. Each entry caches its type."""

    def scan() -> list[os.DirEntry[str]]:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))

    try:
        listing = without_blocking(str(folder), scan) if protected_folder(str(folder)) else scan()
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        unreadable.append(Transcript(str(folder), str(folder), error=error))
        return
    for entry in listing:
        try:
            if entry.is_file() or entry.is_dir():
                yield entry
        except OSError as error:  # a link that loops, or leads where we may not go
            unreadable.append(Transcript(entry.path, entry.path, error=error))


def modified_time(path: str) -> int:
    """Return when a file last changed, for turns that have no time of their own."""
    return os.stat(path).st_mtime_ns // 1_000_000


def size_of(path: str) -> int:
    """Return a file's size, or 0 if it cannot be read."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
