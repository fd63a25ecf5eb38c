"""Expands the bare names that people type for memories into full paths."""

import re
from itertools import count

from agent_memory.memory.markdown import body
from agent_memory.memory.model import ROOT, folder_of, names_a_memory
from agent_memory.memory.paths import file_name
from agent_memory.memory.service import Memories

_WORDS_IN_A_NAME = 5


def full_path(memories: Memories, path: str) -> str:
    """Return the path for a name: in this project if it is there, or else in /memories.

    A name that exists in neither is given a path in this project.
    """
    if path.startswith("/") or names_a_memory(path):
        return path
    candidates = [f"{folder_of(memories.caller.project or '')}/{path}", f"{ROOT}/{path}"]
    if path.startswith("projects/"):
        candidates = [f"{ROOT}/{path}"]
    found = [p for deleted in (False, True) for p in candidates if memories.lookup(p, deleted)]
    return next(iter(found or filter(memories.under, candidates)), candidates[0])


def new_path(memories: Memories, text: str, name: str | None, is_global: bool) -> str:
    """Return the path for a new memory, in this project unless `is_global`.

    With no name, it gets one that no memory has had, from the first words of its redacted text.
    """
    folder = ROOT if is_global else folder_of(memories.caller.project or "")
    if name:
        path = name if name.startswith("/") else f"{folder}/{name}"
        return path if "." in path.rpartition("/")[2] else f"{path}.md"
    words = re.findall(r"\w+", body(memories.sanitize(text)).lower())[:_WORDS_IN_A_NAME]
    stem = f"{folder}/{file_name('-'.join(words))}"
    paths = (f"{stem}.md" if number == 1 else f"{stem}-{number}.md" for number in count(1))
    return next(
        path for path in paths if not (memories.lookup(path) or memories.lookup(path, deleted=True))
    )


def destination(memories: Memories, source: str, to: str) -> str:
    """Return the path that a rename leads to. A bare name keeps the memory's project."""
    if to.startswith(("/", "projects/")):
        return full_path(memories, to)
    moving = memories.find_all(source)[0]
    return f"{folder_of(moving.project)}/{to}"
