"""Reads the Claude Code sessions that a project publishes in its git repository.

Projects that use Entire, such as github.com/entireio/cli, keep a folder for each checkpoint on one
branch, and name the checkpoint in a trailer of each commit. So the sessions behind a commit are
known, and the product, which reads neither the branch nor the trailer, can be tested against them.
"""

import json
import re
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from benchmarks.bench import Bench
from benchmarks.processes import BenchmarkError, check_status
from benchmarks.product import Product

BRANCH = "entire/checkpoints/v1"
LEFT_OUT_EVERY = 5

_DATE_PREFIX = re.compile(r"^\d{4}-\d\d-\d\d-")  # which older checkpoints put before a session's id
_TRAILER = re.compile(r"^[A-Z][\w-]+: \S.*$", re.MULTILINE)
_DIRECTORY = re.compile(rb'"cwd": ?"(/[^"]+)"')
_TIME = re.compile(rb'"timestamp": ?"([^"]+)"')


@dataclass(frozen=True)
class Commit:
    """A commit, with the native ids of the sessions that were active for it."""

    id: str
    subject: str
    body: str  # without its trailers
    sessions: frozenset[str]


def is_left_out(session: str) -> bool:
    """Return whether a session is one of those that are not captured, to test for silence."""
    return zlib.crc32(session.encode()) % LEFT_OUT_EVERY == 0


def join_copies(copies: Iterable[bytes]) -> bytes:
    """Return every record of a session's copies, once and in order.

    A checkpoint may hold only the records since the one before, so no copy need have them all.
    """

    def order(copy: bytes) -> tuple[bytes, int, bytes]:
        start = _TIME.search(copy)
        return start[1] if start else b"", -len(copy), copy

    records: dict[str | bytes, bytes] = {}
    for copy in sorted(copies, key=order):
        for line in copy.splitlines():
            records.setdefault(_uuid_of(line) or line, line)
    return b"".join(line + b"\n" for line in records.values())


def _uuid_of(line: bytes) -> str | None:
    with suppress(ValueError, AttributeError):  # a damaged line is kept, for the product to read
        return json.loads(line).get("uuid")
    return None


class PublishedHistory:
    """A project's published sessions, and an installation in whose home they are laid out."""

    def __init__(self, bench: Bench) -> None:
        if bench.real_history is None:
            raise BenchmarkError("Give `--real-history`. docs/internals/ranking.md says how.")
        self._bench = bench
        self._repository = bench.real_history
        self._copies: dict[str, set[str]] = defaultdict(set)  # each session's blobs
        self._checkpoints: dict[str, set[str | None]] = defaultdict(set)
        self._read_checkpoints()

    @property
    def sessions(self) -> list[str]:
        """The native ids of all the sessions, including those that are left out."""
        return list(self._copies)

    @property
    def label(self) -> str:
        """A description of the history, for the basis of a result."""
        captured = sum(not is_left_out(session) for session in self.sessions)
        tip = self.git("rev-parse", "--short", BRANCH).decode().strip()
        return f"{captured} published sessions, with {BRANCH} at {tip}"

    @cached_property
    def product(self) -> Product:
        """The installation, with the sessions captured but not embedded. `--work` keeps it."""
        product = Product(self._bench.work / "stores" / "real", self._bench.work / "models")
        if not (product.home / "project").exists():
            self._lay_out(product.home)
        product.run("ingest", "--no-embed")
        return product

    @property
    def checkout(self) -> Path:
        """The clone in which every session seems to have run."""
        return self.product.home / "project"

    def embedded(self) -> Product:
        """Return the installation, with every message embedded by the default model."""
        self._bench.models  # noqa: B018 - it prepares the model
        self.product.run("ingest")
        return self.product

    def transcript(self, session: str) -> bytes:
        """Return a session's transcript, from all the copies that checkpoints have made of it."""
        return join_copies(self.git("cat-file", "blob", blob) for blob in self._copies[session])

    def commits(self, left_out: bool = False) -> list[Commit]:
        """Return the commits whose sessions are all captured or, with `left_out`, all left out."""
        fields = ("%H", "%s", "%b", "%(trailers:key=Entire-Checkpoint,valueonly)")
        form = f"--format={'%x1f'.join(fields)}"
        log = self.git("log", "-z", form, "--no-merges", "--exclude=entire/*", "--branches")
        commits = {}  # by what a rebase keeps, so that each counts once
        for entry in filter(None, log.decode(errors="replace").split("\0")):
            id, subject, body, trailers = entry.split("\x1f")
            named = [self._checkpoints.get(name, {None}) for name in trailers.split()]
            sessions = set[str | None]().union(*named)
            known = frozenset(each for each in sessions if each and is_left_out(each) == left_out)
            if known and known == sessions:
                commits[subject, trailers] = Commit(id, subject, _TRAILER.sub("", body), known)
        return list(commits.values())

    def git(self, *arguments: str) -> bytes:
        """Run git in the published repository, and return its output."""
        return _git(self._repository, *arguments)

    def _read_checkpoints(self) -> None:
        """Note each checkpoint's sessions. One that is absent or another agent's is None."""
        files = {}
        for line in self.git("ls-tree", "-r", "--long", BRANCH).decode().splitlines():
            _, _, blob, size, path = line.split(maxsplit=4)
            if size.isdigit() or path.endswith(".jsonl"):  # a partial clone lacks some sizes
                files[PurePosixPath(path)] = (size, blob)
        for path, (size, blob) in files.items():
            if path.name != "full.jsonl" or path.with_name("metadata.json") not in files:
                continue
            _, described_by = files[path.with_name("metadata.json")]
            metadata = json.loads(self.git("cat-file", "blob", described_by) or "{}")
            session = _DATE_PREFIX.sub("", metadata.get("session_id", ""))
            is_usable = session and size.isdigit()
            is_usable = is_usable and "claude" in metadata.get("agent", "claude").lower()
            self._checkpoints["".join(path.parts[:2])].add(session if is_usable else None)
            if is_usable:
                self._copies[session].add(blob)

    def _lay_out(self, home: Path) -> None:
        """Write the transcripts, with each author's directory replaced by one checkout."""
        checkout = home / "project"
        folder = home / ".claude/projects/project"
        folder.mkdir(parents=True, exist_ok=True)
        for session in self.sessions:
            transcript = b"" if is_left_out(session) else self.transcript(session)
            if directory := _DIRECTORY.search(transcript):
                moved = transcript.replace(directory[1], bytes(checkout))
                (folder / f"{session}.jsonl").write_bytes(moved)
        _git(home, "clone", "--shared", "--single-branch", str(self._repository), str(checkout))
        _git(checkout, "remote", "set-url", "origin", "https://example.com/acme/project")


def _git(folder: Path, *arguments: str) -> bytes:
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True)
    check_status(command, done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout
