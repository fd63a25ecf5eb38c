"""Reads one transcript into batches, each with the cursor to store beside it."""

import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from anyio import from_thread

from pipeline.checkouts import Checkouts
from pipeline.clock import DAY, HOUR, Clock
from pipeline.discovery import TranscriptStat
from pipeline.model import Batch, Session, TurnMark
from pipeline.privacy.policy import Origin, Policy, Verdict
from pipeline.projects import Projects
from pipeline.protocols import Cursor, Sink, Source, Transcript
from pipeline.text import storable
from pipeline.windows_paths import posix_path
from pipeline.workers import Workers

RETRY_DELAYS = (HOUR, DAY)  # and then not until the file changes
HELD = 1  # as a `retry_at`, which has always passed: the session is held back by the privacy policy
_MAX_ANCESTORS = 10
_OVERHEAD_BYTES = 512  # of a change without its text, and of the row that is made to store it


@dataclass
class Delivery:
    """What passes between stages: a batch, if there is one, and the cursor after it."""

    stat: TranscriptStat
    cursor: Cursor
    batch: Batch | None = None

    @property
    def is_last(self) -> bool:
        """Whether the reading of the transcript ends with this delivery."""
        return bool(self.cursor.signature)

    @cached_property
    def size(self) -> int:
        """The approximate bytes of memory that it takes, which count against a queue's capacity."""
        size = _OVERHEAD_BYTES + len(self.cursor.state or b"")
        if self.batch:
            size += _OVERHEAD_BYTES * len(self.batch.changes)
            size += sum(sys.getsizeof(turn.text) for turn in self.batch.turns)
        return size


@dataclass(frozen=True)
class TranscriptReader:
    """Reads transcripts, resolves their projects and applies the privacy policy."""

    projects: Projects
    policy: Policy
    clock: Clock
    sink: Sink
    workers: Workers
    _transcripts: dict[str, Transcript] = field(default_factory=dict)  # where parents are found
    _checkouts: Checkouts = field(default_factory=Checkouts)
    _parents: dict[str, Session | None] = field(default_factory=dict)

    def read(self, stat: TranscriptStat, stored: Cursor | None) -> Generator[Delivery]:
        """Yield what is new since the stored cursor.

        Never raises: a failure ends the transcript with a cursor that says why.
        """
        source, transcript = stat.source, stat.transcript
        cursor = Cursor(stat.id, storable(transcript.path), -source.version)
        if stored:  # a hook, or a clone that has since been deleted, may have told us these
            cursor = replace(cursor, cwd=stored.cwd, project=stored.project)
        if stored and abs(stored.version) == source.version:
            cursor = replace(stored, path=cursor.path, signature="", error=None, retry_at=None)
            if stored.signature != stat.signature:
                cursor = replace(cursor, attempts=0)
        cursor = replace(cursor, modified_at=stat.modified_at)
        try:
            if transcript.error:
                raise transcript.error
            self.policy.refresh()
            if stored and self._is_still_held(stored, stat):
                yield Delivery(stat, stored)
                return
            with closing(self.workers.read(stat, cursor.state)) as batches:
                for batch in batches:
                    cursor = self._locate(batch.session, cursor)
                    if (verdict := self._verdict(batch.session, stat)) != Verdict.ADMIT:
                        if batch.session.has_namesakes and batch.restart:
                            for marks in _withheld(chain([batch], batches)):
                                yield Delivery(stat, cursor, marks)
                        yield Delivery(stat, _skipped_cursor(cursor, stat, verdict))
                        return
                    self._checkouts.place_effects(batch)
                    batch.reparsed = cursor.version < 0
                    cursor = replace(
                        cursor, state=batch.state, skipped=batch.skipped, census=batch.census
                    )
                    if batch.final:
                        cursor = replace(
                            cursor, version=source.version, signature=stat.signature, attempts=0
                        )
                    yield Delivery(stat, cursor, batch)
        except FileNotFoundError:  # moved or deleted since it was seen; a sweep will tell which
            yield Delivery(stat, replace(cursor, signature="gone"))
        except Exception as error:
            yield Delivery(stat, self._failed_cursor(cursor, stat, error))

    def _is_still_held(self, stored: Cursor, stat: TranscriptStat) -> bool:
        """Return whether an unchanged transcript is still held back by the policy.

        Such a transcript is due on every pass, but its file need not be read.
        """
        origin = Origin(stored.project, stored.cwd, stored.id, stat.transcript.path)
        is_unchanged = stored.signature == stat.signature and stored.retry_at == HELD
        return is_unchanged and not stored.error and self.policy.verdict(origin) == Verdict.HOLD

    def _verdict(self, session: Session, stat: TranscriptStat) -> Verdict:
        """Return the strictest verdict on a session and its ancestors.

        A sub-agent or a fork carries its parent's words, in whatever directory it runs.
        """
        origin = Origin(session.project, session.cwd, session.id, stat.transcript.path)
        origins = [origin]
        name = session.parent_id
        while name and self.policy.limits_projects and len(origins) < _MAX_ANCESTORS:
            if not (parent := self._parent(stat.source, name)):
                break
            if not origins[-1].directory:  # it runs where its parent does
                origins[-1] = origins[-1]._replace(
                    project=parent.project, directory=parent.cwd, session=parent.id
                )
            origins.append(Origin(parent.project, parent.cwd, parent.id))
            name = parent.parent_id
        return max(map(self.policy.verdict, origins), key=lambda verdict: verdict.value)

    def _parent(self, source: Source, id: str) -> Session | None:
        """Find out where a parent ran. It may not have been read yet, or its file may be gone."""
        agent, _, native_id = id.partition(":")
        if id not in self._parents:
            self._parents[id] = self._read_header(source, id)
        header = self._parents[id]
        stored = from_thread.run(self.sink.cursor, id)
        if not (header or stored):
            return None
        parent = replace(header) if header else Session(agent, native_id)
        self._locate(parent, stored or Cursor(id, "", version=0))
        return parent

    def _read_header(self, source: Source, id: str) -> Session | None:
        """Return what the start of a transcript says of its session."""
        if id not in self._transcripts:
            self._transcripts.update(
                (f"{source.runtime}:{each.native_id}", each) for each in source.discover()
            )
        if id not in self._transcripts:
            return None
        with suppress(FileNotFoundError), closing(source.read(self._transcripts[id], None)) as read:
            return next(read).session
        return None

    def _locate(self, session: Session, cursor: Cursor) -> Cursor:
        """Set the session's directory and project, and return the cursor with both."""
        if session.cwd == "":
            cursor = replace(cursor, cwd=None, project=None)
        cwd = session.cwd = storable(session.cwd) if session.cwd else cursor.cwd
        has_remote = cursor.project and not posix_path(cursor.project).startswith("/")
        if cwd is None or (has_remote and cwd == cursor.cwd):
            session.project = cursor.project
        else:
            session.project, session.aliases = self.projects.resolve(cwd, session.remote)
        session.remote = None  # it may hold a password, and the project says the rest
        return replace(cursor, cwd=cwd, project=session.project)

    def _failed_cursor(self, cursor: Cursor, stat: TranscriptStat, error: Exception) -> Cursor:
        """Return the cursor with the error, and the time of the next attempt."""
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if (file := getattr(error, "filename", None)) and str(file) != stat.transcript.path:
            cause += f": {file}"
        cursor = replace(cursor, signature=stat.signature, error=storable(cause))
        if isinstance(error, OSError):  # not the content's fault
            return replace(cursor, retry_at=self.clock(), attempts=0)
        delays = RETRY_DELAYS[cursor.attempts :]
        retry_at = self.clock() + delays[0] if delays else None
        return replace(cursor, retry_at=retry_at, attempts=cursor.attempts + 1)


def _withheld(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield a batch with no text for each sub-agent that may be stored in a namesake's session."""
    found: dict[str, Batch] = {}
    for batch in batches:
        if batch.session.host and batch.turns:
            marks = found.setdefault(batch.session.id, Batch(batch.session))
            marks.withheld += map(TurnMark.of, batch.turns)
    yield from found.values()


def _skipped_cursor(cursor: Cursor, stat: TranscriptStat, verdict: Verdict) -> Cursor:
    """Return the cursor of an excluded or held transcript.

    It has no state, so the transcript is read from its start if it is ever admitted.
    """
    return Cursor(
        id=cursor.id,
        path=cursor.path,
        version=cursor.version,
        signature=stat.signature,
        modified_at=cursor.modified_at,
        cwd=cursor.cwd,
        project=cursor.project,
        retry_at=HELD if verdict == Verdict.HOLD else None,
    )
