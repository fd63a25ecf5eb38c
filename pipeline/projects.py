"""Resolves directories to projects, by reading git's files.

A project is its git remote, else its repository's root, else its directory. So clones and worktrees
are one project. A project that starts with `/` is a root or a directory, and one on
Windows is spelled as `/C:/Users/dev/shop`.
"""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Protocol

from pipeline import lazy_regex
from pipeline.folder_access import read_text
from pipeline.windows_paths import comparable_path, is_windows_path, posix_path

_REMOTE = lazy_regex.pattern(
    r"(?:[A-Za-z][\w+.-]*://(?:.*@)?(?P<host>[^/:]+)(?::\d*)?/"  # https://user:pw@host:443/path
    r"|(?:[^/]*@)?(?P<scp_host>[^/:]+):(?!//))(?P<path>[^?#]+)",  # git@host:path
)
_REMOTE_URL = re.compile(r'^\s*\[remote "(.*)"\][^[]*?^\s*url\s*=\s*"?(.*?)"?\s*$', re.MULTILINE)
_COMMIT = "[0-9a-f]{40,64}"

NO_PROJECT = "(none)"  # the pattern that matches sessions without one


class ProjectTest(Protocol):
    """A predicate over projects, such as whether one is sealed."""

    def __call__(
        self, project: str | None, directory: str | None, session: str | None = None, /
    ) -> bool:
        """Test a project and a directory in it. A session with neither is tested by its id."""


def normalize_remote(url: str) -> str | None:
    """Return a URL as `host/owner/name`, without credentials, or None for a local path."""
    match = _REMOTE.match(url.strip())
    if not match or is_windows_path(url.strip()):
        return None
    path = match["path"].strip("/").removesuffix(".git")
    return f"{match['host'] or match['scp_host']}/{path}".lower()


def project_name(project: str) -> str:
    """Return the last part of a project, as its short name."""
    return posix_path(project).rpartition("/")[2] or project


def names_a_project(project: str | None) -> bool:
    """Return whether a session's project says where it ran, as None, `.` and `/` do not."""
    return bool(project and project.strip("./"))


class Repository(NamedTuple):
    """A git repository, with its normalised remote if it has one."""

    root: str  # of the main worktree
    remote: str | None


def checkout_of(directory: str) -> str | None:
    """Return the top folder of the clone or worktree that a directory is in."""
    folder = os.path.normpath(directory)
    if not os.path.isabs(folder):
        return None
    home = os.path.normpath(os.path.expanduser("~"))
    while not os.path.exists(f"{folder.rstrip('/')}/.git"):
        parent = os.path.dirname(folder)
        # A home kept in git does not make one project of all below it.
        if parent in (folder, home):
            return None
        folder = parent
    return folder


def find_repository(directory: str) -> Repository | None:
    """Return the repository that a directory is in.

    It reads git's files rather than running git, which may be absent or slow.
    """
    checkout = checkout_of(directory)
    try:
        return repository_at(Path(checkout)) if checkout else None
    except (OSError, ValueError):
        return None


def head_of(directory: str) -> tuple[str | None, str | None]:
    """Return the branch and the commit that are checked out, as far as git's plain files say."""
    checkout = checkout_of(directory)
    try:
        return _head_at(Path(checkout)) if checkout else (None, None)
    except (OSError, ValueError):
        return None, None


def _head_at(folder: Path) -> tuple[str | None, str | None]:
    own, common = git_folders(folder)
    head = read_text(own / "HEAD").strip()
    if not head.startswith("ref: refs/heads/"):
        return None, head if re.fullmatch(_COMMIT, head) else None
    ref = head.removeprefix("ref: ")
    commit = ""
    if (common / ref).is_file():
        commit = read_text(common / ref).strip()
    elif (packed := common / "packed-refs").exists():
        commit = read_text(packed).rpartition(f" {ref}\n")[0].rpartition("\n")[2]
    branch = None if (common / "reftable").exists() else ref.removeprefix("refs/heads/")
    return branch, commit if re.fullmatch(_COMMIT, commit) else None


def git_folders(folder: Path) -> tuple[Path, Path]:
    """Return a checkout's own git folder, and the one that it shares with other worktrees."""
    git = folder / ".git"
    if git.is_file():  # a linked worktree or a submodule
        git = folder / read_text(git).removeprefix("gitdir:").strip()
        if (common := git / "commondir").exists():
            return git, (git / read_text(common).strip()).resolve()
    return git, git


def main_worktree(folder: Path) -> Path:
    """Return the checkout that a linked worktree belongs to. Any other checkout is its own."""
    own, common = git_folders(folder)
    if common == own:
        return folder
    return common.parent if common.name == ".git" else common


def repository_at(folder: Path) -> Repository:
    """Return the repository of a checkout. Raises OSError if it cannot be read."""
    _, git = git_folders(folder)
    urls = dict(_REMOTE_URL.findall(read_text(git / "config", errors="replace")))
    url = urls.get("origin") or next(iter(urls.values()), "")
    return Repository(str(main_worktree(folder)), normalize_remote(url))


class Projects:
    """Resolves directories, and remembers them: worktrees get deleted, and remotes added.

    `last_seen` gives the repository of a checkout that this process cannot read.
    """

    def __init__(
        self,
        aliases: dict[str, str],
        last_seen: Callable[[str], Repository | None] = lambda checkout: None,
    ) -> None:
        self._aliases = aliases
        self._last_seen = last_seen

    def resolve(self, cwd: str, remote: str | None = None) -> tuple[str, tuple[str, ...]]:
        """Return a directory's project, and the directories newly known to belong to it."""
        given, cwd = cwd, posix_path(cwd)
        repository = find_repository(cwd)
        if not repository and (checkout := checkout_of(cwd)):
            repository = self._last_seen(checkout)
        root = repository.root if repository else cwd
        project = (
            normalize_remote(remote or "")
            or (None if os.path.isdir(cwd) else self._remembered(cwd))
            or (repository and repository.remote)
            or self._aliases.get(root, root)
        )
        # A directory that is gone may have been a clone of something else inside that repository.
        within: tuple[str, ...] = (cwd, root) if os.path.isdir(cwd) else (cwd,)
        within += (given,)  # which renames a project that is stored as Windows spells it
        learned = tuple({d for d in within if project not in (d, self._aliases.get(d))})
        self._aliases.update(dict.fromkeys(learned, project))
        return project, learned

    def _remembered(self, gone: str) -> str | None:
        folders = (gone, *map(str, Path(gone).parents))
        return next((self._aliases[f] for f in folders if f in self._aliases), None)


class ProjectPatterns:
    """Projects as people name them in a filter: a directory, a remote, a name, or a glob.

    Unless `is_local`, paths are other machines', and are not looked up on this disk.
    """

    def __init__(self, patterns: Iterable[str], is_local: bool = True) -> None:
        self._is_local = is_local
        self._directories: list[str] = []
        self._names: list[str] = []
        for pattern in map(posix_path, patterns):
            if not (pattern.startswith(("/", "~", "./", "../")) or pattern in (".", "..")):
                name = pattern.lower().replace("\\", "/").rstrip("/")
                self._names.append(normalize_remote(pattern) or name)
            elif not is_local or "\0" in pattern:
                self._directories.append(pattern)
            else:
                directory = os.path.abspath(os.path.expanduser(pattern))
                self._directories += {directory, os.path.realpath(directory)}
                if repository := find_repository(directory):
                    self._names.append((repository.remote or repository.root).lower())

    def __bool__(self) -> bool:
        return bool(self._directories or self._names)

    def match(self, project: str | None, cwd: str | None) -> bool:
        """Return whether any pattern names the project or its directory."""
        if NO_PROJECT in self._names and not names_a_project(project):
            return True
        project = project and posix_path(project)
        if project and self._is_named(project):
            return True
        # By its folder too, which may have another name than its remote.
        repository = find_repository(cwd) if cwd and self._names and self._is_local else None
        if repository and self._is_named(repository.root):
            return True
        return any(is_within(path, self._directories) for path in (project, cwd) if path)

    def _is_named(self, project: str) -> bool:
        key = project.lower()
        return any(key == name or fnmatchcase(f"/{key}", f"*/{name}") for name in self._names)


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Whether a path is one of the folders, which may be globs, or is inside one."""
    inside = comparable_path(path).rstrip("/") + "/"
    prefixes = (comparable_path(folder).rstrip("/") + "/" for folder in folders)
    return any(
        inside.startswith(prefix) or fnmatchcase(inside, prefix + "*") for prefix in prefixes
    )
