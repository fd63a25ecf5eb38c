"""A sealed project is shown to agents only when they are working inside it."""

from functools import cache
from pathlib import Path

from agent_memory.config import Config
from agent_memory.recall.shelf import Shelf
from pipeline.projects import ProjectPatterns, Projects, ProjectTest


def sealed_from(directory: Path, shelf: Shelf) -> ProjectTest | None:
    """The sessions to hide from an agent that works in `directory`."""
    patterns = shelf.config.privacy.sealed_projects
    if not patterns:
        return None
    with shelf.reading() as history:
        here, _ = Projects(history.aliases()).resolve(str(directory))
    seals = [ProjectPatterns([pattern]) for pattern in patterns]
    # A glob seals each project that it matches, also from the others that it matches.
    closed = [
        seal
        for seal, pattern in zip(seals, patterns, strict=True)
        if "*" in pattern or not seal.match(here, str(directory))
    ]

    @cache
    def is_hidden(project: str | None, cwd: str | None) -> bool:
        return project != here and any(seal.match(project, cwd) for seal in closed)

    return is_hidden


def all_sealed(config: Config) -> ProjectTest | None:
    """The sessions to hide from a remote client, which is inside no project."""
    seals = ProjectPatterns(config.privacy.sealed_projects)
    return cache(seals.match) if seals else None
