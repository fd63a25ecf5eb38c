"""The read stage's work on one transcript: its batches, each with the cursor to store beside it."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.checkouts import Checkouts
from pipeline.clock import DAY, HOUR, Clock
from pipeline.model import Batch, Session
from pipeline.projects import Projects
from pipeline.protocols import Cursor
from pipeline.scope import Scope
from pipeline.survey import Sighting
from pipeline.text import storable

RETRY_DELAYS = (HOUR, DAY)  # and then not until the file changes
_OVERHEAD_BYTES = 256  # what a turn or a delivery weighs with no text


@dataclass
class Delivery:
    """What travels between stages."""

    sighting: Sighting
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
class Reader:
    projects: Projects
    scope: Scope
    clock: Clock

    def read(self, sighting: Sighting, stored: Cursor | None) -> Generator[Delivery]:
        """Never raises: a failure ends the transcript with a cursor that says why."""
        source, transcript = sighting.source, sighting.transcript
        cwd = stored.cwd if stored else None  # a hook may have told us what the file will not
        cursor = Cursor(sighting.id, storable(transcript.path), source.version, cwd=cwd)
        if stored and stored.version == source.version:
            cursor = replace(stored, path=cursor.path, signature="", error=None, retry_at=None)
            if stored.signature != sighting.signature:
                cursor = replace(cursor, attempts=0)
        cursor, checkouts = replace(cursor, modified_at=sighting.modified_at), Checkouts()
        try:
            if transcript.error:
                raise transcript.error
            with closing(source.read(transcript, cursor.state)) as batches:
                for batch in batches:
                    cursor = self._locate(batch.session, cursor)
                    if not self.scope.admits(batch.session, transcript.path):
                        # With no state, it is read from its start if the scope ever lets it in.
                        unread = Cursor(cursor.id, cursor.path, cursor.version, sighting.signature)
                        yield Delivery(sighting, replace(unread, cwd=cursor.cwd))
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

    def _failed(self, cursor: Cursor, sighting: Sighting, error: Exception) -> Cursor:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if (file := getattr(error, "filename", None)) and str(file) != sighting.transcript.path:
            cause += f": {file}"
        cursor = replace(cursor, signature=sighting.signature, error=storable(cause))
        if isinstance(error, OSError):  # not the content's fault
            return replace(cursor, retry_at=self.clock(), attempts=0)
        delays = RETRY_DELAYS[cursor.attempts :]
        retry_at = self.clock() + delays[0] if delays else None
        return replace(cursor, retry_at=retry_at, attempts=cursor.attempts + 1)
