"""The git commands that blame needs. None of them runs a program that a repository names."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agent_memory.code.git import Git
from agent_memory.core.errors import UserError
from pipeline.projects import checkout_of

MAX_FILE_BYTES = 2 << 20
UNSHALLOW = "This is a shallow clone. `git fetch --unshallow` fetches the rest of its history."

_MAX_VERSIONS = 8
_HASH = re.compile("[0-9a-f]{7,64}")
_NO_PROGRAMS = ("--no-ext-diff", "--no-textconv", "--no-color")
_COMMIT_FORMAT = "--format=%H%x00%P%x00%at%x00%ct%x00%an%x00%s"
_BOT = re.compile(r"\[bot\]$|[ _-]bot$|^(?:dependabot|renovate|github[ -]actions?)$", re.IGNORECASE)
_HUNK = re.compile(
    rb"^index (\w+\.\.\w+)|^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE
)


class Commit(NamedTuple):
    """A commit. Its times are in milliseconds, and a rebase changes only `committed_at`."""

    id: str
    parents: tuple[str, ...]
    authored_at: int
    committed_at: int
    author: str
    subject: str

    @property
    def is_bots(self) -> bool:
        """Whether its author's name is a program's, such as `dependabot[bot]` or `Renovate Bot`."""
        return bool(_BOT.search(self.author))


class Origin(NamedTuple):
    """The commit that last changed some lines of a file."""

    commit: Commit
    path: str
    former_path: str | None  # in the commit's parent, if the file was there


class FileChange(NamedTuple):
    """What a commit did to one file. Lines are counted from 0."""

    path: str
    former_path: str
    old_blob: str
    new_blob: str
    removed: list[int]
    added: list[int]

    @property
    def is_deletion(self) -> bool:
        return not self.new_blob.strip("0")


class Repository(Git):
    """One checkout, for reading its history."""

    def __init__(self, path: str) -> None:
        """Open the checkout that holds an absolute path. Raises UserError if none does."""
        root = checkout_of(path)
        if not root:
            problem = f"{path} is not in a git repository, which blame needs for lines and commits."
            raise UserError(problem, "not_a_repository")
        super().__init__(root)
        self.root = root

    @cached_property
    def is_shallow(self) -> bool:
        return self._run("rev-parse", "--is-shallow-repository").strip() == b"true"

    def resolve(self, revision: str) -> str:
        """Return the id of the commit that a revision names. Raises UserError."""
        if "\0" not in revision and (commit := self._resolve_commit(revision)):
            return commit
        problem = f"Unknown revision {revision[:100]!r} in {self.root}."
        raise UserError(
            f"{problem} {UNSHALLOW}" if self.is_shallow else problem, "unknown_revision"
        )

    def commits(self, revisions: str) -> list[Commit]:
        """Return a commit, those of a range such as `main..HEAD`, or those that a merge brought."""
        if ends := re.fullmatch(r"(.*?)(\.\.\.?)(.*)", revisions):
            first, last = (self.resolve(end or "HEAD") for end in (ends[1], ends[3]))
            return self._commits("--no-merges", f"{first}..{last}")
        [commit] = self._commits("-1", self.resolve(revisions))
        if len(commit.parents) > 1:
            return self._commits("--no-merges", f"{commit.parents[0]}..{commit.id}")
        return [commit]

    def commits_to(self, paths: Iterable[str], since: int, limit: int) -> list[Commit]:
        """Return the first commits, on any branch, that changed some files after a time."""
        options = ("--no-merges", "--branches", "--remotes", f"--max-age={since // 1000}")
        return self._commits(*options, paths=paths)[::-1][:limit]

    def known_commits(self, ids: Iterable[str]) -> list[Commit]:
        """Return the commits that the repository has among these, whose ids may be cut short."""
        hashes = [id for id in ids if _HASH.fullmatch(id)]
        return self._commits("--no-walk", "--ignore-missing", *hashes) if hashes else []

    def versions_since(self, commit: str, path: str, since: int) -> Iterator[bytes]:
        """Yield a file's last few versions before the one in a commit, back to a time."""
        options = (f"-{_MAX_VERSIONS}", "--skip=1", f"--max-age={since // 1000}")
        for earlier in self._commits(*options, commit, paths=[path]):
            yield self.read(earlier.id, path) or b""

    def last_changed(self, commit: str, path: str) -> int:
        """Return when a file was last changed up to a commit, or 0 if it never was."""
        found = self._commits("-1", commit, paths=[path])
        return found[0].authored_at if found else 0

    def read(self, commit: str, path: str) -> bytes | None:
        """Return a file as it is in a commit, or None if that has no such file."""
        name = f"{commit}:{path}"
        if "\n" in path:  # a batch takes one name to a line
            return self._run("cat-file", "blob", name, check=False) or None
        header, _, rest = self._run("cat-file", "--batch", stdin_lines=[name]).partition(b"\n")
        return rest[:-1] if re.fullmatch(rb"\w+ blob \d+", header) else None

    def read_working(self, path: str) -> bytes | None:
        """Return a file in the working tree, or None if it is missing, a link or too large."""
        file = Path(self.root, path)
        try:
            is_plain = file.is_file() and not file.is_symlink()
            return file.read_bytes() if is_plain and file.stat().st_size <= MAX_FILE_BYTES else None
        except OSError:
            return None

    def touched_since_head(self) -> dict[str, str]:
        """Return the committed blob of each file that is gone or was saved after HEAD was made."""
        if not self.head:
            return {}
        [head] = self._commits("-1", self.head)

        def is_touched(path: str) -> bool:
            try:
                return os.lstat(f"{self.root}/{path}").st_mtime + 1 > head.committed_at / 1000
            except OSError:
                return True

        return {path: blob for path, blob in self.tree(self.head).items() if is_touched(path)}

    def origins(self, commit: str, path: str, lines: Iterable[int]) -> dict[Origin, dict[int, int]]:
        """Return the commits that last changed some lines, each with its own numbers for them."""
        wanted = set(lines)
        if not wanted:
            return {}
        span = f"-L{min(wanted) + 1},{max(wanted) + 1}"
        options = ("--line-porcelain", "--root", "--no-textconv", "--no-ignore-revs-file", span)
        output = self._run("-c", "core.quotePath=false", "blame", *options, commit, "--", path)
        found: dict[Origin, dict[int, int]] = {}
        for entry in re.split(r"\n\t.*\n", output.decode(errors="replace"))[:-1]:
            first, *rest = entry.split("\n")
            id, then, now = first.split()[:3]
            if int(now) - 1 in wanted:
                origin = _origin(id, dict(line.partition(" ")[::2] for line in rest))
                found.setdefault(origin, {})[int(now) - 1] = int(then) - 1
        return found

    def changes(self, commit: str) -> list[FileChange]:
        """Return the files that a commit changed, with the lines that it removed and added."""
        options = ("-r", "-z", "--raw", "-p", "-U0", "-M", "--root", "--full-index", *_NO_PROGRAMS)
        output = self._run("diff-tree", "--no-commit-id", *options, commit, "--")
        listing, _, patch = output.partition(b"\0\0")
        hunks = _changed_lines(patch)
        fields = iter(listing.decode(errors="replace").split("\0"))
        changes = []
        for header in filter(None, fields):
            _, _, old, new, status = header.split()
            former_path = next(fields)
            path = next(fields) if status.startswith("R") else former_path
            removed, added = hunks.get(f"{old}..{new}", ([], []))
            changes.append(FileChange(path, former_path, old, new, removed, added))
        return changes

    def parent_of(self, commit: Commit) -> str | None:
        """Return a commit's first parent. `origins` learns of none if the commit added the file."""
        return commit.parents[0] if commit.parents else self._resolve_commit(f"{commit.id}^")

    def is_cut_off(self, commit: Commit) -> bool:
        """Return whether a commit has parents that this shallow clone lacks."""
        if not self.is_shallow:
            return False
        headers, _, _ = self._run("cat-file", "commit", commit.id).partition(b"\n\n")
        return b"\nparent " in headers and not self.parent_of(commit)

    def _commits(self, *arguments: str, paths: Iterable[str] = ()) -> list[Commit]:
        output = self._run("rev-list", _COMMIT_FORMAT, *arguments, "--", *paths)
        rows = (
            row.split("\0") for row in output.decode(errors="replace").split("\n") if "\0" in row
        )
        return [
            Commit(id, tuple(parents.split()), _ms(authored), _ms(committed), author, subject)
            for id, parents, authored, committed, author, subject in rows
        ]


def _ms(seconds: str) -> int:
    """Return the last millisecond of one of git's times, which are whole seconds."""
    return int(seconds or 0) * 1000 + 999


def _origin(id: str, fields: dict[str, str]) -> Origin:
    parent, _, former_path = fields.get("previous", "").partition(" ")
    commit = Commit(
        id=id,
        parents=(parent,) if parent else (),
        authored_at=_ms(fields["author-time"]),
        committed_at=_ms(fields["committer-time"]),
        author=fields["author"],
        subject=fields["summary"],
    )
    return Origin(commit, _unquote(fields["filename"]), _unquote(former_path) or None)


def _unquote(path: str) -> str:
    """Return a path that git may have quoted as a C string."""
    if not path.startswith('"'):
        return path
    return os.fsdecode(path[1:-1].encode().decode("unicode_escape").encode("latin-1"))


def _changed_lines(patch: bytes) -> dict[str, tuple[list[int], list[int]]]:
    """Return the lines that a patch removes and adds, by the two blobs of each file."""
    found: dict[str, tuple[list[int], list[int]]] = {}
    removed: list[int] = []
    added: list[int] = []
    for blobs, old_start, old_count, new_start, new_count in _HUNK.findall(patch):
        if blobs:
            removed, added = found[blobs.decode()] = [], []
        else:
            removed += range(int(old_start) - 1, int(old_start) - 1 + int(old_count or 1))
            added += range(int(new_start) - 1, int(new_start) - 1 + int(new_count or 1))
    return found
