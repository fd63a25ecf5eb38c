"""Finds the edits that sessions made to a file, or to the files below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_memory.recall.shell_edits import Edit as Edit
from pipeline.projects import checkout_of, find_repository
from pipeline.text import storable
from sinks.history import History
from sinks.rows import INHERITED

Place = tuple[str | None, str]  # a project and a path within it, or None and an absolute path


class FileQuery(NamedTuple):
    """A path, resolved against this machine's folders so that any store can look it up."""

    places: set[Place]
    ending: str | None  # a relative path that names nothing here may be the end of any path


def file_query(history: History, path: str) -> FileQuery:
    """Resolve a path that the user typed into the ways in which sessions may have recorded it."""
    path = os.path.normpath(os.path.expanduser(storable(path)))
    path = path.replace("\0", "")
    places = places_of(path, history.aliases())
    is_known = os.path.isabs(path) or os.path.lexists(path)
    return FileQuery(places, ending=None if is_known else path)


def edits_of(history: History, path: str | FileQuery) -> list[Edit]:
    """Return the edits to a file or below a folder, oldest first, leaving out failed ones."""
    places, ending = file_query(history, path) if isinstance(path, str) else path
    candidates = _candidate_edits(history, {inside for _, inside in places})
    edits = [edit for edit in candidates if _is_at(edit, places)]
    if ending and not edits:
        edits = [
            edit
            for edit in _candidate_edits(history, {ending})
            if f"/{ending}/" in f"/{edit.path}/"
        ]
        here = {project for project, _ in places} - {None}
        edits = [edit for edit in edits if edit.project in here] or edits
    return drop_fork_copies(edits)


def places_of(path: str, aliases: dict[str, str]) -> set[Place]:
    """Return every way in which a session may have recorded a path, with or without its links."""
    spellings = {os.path.abspath(path), os.path.realpath(path)}
    return {place for each in spellings for place in _places(Path(each), aliases)}


def place_of(edit: Edit) -> Place:
    """Return the place of an edit's file."""
    return None if os.path.isabs(edit.path) else edit.project, edit.path


def _places(path: Path, aliases: dict[str, str]) -> Iterator[Place]:
    """Yield every way in which a session may have recorded this path."""
    yield None, str(path)
    checkout = checkout_of(str(path))
    for folder in (path, *path.parents):
        projects = {str(folder)}
        if checkout in (None, str(folder)):  # a folder inside a checkout has its alias too
            projects.add(aliases.get(str(folder), str(folder)))
        if checkout == str(folder) and (repository := find_repository(checkout)):
            projects.update(filter(None, repository))
        inside = "" if folder == path else str(path.relative_to(folder))
        yield from ((project, inside) for project in projects)


def _is_at(edit: Edit, places: set[Place]) -> bool:
    """Return whether the edit is to one of the places, or to a file below one."""
    project, _ = place_of(edit)
    return any(
        project == its_project and (not path or f"{edit.path}/".startswith(f"{path}/"))
        for its_project, path in places
    )


def _candidate_edits(history: History, paths: set[str]) -> list[Edit]:
    """Return the edits that might be to one of these paths. An empty path is a whole project."""
    names = {os.path.basename(path) for path in paths}
    paths = {found for name in names for found in history.effects.edited_paths(name)}
    effects = history.effects.on("edit", paths)
    sessions = history.sessions_by_id({effect.call.session for effect in effects})
    edits = []
    for effect in effects:
        session = sessions.get(effect.call.session)
        if session and not history.effects.has_failed(effect):
            project = effect.project or session.project
            edits.append(Edit(session, effect.call, project=project, path=effect.target))
    return edits


def drop_fork_copies(edits: list[Edit]) -> list[Edit]:
    """Keep one of each edit that forks have copied: the original, if its session is captured."""

    def original_first(edit: Edit) -> tuple[bool, bool, int]:
        is_copy = bool(edit.call.flags & INHERITED)
        return is_copy, edit.session.relation == "fork", edit.session.updated_at or 0

    originals: dict[tuple[int, int, str], Edit] = {}
    for edit in sorted(edits, key=original_first):
        originals.setdefault((edit.call.key, edit.call.digest, edit.path), edit)
    return sorted(originals.values(), key=lambda edit: (edit.call.at, edit.call.position))
