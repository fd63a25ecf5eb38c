"""Matches one pattern of config.toml against a place, as the person who typed it means it."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from typing import Protocol

from pipeline.folder_access import without_blocking
from pipeline.privacy.directories import Directories, Name, Place, normalize_unicode
from pipeline.privacy.remotes import UNKNOWN_HOST
from pipeline.projects import is_within
from pipeline.windows_paths import posix_path

_FROM_FIRST_GLOB = re.compile(r"(?:^|/)[^/]*[*?[].*", re.DOTALL)
_WEB_PARTS = re.compile(r":\d+(?=/)|/(?:-/)?(?:tree|blob)/.*")  # a port, or a page of a repository


class Rule(Protocol):
    """One pattern of an exclusion or a seal."""

    def matches(self, place: Place) -> set[str]:
        """Return what the rule names of a place, or nothing if it does not cover it.

        Two places for which this gives a common value are one project to the rule.
        """

    def might_match(self, place: Place) -> bool:
        """Return whether it could turn out to cover a place that `matches` does not."""


def project_rule(pattern: str, directories: Directories) -> Rule:
    """Return the rule for a pattern that names projects, by folder or by name."""
    pattern = posix_path(pattern.strip())
    if pattern.startswith(("/", "~")):
        return FolderRule(pattern, directories)
    return NameRule(pattern, directories)


class PathRule:
    """Covers a folder, or a glob of folders, and all that is inside, by any link to it."""

    def __init__(self, pattern: str, directories: Directories) -> None:
        path = os.path.normpath(os.path.expanduser(posix_path(pattern.strip())))
        base = _FROM_FIRST_GLOB.sub("", path)
        self.place = directories.place(base) if base else Place()
        self.is_glob = base != path
        folders = {path, *(each + path.removeprefix(base) for each in self.place.paths)}
        if base and self.is_glob:
            matches = [path]
            with suppress(OSError):
                matches += without_blocking(base, lambda: glob(path))
            for link in filter(os.path.islink, matches):
                folders |= directories.place(link).paths
        self._ignores_case = _ignores_case(base or os.path.expanduser("~"))
        self._folders = self._comparable(folders)

    def matches(self, place: Place) -> set[str]:
        return self.covered_paths(place.paths)

    def might_match(self, place: Place) -> bool:
        return place.unknown_reason == "unnamed"

    def covered_paths(self, paths: Iterable[str]) -> set[str]:
        """Return the paths that this rule covers, among those given."""
        return {path for path in self._comparable(paths) if is_within(path, self._folders)}

    def _comparable(self, paths: Iterable[str]) -> set[str]:
        return {
            path.casefold() if self._ignores_case else path for path in normalize_unicode(paths)
        }


class FolderRule:
    """Covers the projects in a folder, with their other clones and worktrees."""

    def __init__(self, pattern: str, directories: Directories) -> None:
        self._pattern = pattern
        self._folder = PathRule(pattern, directories)
        self.is_unreadable = self._folder.place.unknown_reason == "unreadable"

    def matches(self, place: Place) -> set[str]:
        paths = [name.path for name in place.names if name.project.startswith("/")]
        found = self._folder.covered_paths([*place.paths, *paths])
        if self._folder.is_glob:
            return found
        own = self._folder.place
        roots = {name.project for name in own.names if not name.within} & own.identity
        if place.identity & own.identity or any(name.project in roots for name in place.names):
            return {self._pattern}
        # Each repository in the folder is a project of its own.
        return set(place.identity or [self._pattern]) if found else set()

    def might_match(self, place: Place) -> bool:
        own = self._folder.place
        if self.is_unreadable:  # so any repository could be a clone of it
            return bool(place.unknown_reason or place.identity)
        could_have_clones = bool(own.identity or own.unknown_reason)
        return place.unknown_reason == "unnamed" or bool(place.unknown_reason and could_have_clones)


class NameRule:
    """Covers a remote, an owner's repositories, or a project or folder of some name."""

    def __init__(self, pattern: str, directories: Directories) -> None:
        self._is_glob = "*" in pattern
        remotes = directories.remotes
        pattern = _WEB_PARTS.sub("", pattern)
        names = remotes.names(pattern, []) or remotes.spellings(pattern.lower())
        self._names = {_trim(name) for name in normalize_unicode(names)}
        for host, slash, path in [name.partition("/") for name in self._names]:
            if "." in host:  # an alias that nothing explains may stand for it
                self._names.add(f"{UNKNOWN_HOST}{slash}{path}")
        self._home = _segments(os.path.expanduser("~"))

    def matches(self, place: Place) -> set[str]:
        names = set(place.names)
        for name in place.names:  # work.github.com is a common alias for a second account
            if not name.project.startswith("/") and name.project.partition("/")[0].count(".") > 1:
                names.add(name._replace(project=name.project.partition(".")[2]))
        return {found for name in names for found in self._match_name(name, bool(place.identity))}

    def might_match(self, place: Place) -> bool:
        return bool(place.unknown_reason)

    def _match_name(self, name: Name, is_repository: bool) -> set[str]:
        """Match complete segments, starting anywhere in the project's own name."""
        project, full_path = _segments(name.project), _segments(name.path)
        is_folder = name.project.startswith("/")
        # A rule that happens to be the user's login name does not cover their full_path home.
        is_below_home = is_folder and project[:-1][: len(self._home)] == self._home
        found = set()
        for start in range(len(self._home) if is_below_home else 0, len(project)):
            for rule in self._names:
                if _starts_with("/".join(full_path[start:]), rule):
                    names_a_folder = is_folder and not (self._is_glob or is_repository)
                    end = start + rule.count("/") + 1 if names_a_folder else len(project)
                    found.add("/".join(full_path[:end]))
        return found


def _trim(name: str) -> str:
    return name.strip("/").removesuffix("/*").removesuffix(".git")


def _segments(path: str) -> list[str]:
    return normalize_unicode([path.lower()]).pop().strip("/").split("/")


def _starts_with(path: str, pattern: str) -> bool:
    return f"{path}/".startswith(f"{pattern}/") or fnmatchcase(f"{path}/", f"{pattern}/*")


def _ignores_case(path: str) -> bool:
    """Ask the file system, at the nearest folder of the path that exists and has letters."""
    while name := os.path.basename(path):
        parent = os.path.dirname(path)
        if name != name.swapcase() and os.path.exists(path):
            twin = os.path.join(parent, name.swapcase())
            return os.path.exists(twin) and os.path.samefile(path, twin)
        path = parent
    return sys.platform == "darwin"
