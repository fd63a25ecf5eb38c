"""A memory as people name it: a bare name is looked for in this project, and then everywhere."""

from agent_memory.memory.model import ROOT, folder_of, names_a_memory
from agent_memory.memory.service import Memories


def full_path(memories: Memories, path: str) -> str:
    if path.startswith("/") or names_a_memory(path):
        return path
    places = [f"{folder_of(memories.caller.project or '')}/{path}", f"{ROOT}/{path}"]
    places = places[path.startswith("projects/") :]
    found = [p for deleted in (False, True) for p in places if memories.lookup(p, deleted)]
    return next(iter(found or filter(memories.under, places)), places[0])


def destination(memories: Memories, source: str, to: str) -> str:
    """To give a memory a bare name does not change where it applies."""
    if to.startswith(("/", "projects/")):
        return full_path(memories, to)
    moving = memories.one_or_all(source)[0]
    return f"{folder_of(moving.project)}/{to}"
