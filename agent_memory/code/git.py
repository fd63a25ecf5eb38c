"""Runs git to read a checkout's files and history.

A repository's config can name programs for git to run. So this module avoids commands that put
working files through filters, as `status` and `diff` do, and turns off the other ways.
"""

import os
import subprocess
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from agent_memory.core.errors import UserError

TIMEOUT_SECONDS = 30

_OPTIONS = ("--literal-pathspecs", "--no-optional-locks", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}  # in a partial clone
_FILE_MODES = ("100644", "100755")

Tree = dict[str, str]  # each file's blob id, by its path


class TreeDiff(NamedTuple):
    """The files that differ between two versions of a checkout, as they are in each."""

    before: Tree
    after: Tree


class Git:
    """The read-only git commands that anchors need, for one checkout."""

    def __init__(self, root: str) -> None:
        self._root = root

    @cached_property
    def head(self) -> str | None:
        """The id of the commit that is checked out, or None before the first commit."""
        return self._resolve_commit("HEAD")

    def has_commit(self, commit: str) -> bool:
        return bool(self._resolve_commit(commit))

    def is_ancestor_of_head(self, commit: str) -> bool:
        base = self._run("merge-base", "--end-of-options", commit, "HEAD", check=False)
        return base.decode().strip() == commit

    def files(self) -> set[str]:
        """Return the paths that are tracked or not ignored. One that is not UTF-8 is left out."""
        listed = self._run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return {path for path in _split_on_nul(listed) if "\ufffd" not in path}

    def tree(self, commit: str) -> Tree:
        """Return the regular files of a commit."""
        tree = {}
        for entry in _split_on_nul(self._run("ls-tree", "-r", "-z", "--end-of-options", commit)):
            header, _, path = entry.partition("\t")
            mode, _type, blob = header.split()
            if mode in _FILE_MODES:
                tree[path] = blob
        return tree

    def diff(self, old: str, new: str) -> TreeDiff:
        """Return the regular files that differ between two commits."""
        fields = _split_on_nul(
            self._run("diff-tree", "-r", "-z", "--end-of-options", old, new, "--")
        )
        before, after = {}, {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
            if old_mode in _FILE_MODES:
                before[path] = old_blob
            if new_mode in _FILE_MODES:
                after[path] = new_blob
        return TreeDiff(before, after)

    def versions(self, path: str, since: str) -> list[tuple[str, str | None]]:
        """Return each later commit that changed a file, oldest first, with any blob it left."""
        fields = self._log("--first-parent", "--ancestry-path", f"{since}..HEAD", "--", path)
        versions = []
        for commit, header in pairwise(fields):
            if header.startswith("\n:"):
                _old_mode, new_mode, _old_blob, new_blob, *_ = header.split()
                versions.append((commit, new_blob if new_mode in _FILE_MODES else None))
        return versions[::-1]

    def former_paths(self, path: str) -> list[str]:
        """Return the paths that a file had before each of its renames."""
        fields = self._log("--follow", "--find-renames", "--diff-filter=R", "HEAD", "--", path)
        return [former for header, former in pairwise(fields) if header.startswith("\n:")]

    def renames(self, path: str, since: int) -> list[tuple[str, int | None]]:
        """Return the paths that a file had since a time, each with when it lost it, latest first.

        A rename that is only staged has no time. Times are in milliseconds.
        """
        options = ("--cached", "-z", "--name-status", "--find-renames", "--diff-filter=R")
        staged = _split_on_nul(self._run("diff-index", *options, "HEAD", check=False))
        former = dict(zip(staged[2::3], staged[1::3], strict=True)).get(path)
        following = ("--follow", "--find-renames", "--diff-filter=R", f"--max-age={since // 1000}")
        fields = self._log(*following, "--format=%ct", "HEAD", "--", former or path)
        found: list[tuple[str, int | None]] = [(former, None)] if former else []
        for time, old in zip(fields[::4], fields[2::4], strict=True):
            found.append((old, (int(time) + 1) * 1000))
        return found

    def contents(self, blobs: Collection[str], max_bytes: int) -> dict[str, bytes]:
        """Return the content of each blob, except those that are too large or not in this clone."""
        listing = self._run("cat-file", "--batch-check", stdin_lines=blobs, check=False)
        sizes = {}
        for line in listing.decode().splitlines():
            match line.split():
                case [blob, "blob", size_text] if int(size_text) <= max_bytes:
                    sizes[blob] = int(size_text)
        # Each blob is printed as a header line, its content and a newline.
        output = self._run("cat-file", "--batch", stdin_lines=sizes)
        contents = {}
        position = 0
        for blob, size in sizes.items():
            start = output.index(b"\n", position) + 1
            contents[blob] = output[start : start + size]
            position = start + size + 1
        return contents

    def _resolve_commit(self, name: str) -> str | None:
        options = ("--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return self._run("rev-parse", *options, check=False).decode().strip() or None

    def _log(self, *arguments: str) -> list[str]:
        plain = ("--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-color")
        raw = ("--raw", "-z", "--no-abbrev", "--no-renames", "--format=%H")
        command = ("-c", "log.follow=false", "log", *plain, *raw, *arguments)
        return _split_on_nul(self._run(*command, check=False))

    def _run(self, *arguments: str, stdin_lines: Collection[str] = (), check: bool = True) -> bytes:
        # Inside one of git's own hooks, these would point at another repository or index.
        overrides = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
        environment = {name: value for name, value in os.environ.items() if name not in overrides}
        try:
            done = subprocess.run(
                ["git", "-C", self._root, *_OPTIONS, *arguments],
                input="".join(f"{line}\n" for line in stdin_lines).encode(),
                capture_output=True,
                env=environment | _NO_FETCHING,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise UserError("Code anchors need git, which is not on PATH.", "no_git") from None
        except subprocess.TimeoutExpired:
            problem = f"git gave no answer in {TIMEOUT_SECONDS} seconds, in {self._root}."
            raise UserError(problem, "git_failed") from None
        if check and done.returncode:
            stderr = done.stderr.decode(errors="replace").strip()[:500]
            raise UserError(f"git cannot read {self._root}: {stderr}", "git_failed")
        return done.stdout


def _split_on_nul(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\0")[:-1]
