"""Which edits are to the file, or below the folder, that someone names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pipeline.projects import checkout_of, find_repository
from pipeline.text import storable
from sinks.history import History
from sinks.rows import INHERITED, SessionRow, TurnRow

Place = tuple[str | None, str]  # a project and a path within it, or None and an absolute path


class Edit(NamedTuple):
    session: SessionRow
    call: TurnRow
    project: str | None
    path: str


class FileQuery(NamedTuple):
    """A path, as this machine's folders explain it. Finding its edits needs no more of them."""

    places: set[Place]
    ending: str | None  # a relative path that names nothing here may be the end of any path


def file_query(history: History, path: str) -> FileQuery:
    path = os.path.normpath(os.path.expanduser(storable(path)))
    path = path.replace("\0", "")
    spellings = {os.path.abspath(path), os.path.realpath(path)}
    places = {place for each in spellings for place in _places(Path(each), history.aliases())}
    return FileQuery(places, None if os.path.isabs(path) or os.path.lexists(path) else path)


def edits_of(history: History, path: str | FileQuery) -> list[Edit]:
    """Oldest first, less those that failed."""
    places, ending = file_query(history, path) if isinstance(path, str) else path
    edits = [edit for edit in _edits(history, {p for _, p in places}) if _is_at(edit, places)]
    if ending and not edits:
        edits = [edit for edit in _edits(history, {ending}) if f"/{ending}/" in f"/{edit.path}/"]
        here = {project for project, _ in places} - {None}
        edits = [edit for edit in edits if edit.project in here] or edits
    return _less_copies(edits)


def _places(path: Path, aliases: dict[str, str]) -> Iterator[Place]:
    """Every way in which a session may have recorded this path."""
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
    project = None if os.path.isabs(edit.path) else edit.project
    return any(
        project == its_project and (not path or f"{edit.path}/".startswith(f"{path}/"))
        for its_project, path in places
    )


def _edits(history: History, paths: set[str]) -> list[Edit]:
    """Those that might be to one of these paths. An empty one is the whole of a project."""
    names = {os.path.basename(path) for path in paths}
    paths = {found for name in names for found in history.effects.edited_paths(name)}
    effects = history.effects.on("edit", paths)
    sessions = history.sessions_by_id({effect.call.session for effect in effects})
    return [
        Edit(session, effect.call, effect.project or session.project, effect.target)
        for effect in effects
        if (session := sessions.get(effect.call.session)) and not history.effects.has_failed(effect)
    ]


def _less_copies(edits: list[Edit]) -> list[Edit]:
    """An edit that forks have copied belongs to the session that made it, if that is captured."""

    def distance(edit: Edit) -> tuple[bool, bool, int]:
        is_copy = bool(edit.call.flags & INHERITED)
        return is_copy, edit.session.relation == "fork", edit.session.updated_at or 0

    originals: dict[tuple[int, int, str], Edit] = {}
    for edit in sorted(edits, key=distance):
        originals.setdefault((edit.call.key, edit.call.digest, edit.path), edit)
    return sorted(originals.values(), key=lambda edit: (edit.call.at, edit.call.position))
