"""Finds a repository's Markdown memory without ever looking outside the repository."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory.markdown import read_markdown
from pipeline.text import storable

_SUFFIXES = (".md", ".markdown", ".mdc", ".mdx")
_NOT_SEARCHED = (".git", "node_modules", ".venv")
_ANY_DEPTH = "**"

_Step = tuple[Path, tuple[str, ...]]  # a path, and the part of a pattern that is left to match


class File(NamedTuple):
    """A Markdown file and its text."""

    path: str  # from the root
    text: str


class Problem(NamedTuple):
    """A file that was skipped, and why."""

    path: str
    error: str


def read_files(root: Path, patterns: Sequence[str]) -> Iterator[File | Problem]:
    """Yield each matching file once, under its real name.

    A pattern is a file, a folder, or a glob of either.
    """
    steps = [(root, PurePosixPath(pattern).parts) for pattern in reversed(patterns)]
    visited: set[_Step] = set()
    while steps:
        path, pattern_left = steps.pop()
        real = Path(os.path.realpath(path))
        if os.path.isdir(real):
            pattern_left = pattern_left or (_ANY_DEPTH,)
        elif pattern_left in ((), (_ANY_DEPTH,)) and _is_markdown(path):
            pattern_left = ()
        else:
            continue
        place = real if real.is_relative_to(root) else path
        if (place, pattern_left) in visited:
            continue
        visited.add((place, pattern_left))
        name = storable(place.relative_to(root).as_posix())
        try:
            if place != real:
                raise UserError("is a link that leaves the repository.")
            if pattern_left:
                steps += reversed(_steps_into(real, pattern_left))
            elif _is_markdown(real):
                yield File(name, read_markdown(real))
            else:
                raise UserError("is linked to, but is not Markdown.")
        except UserError as error:
            yield Problem(name, str(error).removeprefix(f"{real} "))
        except OSError as error:
            yield Problem(name, f"cannot be read: {error.strerror}.")


def _steps_into(folder: Path, pattern_left: tuple[str, ...]) -> list[_Step]:
    """Match the next part of a pattern against a folder's children."""
    children = sorted(folder.iterdir())
    part, after = pattern_left[0], pattern_left[1:]
    if part != _ANY_DEPTH:
        matching = (each for each in children if each.name == part or fnmatchcase(each.name, part))
        return [(child, after) for child in matching]
    here = [(folder, after)] if after else []
    return here + [(child, pattern_left) for child in children if _is_searched(child)]


def _is_searched(path: Path) -> bool:
    leads_back_up = path.parent.is_relative_to(os.path.realpath(path))
    return path.name not in _NOT_SEARCHED and not leads_back_up


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES
