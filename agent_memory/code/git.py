"""What git knows of a checkout.

A repository's config can name programs for git to run. So this keeps to commands that never put
working files through filters, as `status` and `diff` do, and turns off the rest.
"""

import os
import subprocess
from collections.abc import Collection
from functools import cached_property
from itertools import pairwise

from agent_memory.core.errors import UserError

TIMEOUT_SECONDS = 30

_OPTIONS = ("--literal-pathspecs", "--no-optional-locks", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}  # in a partial clone
_FILE_MODES = ("100644", "100755")

Tree = dict[str, str]  # each file's blob id, by its path


class Git:
    def __init__(self, root: str) -> None:
        self._root = root

    @cached_property
    def head(self) -> str | None:
        """None before the first commit."""
        return self._commit("HEAD")

    def has(self, commit: str) -> bool:
        return bool(self._commit(commit))

    def leads_to_head(self, commit: str) -> bool:
        base = self._run("merge-base", "--end-of-options", commit, "HEAD", check=False)
        return base.decode().strip() == commit

    def files(self) -> set[str]:
        """Those that are tracked or not ignored. A path that is not UTF-8 is left out."""
        listed = self._run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return {path for path in _fields(listed) if "\ufffd" not in path}

    def tree(self, commit: str) -> Tree:
        entries = _fields(self._run("ls-tree", "-r", "-z", "--end-of-options", commit))
        split = (entry.partition("\t") for entry in entries if entry.startswith(_FILE_MODES))
        return {path: facts.rpartition(" ")[2] for facts, _, path in split}

    def difference(self, old: str, new: str) -> tuple[Tree, Tree]:
        """The files that differ between two commits, as they are in each."""
        fields = _fields(self._run("diff-tree", "-r", "-z", "--end-of-options", old, new, "--"))
        before, after = {}, {}
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = facts[1:].split()
            if old_mode in _FILE_MODES:
                before[path] = old_blob
            if new_mode in _FILE_MODES:
                after[path] = new_blob
        return before, after

    def versions(self, path: str, since: str) -> list[tuple[str, str | None]]:
        """Each later commit that changed a file, with any blob that it left. Oldest first."""
        fields = self._log("--first-parent", "--ancestry-path", f"{since}..HEAD", "--", path)
        return [
            (commit, facts.split()[3] if facts.split()[1] in _FILE_MODES else None)
            for commit, facts in pairwise(fields)
            if facts.startswith("\n:")
        ][::-1]

    def former_paths(self, path: str) -> list[str]:
        fields = self._log("--follow", "--find-renames", "--diff-filter=R", "HEAD", "--", path)
        return [former for facts, former in pairwise(fields) if facts.startswith("\n:")]

    def contents(self, blobs: Collection[str], max_bytes: int) -> dict[str, bytes]:
        """Less those that are larger, or that this clone lacks."""
        sizes = self._run("cat-file", "--batch-check", given=blobs, check=False)
        found = (line.split() for line in sizes.decode().splitlines())
        wanted = {f[0]: int(f[2]) for f in found if f[1] == "blob" and int(f[2]) <= max_bytes}
        output, contents, end = self._run("cat-file", "--batch", given=wanted), {}, -1
        for blob, size in wanted.items():
            start = output.index(b"\n", end + 1) + 1
            contents[blob] = output[start : (end := start + size)]
        return contents

    def _commit(self, name: str) -> str | None:
        asked = ("--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return self._run("rev-parse", *asked, check=False).decode().strip() or None

    def _log(self, *arguments: str) -> list[str]:
        plain = ("--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-color")
        raw = ("--raw", "-z", "--no-abbrev", "--no-renames", "--format=%H")
        command = ("-c", "log.follow=false", "log", *plain, *raw, *arguments)
        return _fields(self._run(*command, check=False))

    def _run(self, *arguments: str, given: Collection[str] = (), check: bool = True) -> bytes:
        # Inside one of git's own hooks, these would point at another repository or index.
        elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
        environment = {k: v for k, v in os.environ.items() if k not in elsewhere} | _NO_FETCHING
        try:
            done = subprocess.run(
                ["git", "-C", self._root, *_OPTIONS, *arguments],
                input="".join(f"{line}\n" for line in given).encode(),
                capture_output=True,
                env=environment,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise UserError("Code anchors need git, which is not on PATH.", "no_git") from None
        except subprocess.TimeoutExpired:
            problem = f"git gave no answer in {TIMEOUT_SECONDS} seconds, in {self._root}."
            raise UserError(problem, "git_failed") from None
        if check and done.returncode:
            said = done.stderr.decode(errors="replace").strip()[:500]
            raise UserError(f"git cannot read {self._root}: {said}", "git_failed")
        return done.stdout


def _fields(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\0")[:-1]
