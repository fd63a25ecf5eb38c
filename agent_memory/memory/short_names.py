"""Expands the bare names that people type for memories into full paths."""

from agent_memory.memory.model import ROOT, folder_of, names_a_memory
from agent_memory.memory.service import Memories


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


def destination(memories: Memories, source: str, to: str) -> str:
    """Return the path that a rename leads to. A bare name keeps the memory's project."""
    if to.startswith(("/", "projects/")):
        return full_path(memories, to)
    moving = memories.find_all(source)[0]
    return f"{folder_of(moving.project)}/{to}"
