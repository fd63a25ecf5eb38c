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
    path: str  # from the root
    text: str


class Problem(NamedTuple):
    path: str
    error: str


def read_files(root: Path, patterns: Sequence[str]) -> Iterator[File | Problem]:
    """Each once, under its real name. A pattern is a file, a folder, or a glob of either."""
    steps = [(root, PurePosixPath(pattern).parts) for pattern in reversed(patterns)]
    taken: set[_Step] = set()
    while steps:
        path, rest = steps.pop()
        real = Path(os.path.realpath(path))
        if os.path.isdir(real):
            rest = rest or (_ANY_DEPTH,)
        elif rest in ((), (_ANY_DEPTH,)) and _is_markdown(path):
            rest = ()
        else:
            continue
        place = real if real.is_relative_to(root) else path
        if (place, rest) in taken:
            continue
        taken.add((place, rest))
        name = storable(place.relative_to(root).as_posix())
        try:
            if place != real:
                raise UserError("is a link that leaves the repository.")
            if rest:
                steps += reversed(_within(real, rest))
            elif _is_markdown(real):
                yield File(name, read_markdown(real))
            else:
                raise UserError("is linked to, but is not Markdown.")
        except UserError as error:
            yield Problem(name, str(error).removeprefix(f"{real} "))
        except OSError as error:
            yield Problem(name, f"cannot be read: {error.strerror}.")


def _within(folder: Path, rest: tuple[str, ...]) -> list[_Step]:
    children = sorted(folder.iterdir())
    if rest[0] != _ANY_DEPTH:
        return [
            (c, rest[1:]) for c in children if c.name == rest[0] or fnmatchcase(c.name, rest[0])
        ]
    here = [(folder, rest[1:])] if rest[1:] else []
    return here + [(child, rest) for child in children if _is_searched(child)]


def _is_searched(path: Path) -> bool:
    leads_back_up = path.parent.is_relative_to(os.path.realpath(path))
    return path.name not in _NOT_SEARCHED and not leads_back_up


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES
