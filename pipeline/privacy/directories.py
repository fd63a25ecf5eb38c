"""Finds out which repositories a directory is in, and remembers it.

Rules are matched against everything that has ever been seen of a directory. So deleting a clone,
removing a link or changing a remote never takes a session out of a rule that covered it.
"""

import json
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.privacy.remotes import Remotes, git_settings
from pipeline.projects import Repository, git_folders, main_worktree, repository_at
from pipeline.windows_paths import posix_path

_MAX_CLONE_DEPTH = 3  # of clones that were made from other clones on this disk
_WORKTREE = re.compile(r"(?:^|/)\.?worktrees/")  # where agents make them, inside a checkout


class Name(NamedTuple):
    """One way to name a directory: a project, and the directory's path within it."""

    project: str  # a remote, the root of a repository, or a folder that is in none
    within: str = ""

    @property
    def path(self) -> str:
        return f"{self.project}/{self.within}".rstrip("/")


class Place(NamedTuple):
    """Everything that is known about where a session ran."""

    paths: frozenset[str] = frozenset()  # the directory as it was given, and its real paths
    names: frozenset[Name] = frozenset()
    identity: frozenset[str] = frozenset()  # the root and the main remote of its own repository
    # Why its project cannot be told: "gone", "unreadable" or "unnamed".
    unknown_reason: str | None = None


class _Folder(NamedTuple):
    """What has been seen of one folder. Only the top of a checkout has `projects`."""

    real_paths: frozenset[str] = frozenset()
    projects: frozenset[str] = frozenset()
    identity: frozenset[str] = frozenset()

    def merge(self, other: "_Folder") -> "_Folder":
        return _Folder(*(ours | theirs for ours, theirs in zip(self, other, strict=True)))


class Directories:
    """Describes directories from the disk, and from a file of what was seen before.

    The file has a line of JSON for each new fact, and any process may append to it.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._bytes_read = 0
        self._seen: dict[str, _Folder] = {}
        self._settled: dict[str, _Folder] = {}  # what the person last said of each
        self._by_identity: dict[str, set[str]] = {}
        self._repositories: dict[str, Repository] = {}  # as last seen, by checkout
        self.refresh()

    def refresh(self) -> None:
        """Drop what is cached from the disk, and load what other processes have recorded."""
        self.remotes = Remotes()
        self._places: dict[str, Place] = {}
        self._checkouts: dict[str, _Folder | None] = {}
        self._load()

    def _load(self) -> None:
        try:
            with self._file.open("rb") as file:
                start = self._bytes_read
                file.seek(start)
                lines = file.read().rpartition(b"\n")[0]
        except FileNotFoundError:
            return
        self._bytes_read = start + len(lines)
        for line in lines.split(b"\n"):
            with suppress(ValueError, KeyError, TypeError):  # a line that a full disk cut short
                record = json.loads(line)
                folder = _Folder(*(frozenset(record[field]) for field in _Folder._fields))
                self._add_to_memory(record["directory"], folder, record["settled"])
                if "repository" in record:
                    self._repositories[record["directory"]] = Repository(*record["repository"])

    def place(self, directory: str) -> Place:
        """Describe a directory, which need not exist."""
        if (place := self._places.get(directory)) is None:
            place = self._places[directory] = self._describe(directory.replace("\0", ""))
        return place

    def settled(self, session: str) -> Place | None:
        """Return where the person has said that a session with no directory belongs."""
        if (folder := self._settled.get(session)) is None:
            return None
        return Place(folder.real_paths, frozenset(map(Name, folder.projects)), folder.identity)

    def last_seen(self, checkout: str) -> Repository | None:
        """Return a checkout's repository, as any process that could read it last saw it."""
        self._load()
        return self._repositories.get(checkout)

    def checkouts_of(self, project: str) -> list[str]:
        """Return every clone and worktree of a project that has been seen."""
        paths = list(self._by_identity.get(project, ()))
        return [path for path in paths if project in self._known(path).identity]

    def settle(self, target: str, place: Place) -> None:
        """Record where the person says that a directory, or a session with none, belongs.

        It replaces what they said before, and never what was seen on the disk.
        """
        projects = frozenset(name.project for name in place.names)
        real_paths = place.paths if not os.path.isabs(target) else frozenset()
        self._append(target, _Folder(real_paths, projects, place.identity), is_settled=True)
        self.refresh()

    def is_settled(self, target: str) -> bool:
        """Return whether the person has said where a directory or session belongs."""
        return target in self._settled

    def _known(self, folder: str) -> _Folder:
        return self._seen.get(folder, _Folder()).merge(self._settled.get(folder, _Folder()))

    def _describe(self, directory: str) -> Place:
        directory = os.path.normpath(posix_path(directory))
        unknown_reason = None
        try:
            if not stat.S_ISDIR(os.stat(directory).st_mode):
                unknown_reason = "gone"
        except (FileNotFoundError, NotADirectoryError):
            unknown_reason = "gone"
        except OSError:
            unknown_reason = "unreadable"
        real_path = os.path.realpath(directory)
        paths = {directory, real_path, *self._seen.get(directory, _Folder()).real_paths}
        names: set[Name] = set()
        identity: set[str] = set()
        is_unreadable = False
        for path in paths:
            is_innermost = True
            for folder in _enclosing(path):
                if (checkout := self._checkout(folder)) is None:
                    is_unreadable |= is_innermost
                elif checkout.projects:
                    within = path[len(folder) :].strip("/")
                    names.update(Name(project, within) for project in checkout.projects)
                    identity |= checkout.identity if is_innermost else set()
                    is_innermost = False
        is_settled = any(folder in self._settled for folder in _enclosing(directory))
        if unknown_reason and (is_settled or not paths.isdisjoint(self._seen)):
            unknown_reason = None
        elif is_unreadable:
            unknown_reason = "unreadable"
        elif not unknown_reason:
            self._remember(directory, _Folder(frozenset([real_path])))
        elif any(_WORKTREE.search(name.within) for name in names):
            unknown_reason = (
                None  # any other deleted folder of a repository may have been another's clone
            )
        return Place(
            paths=frozenset(paths),
            names=frozenset(names or map(Name, paths)),
            identity=frozenset(identity),
            unknown_reason=unknown_reason,
        )

    def _checkout(self, folder: str) -> _Folder | None:
        """Return what is known of a checkout in this folder, or None if that cannot be told."""
        if folder not in self._checkouts:
            try:
                if found := self._read_checkout(Path(folder)):
                    self._remember(folder, found, _repository_or_none(folder))
                self._checkouts[folder] = self._known(folder)
            except (OSError, ValueError):
                known = self._known(folder)
                self._checkouts[folder] = known if known.projects else None
        return self._checkouts.get(folder)

    def _read_checkout(self, folder: Path, depth: int = 0) -> _Folder | None:
        try:
            os.stat(folder / ".git")
        except (FileNotFoundError, NotADirectoryError):
            return None
        own, common = git_folders(folder)
        os.stat(own)  # a worktree may have outlived its repository
        settings = git_settings(common / "config")
        root = str(main_worktree(folder))
        urls = [s for s in settings if s.section == "remote" and s.key in ("url", "pushurl")]
        urls.sort(key=lambda setting: setting.subsection != "origin")
        names = [self.remotes.names(url.value, settings) for url in urls]
        projects = {str(folder), root}.union(*names)
        for url in urls:
            path = os.path.normpath(folder / os.path.expanduser(url.value.removeprefix("file://")))
            if depth < _MAX_CLONE_DEPTH and (":" not in url.value or url.value[:5] == "file:"):
                source = self._read_checkout(Path(path), depth + 1) or self._seen.get(path)
                projects |= source.projects if source else {path}
        return _Folder(projects=frozenset(projects), identity=frozenset({root}.union(*names[:1])))

    def _remember(
        self, directory: str, found: _Folder, repository: Repository | None = None
    ) -> None:
        known = self._seen.get(directory)
        has_changed = repository not in (None, self._repositories.get(directory))
        if known is None or known.merge(found) != known or has_changed:
            if repository:
                self._repositories[directory] = repository
            self._add_to_memory(directory, found, is_settled=False)
            with suppress(OSError):  # a sandbox may not write, and capture will record it
                self._append(directory, found, is_settled=False)

    def _add_to_memory(self, directory: str, folder: _Folder, is_settled: bool) -> None:
        if is_settled:
            self._settled[directory] = folder
        else:
            self._seen[directory] = self._seen.get(directory, _Folder()).merge(folder)
        for project in folder.identity if os.path.isabs(directory) else ():
            self._by_identity.setdefault(project, set()).add(directory)

    def _append(self, directory: str, folder: _Folder, is_settled: bool) -> None:
        record: dict[str, object] = {"directory": directory, "settled": is_settled}
        record |= {field: sorted(values) for field, values in folder._asdict().items()}
        if repository := self._repositories.get(directory):
            record["repository"] = repository
        with open(self._file, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"\n{json.dumps(record)}\n")  # on a line of its own, whatever came before


def _repository_or_none(checkout: str) -> Repository | None:
    try:
        return repository_at(Path(checkout))
    except FileNotFoundError:  # it has no config
        return None


def _enclosing(path: str) -> Iterator[str]:
    """Yield a path and its parents. A home kept in git is not a project of all below it."""
    home = os.path.normpath(os.path.expanduser("~"))
    yield path
    while (parent := os.path.dirname(path)) not in (path, home, ""):
        yield parent
        path = parent


def normalize_unicode(texts: Iterable[str]) -> set[str]:
    """Return the texts in one Unicode form, since macOS spells an accent in two ways."""
    return {unicodedata.normalize("NFC", text) for text in texts}
