"""The two ends of the pipeline, and what it remembers about each transcript between passes."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from pipeline.model import Batch, FormatStats
from pipeline.text import storable


@dataclass(frozen=True, slots=True)
class Transcript:
    """Where an agent keeps one session. It is read again when its files or revision change."""

    native_id: str
    path: str  # for people: what to name in a message
    files: tuple[str, ...] = ()
    revision: str = ""  # whatever else changes with the session
    modified_at: int = 0  # for a transcript with no files of its own
    error: Exception | None = None  # set for a folder or database that could not be listed

    def __post_init__(self) -> None:
        # An id may come from a file's name, which need not be UTF-8.
        object.__setattr__(self, "native_id", storable(self.native_id))


class Source(Protocol):
    """One agent's history. Its methods block, and only ever open the agent's files to read."""

    runtime: str
    version: int  # raising it re-reads every transcript that still exists

    def roots(self) -> Sequence[Path]:
        """The folders to watch. They need not exist."""

    def indexes(self) -> Sequence[Path]:
        """Files that belong to no one transcript, whose change calls for a new discovery."""

    def discover(self) -> Iterable[Transcript]: ...

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        """Continue from the state of an earlier batch. The last batch, and only it, is final.

        An OSError is retried next cycle. Any other error is blamed on the content, and deferred.
        """

    def resume(self, transcript: Transcript) -> Sequence[Sequence[str]]:
        """The commands that reopen a session, in its directory. Empty if there is no way.

        Never asked about a sub-agent.
        """


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far one transcript has been stored."""

    id: str  # <runtime>:<native id>
    path: str
    version: int
    signature: str = ""  # of the transcript when its reading ended; empty while partway
    state: bytes | None = None
    skipped: dict[str, int] = field(default_factory=dict)
    census: FormatStats = field(default_factory=FormatStats)
    modified_at: int = 0
    cwd: str | None = None
    project: str | None = None
    error: str | None = None
    attempts: int = 0  # failures of this signature that were the content's fault
    retry_at: int | None = None


class CursorSummary(NamedTuple):
    """As much of a cursor as it takes to know whether its transcript needs reading."""

    signature: str
    retry_at: int | None
    failed: bool


class Sink(Protocol):
    async def marks(self) -> dict[str, CursorSummary]:
        """By cursor id."""

    async def cursor(self, id: str) -> Cursor | None: ...

    async def drop_cursors(self, ids: Sequence[str]) -> None: ...

    async def aliases(self) -> dict[str, str]:
        """The project of each directory seen so far."""

    async def commit(self, batches: Sequence[Batch], cursors: Sequence[Cursor]) -> int:
        """Store all of both or, whatever interrupts it, neither. Returns the turns added.

        A batch's `secrets` are removed from all of its session: stored, arriving and still to come.
        """
