"""Turns what the user typed, such as `src/cart.py:12-20`, into a file's lines in a checkout."""

import os
import re
from typing import NamedTuple

from agent_memory.blame.repository import MAX_FILE_BYTES, Repository
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_count
from pipeline.text import storable

_LINES = re.compile(r"(.+):(\d{1,9})(?:[-,](\d{1,9}))?", re.DOTALL | re.ASCII)
_SNIFFED_BYTES = 8000  # as git does, to tell a binary file
_CANDIDATES_SHOWN = 5


class Target(NamedTuple):
    """A path, and the first and last line if any were given, counted from 1."""

    path: str
    first: int | None = None
    last: int | None = None


class FileVersion(NamedTuple):
    """A text file as it is in a commit, or else in the working tree."""

    path: str  # within its checkout
    commit: str | None
    content: bytes

    @property
    def lines(self) -> list[str]:
        text = self.content.decode(errors="replace")
        return text.removesuffix("\n").split("\n") if text else []


def parse_target(text: str) -> Target:
    """Split `PATH:LINE[-LINE]`. A file that exists under the whole name is just that file.

    `PATH:LINE:COLUMN`, as compilers print it, and `PATH:LINE,LINE`, as git takes it, work too.
    """
    found = _LINES.fullmatch(text)
    if not found or _exists(text):
        return Target(text)
    without_column = _LINES.fullmatch(found[1])
    if without_column and not _exists(found[1]) and _exists(without_column[1]):
        found = without_column
    return Target(found[1], int(found[2]), int(found[3] or found[2]))


def open_file(path: str, revision: str | None) -> tuple[Repository, FileVersion]:
    """Return a text file and its checkout. The end of a path will do, if one file has it."""
    if "\0" in path:
        raise UserError("A path cannot hold a NUL character.")
    if storable(path) != path:
        raise UserError("That file's name is not UTF-8, so no session's record can hold it.")
    absolute = os.path.realpath(os.path.expanduser(path))
    repository = Repository(absolute)
    commit = repository.resolve(revision) if revision else None
    inside = os.path.relpath(absolute, repository.root)
    content = _read(repository, commit, inside)
    if content is None and not os.path.lexists(absolute):
        inside = _path_ending_with(repository, commit, path) or inside
        content = _read(repository, commit, inside)
    if content is None or len(content) > MAX_FILE_BYTES:
        raise _unreadable(os.path.join(repository.root, inside), path, revision, bool(content))
    if b"\0" in content[:_SNIFFED_BYTES]:
        raise UserError(f"{path} is a binary file, so it has no lines.", "binary_file")
    return repository, FileVersion(inside, commit, content)


def line_range(target: Target, file: FileVersion) -> range:
    """Return the target's lines, counted from 0, or all of the file's. Raises UserError."""
    count = len(file.lines)
    if target.first is None or target.last is None:
        return range(count)
    if not 1 <= target.first <= target.last:
        raise UserError("Lines are counted from 1, and a range goes from its first to its last.")
    if target.last > count:
        size = format_count(count, "line")
        raise UserError(f"Line {target.last} is past the end of {file.path}, which has {size}.")
    return range(target.first - 1, target.last)


def _exists(path: str) -> bool:
    return os.path.lexists(os.path.expanduser(path))


def _read(repository: Repository, commit: str | None, path: str) -> bytes | None:
    return repository.read(commit, path) if commit else repository.read_working(path)


def _path_ending_with(repository: Repository, commit: str | None, ending: str) -> str | None:
    paths = repository.tree(commit) if commit else repository.files()
    found = sorted(path for path in paths if f"/{path}".endswith(f"/{os.path.normpath(ending)}"))
    if len(found) > 1:
        listed = ", ".join(found[:_CANDIDATES_SHOWN])
        raise UserError(f"{len(found)} files end with {ending}: {listed}.", "ambiguous")
    return found[0] if found else None


def _unreadable(absolute: str, path: str, revision: str | None, was_read: bool) -> UserError:
    is_here = not revision and os.path.isfile(absolute)
    if was_read or (is_here and os.path.getsize(absolute) > MAX_FILE_BYTES):
        return UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, which is too large to trace.")
    if is_here:
        return UserError(f"{path} cannot be read.")
    if os.path.isdir(absolute):
        return UserError(f"{path} is a folder, so it has no lines.")
    where = f"in {revision}." if revision else "here. Name a revision if it has been deleted."
    return UserError(f"There is no file {path} {where}", "not_found")
