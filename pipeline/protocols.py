"""The `Source` and `Sink` protocols, and the cursor that is kept for each transcript."""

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
    has_namesakes: bool = False  # it is a sub-agent's, and another session's has the same id

    def __post_init__(self) -> None:
        # An id may come from a file's name, which need not be UTF-8.
        object.__setattr__(self, "native_id", storable(self.native_id))


class Source(Protocol):
    """One agent's history. Its methods block, and only ever open the agent's files to read.

    After a discovery, it may be pickled so that a worker process can read its transcripts.
    """

    runtime: str
    version: int  # raising it re-reads every transcript that still exists

    def roots(self) -> Sequence[Path]:
        """Return the folders to watch. They need not exist."""

    def indexes(self) -> Sequence[Path]:
        """Return the files that belong to no one transcript. A change starts a discovery."""

    def discover(self) -> Iterable[Transcript]:
        """List the transcripts, and an entry with an `error` for each unreadable place."""

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        """Continue from the state of an earlier batch. The last batch, and only it, is final.

        An OSError is retried next cycle. Any other error is blamed on the content, and deferred.
        """

    def resume(self, transcript: Transcript) -> Sequence[Sequence[str]]:
        """Return the commands that reopen a session in its directory, if there are any.

        Never asked about a sub-agent.
        """


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far one transcript has been stored."""

    id: str  # <runtime>:<native id>
    path: str
    version: int  # the source's, negated until that version has read the transcript to its end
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
    """The part of a cursor that says whether its transcript needs reading."""

    signature: str
    retry_at: int | None
    failed: bool


class Sink(Protocol):
    """Where batches and cursors are stored."""

    async def marks(self) -> dict[str, CursorSummary]:
        """Return the summary of every cursor, by its id."""

    async def cursor(self, id: str) -> Cursor | None: ...

    async def drop_cursors(self, ids: Sequence[str]) -> None: ...

    async def aliases(self) -> dict[str, str]:
        """Return the project of each directory seen so far."""

    async def commit(self, batches: Sequence[Batch], cursors: Sequence[Cursor]) -> int:
        """Store the batches and cursors atomically, and return the number of turns added.

        A batch's `secrets` are removed from all of its session: stored, arriving and still to come.
        """
