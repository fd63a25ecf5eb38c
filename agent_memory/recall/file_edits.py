"""Finds the edits that sessions made to a file, or to the files below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_memory.core.errors import UserError
from pipeline.projects import checkout_of, find_repository
from pipeline.text import storable
from sinks.history import History
from sinks.rows import INHERITED, SessionRow, TurnRow

NO_LIMIT = 2**53  # a time that is after all others
_RENAMES_SINCE = 1_672_531_200_000  # 2023. No agent is older, and git need not read further back

Place = tuple[str | None, str]  # a project and a path within it, or None and an absolute path


class Edit(NamedTuple):
    """One tool call's change to one file."""

    session: SessionRow
    call: TurnRow
    project: str | None
    path: str


class FileQuery(NamedTuple):
    """A path, resolved against this machine's folders so that any store can look it up."""

    places: set[Place]
    ending: str | None  # a relative path that names nothing here may be the end of any path
    former: tuple[tuple[Place, int], ...] = ()  # the file's earlier names, and when each ended
    is_local: bool = False  # sessions' folders may be looked up on this disk


def file_query(history: History, path: str) -> FileQuery:
    """Resolve a path that the user typed into the ways in which sessions may have recorded it."""
    path = os.path.normpath(os.path.expanduser(storable(path)))
    path = path.replace("\0", "")
    aliases = history.aliases()
    is_known = os.path.isabs(path) or os.path.lexists(path)
    former = tuple(
        (place, until or NO_LIMIT)
        for name, until in _former_names(os.path.realpath(path))
        for place in places_of(name, aliases)
    )
    return FileQuery(places_of(path, aliases), None if is_known else path, former, is_local=True)


def edits_of(history: History, path: str | FileQuery) -> list[Edit]:
    """Return the edits to a file or below a folder, oldest first, leaving out failed ones.

    They include those that a shell command shows, and those made before the file was renamed.
    """
    query = file_query(history, path) if isinstance(path, str) else path
    places, ending = query.places, query.ending
    edits = _edits_at(history, places, NO_LIMIT, query.is_local)
    for until in {until for _, until in query.former}:
        former = {place for place, ended in query.former if ended == until}
        edits += _edits_at(history, former, until, query.is_local)
    if ending and not edits:
        edits = [
            edit
            for edit, _ in _candidate_edits(history, {ending}, query.is_local)
            if f"/{ending}/" in f"/{edit.path}/"
        ]
        here = {project for project, _ in places} - {None}
        edits = [edit for edit in edits if edit.project in here] or edits
    return drop_fork_copies(edits)


def _former_names(path: str) -> list[tuple[str, int | None]]:
    """Return the absolute paths that git knows a file by before its renames, each with its end."""
    checkout = checkout_of(path)
    if not (checkout and os.path.isfile(path)):
        return []
    from agent_memory.code.git import Git  # few searches name a file

    try:
        renames = Git(checkout).renames(os.path.relpath(path, checkout), _RENAMES_SINCE)
    except UserError:  # without git, the edits under the present name still answer
        return []
    return [(os.path.join(checkout, name), until) for name, until in renames]


def _edits_at(history: History, places: set[Place], until: int, is_local: bool) -> list[Edit]:
    """Return the edits at some places up to a time, and those before a command moved a file in."""
    edits = []
    for edit, moved_from in _candidate_edits(history, {path for _, path in places}, is_local):
        if _is_at(edit, places) and edit.call.at <= until:
            edits.append(edit)
            source = edit._replace(path=moved_from)
            if moved_from and not _is_at(source, places):
                edits += _edits_at(history, {place_of(source)}, edit.call.at - 1, is_local)
    return edits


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


def _candidate_edits(history: History, paths: set[str], is_local: bool) -> list[tuple[Edit, str]]:
    """Return the edits that might be to one of these paths, each with any path that it moved.

    An empty path is a whole project.
    """
    from agent_memory.recall.shell_edits import edits_naming  # slow to import

    names = {os.path.basename(path) for path in paths}
    by_tools = [(edit, "") for edit in _tool_edits(history, names)]
    return by_tools + [
        each for name in names - {""} for each in edits_naming(history, name, is_local)
    ]


def _tool_edits(history: History, names: set[str]) -> list[Edit]:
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
