"""The read stage's work on one transcript: its batches, each with the cursor to store beside it."""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from anyio import from_thread

from pipeline.checkouts import Checkouts
from pipeline.clock import DAY, HOUR, Clock
from pipeline.discovery import TranscriptStat
from pipeline.model import Batch, Session
from pipeline.privacy.policy import Origin, Policy, Verdict
from pipeline.projects import Projects
from pipeline.protocols import Cursor, Sink, Source, Transcript
from pipeline.text import storable

RETRY_DELAYS = (HOUR, DAY)  # and then not until the file changes
HELD = 1  # as a `retry_at`, which has always passed: the session is held back by the privacy policy
_MAX_ANCESTORS = 10
_OVERHEAD_BYTES = 256  # what a turn or a delivery weighs with no text


@dataclass
class Delivery:
    """What travels between stages."""

    sighting: TranscriptStat
    cursor: Cursor
    batch: Batch | None = None

    @property
    def is_last(self) -> bool:
        return bool(self.cursor.signature)

    @cached_property
    def size(self) -> int:
        turns = self.batch.turns if self.batch else []
        text = sum(len(turn.text) for turn in turns)
        return text + len(self.cursor.state or b"") + _OVERHEAD_BYTES * (len(turns) + 1)


@dataclass(frozen=True)
class TranscriptReader:
    projects: Projects
    policy: Policy
    clock: Clock
    sink: Sink
    _transcripts: dict[str, Transcript] = field(default_factory=dict)  # where parents are found
    _parents: dict[str, Session | None] = field(default_factory=dict)

    def read(self, sighting: TranscriptStat, stored: Cursor | None) -> Generator[Delivery]:
        """Never raises: a failure ends the transcript with a cursor that says why."""
        source, transcript = sighting.source, sighting.transcript
        cursor = Cursor(sighting.id, storable(transcript.path), source.version)
        if stored:  # a hook, or a clone that has since been deleted, may have told us these
            cursor = replace(cursor, cwd=stored.cwd, project=stored.project)
        if stored and stored.version == source.version:
            cursor = replace(stored, path=cursor.path, signature="", error=None, retry_at=None)
            if stored.signature != sighting.signature:
                cursor = replace(cursor, attempts=0)
        cursor, checkouts = replace(cursor, modified_at=sighting.modified_at), Checkouts()
        try:
            if transcript.error:
                raise transcript.error
            self.policy.refresh()
            if stored and self._is_still_held(stored, sighting):
                yield Delivery(sighting, stored)
                return
            with closing(source.read(transcript, cursor.state)) as batches:
                for batch in batches:
                    cursor = self._locate(batch.session, cursor)
                    if (verdict := self._verdict(batch.session, sighting)) != Verdict.ADMIT:
                        yield Delivery(sighting, _left_out(cursor, sighting, verdict))
                        return
                    checkouts.place_effects(batch)
                    cursor = replace(
                        cursor, state=batch.state, skipped=batch.skipped, census=batch.census
                    )
                    if batch.final:
                        cursor = replace(cursor, signature=sighting.signature, attempts=0)
                    yield Delivery(sighting, cursor, batch)
        except FileNotFoundError:  # moved or deleted since it was seen; a sweep will tell which
            yield Delivery(sighting, replace(cursor, signature="gone"))
        except Exception as error:
            yield Delivery(sighting, self._failed(cursor, sighting, error))

    def _is_still_held(self, stored: Cursor, sighting: TranscriptStat) -> bool:
        """A session that is held back is due on every pass, but its file need not be read."""
        origin = Origin(stored.project, stored.cwd, stored.id, sighting.transcript.path)
        is_unchanged = stored.signature == sighting.signature and stored.retry_at == HELD
        return is_unchanged and not stored.error and self.policy.verdict(origin) == Verdict.HOLD

    def _verdict(self, session: Session, sighting: TranscriptStat) -> Verdict:
        """A sub-agent or a fork carries its parent's words, in whatever directory it runs."""
        origin = Origin(session.project, session.cwd, session.id, sighting.transcript.path)
        origins, name = [origin], session.parent
        while name and self.policy.limits_projects and len(origins) < _MAX_ANCESTORS:
            if not (parent := self._parent(sighting.source, session.agent, name)):
                break
            if not origins[-1].directory:  # it runs where its parent does
                origins[-1] = origins[-1]._replace(
                    project=parent.project, directory=parent.cwd, session=parent.id
                )
            origins.append(Origin(parent.project, parent.cwd, parent.id))
            name = parent.parent
        return max(map(self.policy.verdict, origins), key=lambda verdict: verdict.value)

    def _parent(self, source: Source, agent: str, native_id: str) -> Session | None:
        """Find out where a parent ran. It may not have been read yet, or its file may be gone."""
        id = f"{agent}:{native_id}"
        if id not in self._parents:
            self._parents[id] = self._opening(source, id)
        opening, stored = self._parents[id], from_thread.run(self.sink.cursor, id)
        if not (opening or stored):
            return None
        parent = replace(opening) if opening else Session(agent, native_id)
        self._locate(parent, stored or Cursor(id, "", version=0))
        return parent

    def _opening(self, source: Source, id: str) -> Session | None:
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
        if session.cwd == "":
            cursor = replace(cursor, cwd=None, project=None)
        cwd = session.cwd = storable(session.cwd) if session.cwd else cursor.cwd
        has_remote = cursor.project and not cursor.project.startswith("/")
        if cwd is None or (has_remote and cwd == cursor.cwd):
            session.project = cursor.project
        else:
            session.project, session.aliases = self.projects.resolve(cwd, session.remote)
        session.remote = None  # it may hold a password, and the project says the rest
        return replace(cursor, cwd=cwd, project=session.project)

    def _failed(self, cursor: Cursor, sighting: TranscriptStat, error: Exception) -> Cursor:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if (file := getattr(error, "filename", None)) and str(file) != sighting.transcript.path:
            cause += f": {file}"
        cursor = replace(cursor, signature=sighting.signature, error=storable(cause))
        if isinstance(error, OSError):  # not the content's fault
            return replace(cursor, retry_at=self.clock(), attempts=0)
        delays = RETRY_DELAYS[cursor.attempts :]
        retry_at = self.clock() + delays[0] if delays else None
        return replace(cursor, retry_at=retry_at, attempts=cursor.attempts + 1)


def _left_out(cursor: Cursor, sighting: TranscriptStat, verdict: Verdict) -> Cursor:
    """With no state, the transcript is read from its start if it is ever let in."""
    return Cursor(
        cursor.id,
        cursor.path,
        cursor.version,
        sighting.signature,
        modified_at=cursor.modified_at,
        cwd=cursor.cwd,
        project=cursor.project,
        retry_at=HELD if verdict == Verdict.HOLD else None,
    )
